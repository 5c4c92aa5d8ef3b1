// One line of tokens, as a chain of pages on disk. A page's key follows from that of the full page
// before it, so it stands for all the tokens up to its end. A page is known by that end, which is a
// multiple of KV_PAGE_TOKENS unless it is a partial one, where a prompt stopped.
//
// With windows or states, a chain can be resumed only at its stops. A stop's pieces are its partial
// page if it has one, the window pages before it, and its state.
#pragma once

#include <sys/queue.h>

#include "disk/record.h"
#include "sched/sequence.h"

// What one file holds.
typedef struct piece {
    page_kind kind; // PAGE_KINDS after the last
    int32_t end;
} piece;

typedef struct disk_chain {
    uint64_t root; // as in page_table
    int64_t used;  // a file time
    int32_t length;
    int32_t *tokens;
    disk_key *keys; // for each page, the key that it follows

    // The disk cache's own.
    TAILQ_ENTRY(disk_chain) link;
    bool followed;
    sequence *line;       // NULL once its request has ended
    int32_t saved_length; // the end of the full pages that are on disk or on their way there
    int32_t load_length;  // where its sequence can resume from, with what was on disk
    mark_list stops;      // to save
    piece next_piece;     // of the first of those; its end is 0 before that is begun
    int32_t window_saved; // the last stop that was saved, whose full window pages need not be again
    int32_t partial_end;  // of the one partial page to save, or 0
    bool suspect;         // a page could not be read, so those after it may be damaged too
} disk_chain;

// NULL if memory ran out.
disk_chain *chain_new(const disk_key *identity, uint64_t root, const int32_t *tokens,
                      int32_t length);
void chain_free(disk_chain *chain);
// Takes on these tokens, if they start with the chain's own and memory allows.
void chain_extend(disk_chain *chain, const int32_t *tokens, int32_t length);

disk_key chain_key(const disk_chain *chain, piece part);

// These two go through a stop's pieces.
piece stop_first_piece(const cache_shape *shape, int32_t stop);
piece stop_next_piece(const cache_shape *shape, int32_t stop, piece part);

// A page counts as used just before the one that it follows, so that chains lose their ends first.
static inline int64_t chain_page_used(const disk_chain *chain, int32_t end) {
    return chain->used - (int64_t)end * 16; // about a microsecond a page
}

// Of the page that has this position.
static inline int32_t page_start_of(int32_t position) {
    return position - position % KV_PAGE_TOKENS;
}
