// One line of tokens being extended: a prompt and what has been generated after it.
#pragma once

#include <sys/queue.h>

#include "cache/cache.h"

typedef enum sequence_state { SEQUENCE_IDLE, SEQUENCE_WAITING, SEQUENCE_RUNNING } sequence_state;

typedef struct sequence {
    void *owner;
    int32_t *tokens;
    int32_t length;
    int32_t capacity;
    int64_t computed_rows; // over its life, leaving out what the cache supplied

    // The scheduler's own.
    sequence_state state;
    TAILQ_ENTRY(sequence) link;
    page_table table;
    int32_t step_rows;
    int32_t times_overtaken;
} sequence;

// Makes room for `capacity` tokens, so that nothing is allocated as it grows.
bool sequence_init(sequence *line, const int32_t *tokens, int32_t length, int32_t capacity,
                   int32_t page_tokens);
// It must be idle.
void sequence_free(sequence *line);

static inline void sequence_append(sequence *line, int32_t token) {
    line->tokens[line->length++] = token;
}
