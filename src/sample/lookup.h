// Guessing a sequence's next tokens from text that it may be repeating: its prompt, its own reply,
// and earlier replies.
//
// Each guess is scored against the token that comes, whether or not it was drafted. So the odds are
// learned without spending any rows on them.
#pragma once

#include "sample/corpus.h"
#include "sample/odds.h"

enum { LOOKUP_PROMPT, LOOKUP_REPLY, LOOKUP_EARLIER, LOOKUP_SOURCES };
enum { LOOKUP_GRADES = 7 }; // of a match's length

typedef struct lookup_odds {
    odds of[LOOKUP_SOURCES][LOOKUP_GRADES];
} lookup_odds;

// What all of an engine's sequences share. One thread uses it, and them.
typedef struct lookup_memory {
    corpus replies;
    lookup_odds seen;
} lookup_memory;

typedef struct lookup {
    const corpus *prompt;
    corpus reply;
    uint64_t key; // only sequences with equal ones see each other's replies
    bool reads_earlier;
    corpus_match best;
    int source; // of that
    lookup_odds seen;
} lookup;

bool lookup_memory_init(lookup_memory *self);
void lookup_memory_free(lookup_memory *self);

// The prompt's corpus is under key 0, and must outlive it. A zeroed lookup can be freed.
bool lookup_init(lookup *self, const corpus *prompt, int32_t most_tokens, uint64_t key,
                 bool reads_earlier);
void lookup_free(lookup *self);

// Takes in the last of the sequence's tokens, which is new.
void lookup_advance(lookup *self, lookup_memory *shared, const int32_t *tokens, int32_t length);
// Lets later sequences find its reply.
void lookup_finish(const lookup *self, lookup_memory *shared);

// The guess for the token so far ahead, from 0; negative for none.
int32_t lookup_token(const lookup *self, int32_t ahead);
// The chance that it is right, if those before it are.
float lookup_chance(const lookup *self, const lookup_memory *shared, int32_t ahead);
