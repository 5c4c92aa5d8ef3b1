// When a request's tokens came. Every figure of speed is worked out from these records.
#pragma once

#include "base/buffer.h"

enum { TOKENS_UNKNOWN = -1 };

// The parts of a request that count. With neither, it only fills the cache.
enum { TIMED_PROMPT = 1, TIMED_REPLY = 2, TIMED_WHOLE = TIMED_PROMPT | TIMED_REPLY };

// Times are in seconds, on the target's clock.
typedef struct timeline {
    unsigned timed;
    int32_t conversation;
    int32_t asked_tokens;
    bool brings_images; // which no earlier turn had
    double sent;

    // A piece is a token from the engine, or a chunk with text from a server.
    double *pieces;
    size_t piece_count;
    size_t piece_capacity;
    buffer text;

    // As the target counts them, or TOKENS_UNKNOWN.
    int32_t prompt_tokens;
    int32_t cached_tokens;
    int32_t output_tokens;
    int32_t drafted_tokens;
    int32_t accepted_tokens; // known if drafted_tokens is
    int32_t image_tokens;
    int32_t encoded_tiles;
    double encode_seconds; // known if encoded_tiles is

    // Known only inside the engine.
    double first_forward; // the model's part of the wait for the first token
    double later_forward; // and of all the later gaps
    double tokenize_seconds;
    double detokenize_seconds;
    double weight_bytes; // read in one step
    double cache_bytes;  // of keys and values, read for all the later tokens
} timeline;

timeline timeline_start(unsigned timed, int32_t conversation, int32_t asked_tokens);
// False without memory.
bool timeline_add(timeline *line, double time, const char *text, size_t length);
void timeline_free(timeline *line);

// Without a count from the target, each piece stands for one.
int32_t timeline_tokens(const timeline *line);
// Those that came after the first piece.
int32_t timeline_later_tokens(const timeline *line);
// The last piece's time, or `sent` if there is none.
double timeline_end(const timeline *line);
