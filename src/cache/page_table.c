// Cutting a page table. No key is rewritten: a moved run only gains a position offset.
#include "cache/page_table.h"

// Appends the source's tokens from `start` to `end`, as moved down by `distance`.
static void append_range(page_table *out, const page_table *source, int32_t start, int32_t end,
                         int32_t distance) {
    int32_t position = 0;
    for (const kv_run *run = source->runs; position < end; position += run++->length) {
        int32_t skipped = MAX(start - position, 0);
        int32_t length = MIN(run->length, end - position) - skipped;
        if (length > 0)
            out->runs[out->run_count++] = (kv_run){run->page, run->first_slot + skipped, length,
                                                   run->offset + distance, run->window_page};
    }
}

page_table page_table_cut(const page_table *source, table_cut cut, kv_run *runs) {
    page_table out = {.runs = runs, .length = cut.length, .root = source->root, .shifted = true};
    append_range(&out, source, 0, cut.from, 0);
    append_range(&out, source, cut.from + cut.count, cut.length + cut.count, cut.count);
    return out;
}

int32_t page_table_gaps(const page_table *table, int32_t page_tokens) {
    return (table->run_count - 1) * page_tokens + run_end(page_table_last(table)) - table->length;
}

int32_t page_table_unmoved(const page_table *table) {
    int32_t length = 0;
    for (int32_t i = 0; i < table->run_count && table->runs[i].offset == 0; i++)
        length += table->runs[i].length;
    return length;
}
