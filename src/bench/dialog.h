// The text of one conversation in a benchmark, turn by turn.
#pragma once

#include "bench/loads.h"
#include "bench/target.h"

// Which conversation it is. Those that differ in any field begin with different text, unless the
// workload has them share it.
typedef struct dialog_key {
    uint64_t seed;  // picks the words
    uint64_t nonce; // picks the first few, which keep earlier benchmarks out of a server's cache
    int32_t load;
    int32_t iteration;
    int32_t conversation;
} dialog_key;

// Set the first three fields, and zero the rest.
typedef struct dialog {
    const bench_load *load;
    dialog_key key;
    bool marks_prompt; // puts a few words before the user's own text
    int32_t turn;
    passage *passages;
    size_t count;
    size_t capacity;
} dialog;

// These return false without memory.
// Adds the next turn's message and, before the first, the instructions or cached context.
bool dialog_ask(dialog *talk);
// In place of a first turn: the context, and as little else as makes a request.
bool dialog_ask_context(dialog *talk);
bool dialog_hear(dialog *talk, const buffer *reply);
void dialog_free(dialog *talk);

// The same for conversations that are meant to share cached tokens, and only for those.
uint64_t dialog_cache_group(const dialog *talk);
// Like that, but also new in every benchmark; 0 if a server needs none.
uint64_t dialog_server_salt(const dialog *talk);
// The conversations of a synthetic load take turns at this many cached contexts.
int32_t dialog_context_count(const bench_load *load);
