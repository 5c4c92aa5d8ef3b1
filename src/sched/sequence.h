// One line of tokens being extended: a prompt and what has been generated after it.
#pragma once

#include <sys/queue.h>

#include "cache/cache.h"

typedef enum sequence_state {
    SEQUENCE_IDLE,
    SEQUENCE_WAITING,
    SEQUENCE_RUNNING,
    SEQUENCE_PARKED, // paused, and keeping its pages and its place
} sequence_state;

// The approximations that a sequence allows. All zero for none.
typedef struct slide_rule {
    int32_t keep;            // when it is full, `discard` tokens go from after the first `keep`
    int32_t discard;         // fewer than there are
    int32_t min_moved;       // the least that moving cached tokens must save
    int32_t discard_unmoved; // if more, what goes when those that stay have to be computed again
} slide_rule;

typedef struct sequence {
    void *owner;
    int32_t *tokens;
    int32_t length;
    int32_t capacity;
    // Set, with table.root, before it is first added.
    slide_rule slide;
    mark_list marks; // the scheduler adds its own
    bool recompute;  // takes nothing from the cache until a token is appended
    // It gets no rows until the cache has supplied this many tokens, or its owner sets this to 0.
    int32_t awaited_length;
    // What its tokens below -1 stand for, by their positions before it slid; or NULL.
    const float *const *inputs;
    // Likewise, up to geometry_length. Later tokens have the last one's, which is not an image's.
    const row_geometry *geometry;
    int32_t geometry_length;
    int32_t adapter; // which table.root must tell apart
    // It gets no rows while it would have to compute any before this, whose inputs are not ready.
    int32_t unready_length;

    int64_t computed_rows;   // over its life, leaving out what the cache supplied
    int32_t moved_tokens;    // that the cache supplied beyond an exact prefix
    int32_t shifted_tokens;  // that it has lost to its own slides
    int64_t recomputed_rows; // because a cut could not move them

    // The scheduler's own.
    sequence_state state;
    TAILQ_ENTRY(sequence) link;
    page_table table;
    bool pinned;
    int64_t first_slid_at; // on the cache's clock
    int32_t unmoved_from;  // the tokens from here to unmoved_end were in the cache before a cut
    int32_t unmoved_end;
    struct sequence *leader; // an older one that is computing its first shared_length tokens
    int32_t shared_length;   // 0 unless it waits for that
    int32_t backlog;         // the fewest rows left of it and of those that wait for it
    int32_t step_rows;
    int32_t draft_count; // guesses that follow its tokens, and that its table holds too
    int32_t times_overtaken;
} sequence;

typedef TAILQ_HEAD(sequence_queue, sequence) sequence_queue;

// Makes room for `capacity` tokens, so that nothing is allocated as it grows.
bool sequence_init(sequence *line, const int32_t *tokens, int32_t length, int32_t capacity,
                   int32_t page_tokens);
// It must be idle.
void sequence_free(sequence *line);

static inline bool sequence_is_unready(const sequence *line) {
    return line->table.length < line->unready_length;
}

// Where a token was before the sequence's slides, and the reverse for the end of a stretch.
int32_t sequence_first_position(const sequence *line, int32_t position);
int32_t sequence_slid_position(const sequence *line, int32_t first_position);
// What a prompt of the sequence's present tokens would have.
row_geometry sequence_geometry(const sequence *line, int32_t position);
