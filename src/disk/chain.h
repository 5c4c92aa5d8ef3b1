// The full pages of one line of tokens, and their keys. Each key follows from the one before, so it
// stands for all the tokens up to the end of its page.
#pragma once

#include <sys/queue.h>

#include "disk/record.h"
#include "sched/sequence.h"

typedef struct disk_chain {
    uint64_t root; // as in page_table
    disk_key start;
    int64_t used; // a file time
    int32_t page_count;
    int32_t *tokens; // [page_count][KV_PAGE_TOKENS]
    disk_key *keys;  // [page_count]

    // The disk cache's own.
    TAILQ_ENTRY(disk_chain) link;
    bool followed;
    sequence *line;      // NULL once its request has ended
    int32_t saved_count; // of pages, from the first, that are on disk or on their way there
    bool suspect;        // one could not be read, so those after it may be damaged too
} disk_chain;

// NULL if memory ran out.
disk_chain *chain_new(const disk_key *identity, uint64_t root, const int32_t *tokens,
                      int32_t length);
void chain_free(disk_chain *chain);
// Adds the further pages of these tokens, if they start with the chain's own.
void chain_extend(disk_chain *chain, const int32_t *tokens, int32_t length);

// A page counts as used just before the one that it follows, so that chains lose their ends first.
static inline int64_t chain_page_used(const disk_chain *chain, int32_t page) {
    return chain->used - (int64_t)page * 1000;
}
