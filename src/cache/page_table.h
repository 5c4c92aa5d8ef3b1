// The pages that one sequence holds, and the arithmetic of cutting tokens out of them.
#pragma once

#include "cache/marks.h"
#include "plan/batch.h"

// Its owner gives `runs` room for the longest it will be, and CACHE_SPARE_RUNS more.
typedef struct page_table {
    kv_run *runs;
    int32_t run_count;
    int32_t length; // in tokens
    uint64_t root;  // tables share pages only if theirs are equal; 0, or with the top bit set
    bool shifted;   // it was cut, so what it holds and what it goes on to compute is approximate
    bool fixed;     // its keys are not rotated for their positions, so no cut can move them
    int32_t runs_behind; // its first so many have let go of their window pages
    bool has_state;
    int32_t state; // the page that has it after all the tokens
    keeper request;
} page_table;

// Leaves out `count` tokens at `from`, and ends `length` tokens after the table's start.
typedef struct table_cut {
    int32_t from;
    int32_t count;
    int32_t length;
} table_cut;

static inline int32_t run_end(const kv_run *run) {
    return run->first_slot + run->length;
}

static inline kv_run *page_table_last(const page_table *table) {
    return &table->runs[table->run_count - 1];
}

// The shifted table that the cut leaves. `runs` needs room for one more than the source has.
page_table page_table_cut(const page_table *source, table_cut cut, kv_run *runs);
// Slots in its pages that neither its tokens nor those to come can use.
int32_t page_table_gaps(const page_table *table, int32_t page_tokens);
// How many of its first tokens have never been moved.
int32_t page_table_unmoved(const page_table *table);
