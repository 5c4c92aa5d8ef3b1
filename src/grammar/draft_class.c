// From a class of characters to the nodes that read their UTF-8, and no other bytes.
#include <stdlib.h>

#include "grammar/draft.h"

enum { FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF, BITS_PER_BYTE = 6 };

typedef enum coverage { COVERS_NONE, COVERS_SOME, COVERS_ALL } coverage;

typedef struct class_job {
    grammar_draft *draft;
    const code_range *ranges; // in order, with gaps between them
    size_t count;
    bool negated;
    code_range encodable; // in as many bytes as are being written
    int32_t tails[4];     // nodes that read so many continuation bytes; NO_NODE until needed
} class_job;

static int compare_ranges(const void *a, const void *b) {
    int32_t left = ((const code_range *)a)->first, right = ((const code_range *)b)->first;
    return (left > right) - (left < right);
}

static size_t merge_ranges(code_range *ranges, size_t count) {
    if (count > 1)
        qsort(ranges, count, sizeof *ranges, compare_ranges);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && ranges[i].first <= ranges[kept - 1].last + 1)
            ranges[kept - 1].last = MAX(ranges[kept - 1].last, ranges[i].last);
        else
            ranges[kept++] = ranges[i];
    }
    return kept;
}

static coverage listed_coverage(const class_job *job, code_range block) {
    size_t low = 0, high = job->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (job->ranges[middle].last < block.first)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == job->count || job->ranges[low].first > block.last)
        return COVERS_NONE;
    bool inside = job->ranges[low].first <= block.first && job->ranges[low].last >= block.last;
    return inside ? COVERS_ALL : COVERS_SOME;
}

static coverage coverage_of(const class_job *job, code_range block) {
    if (block.last < job->encodable.first || block.first > job->encodable.last ||
        (block.first >= FIRST_SURROGATE && block.last <= LAST_SURROGATE))
        return COVERS_NONE;
    coverage listed = listed_coverage(job, block);
    coverage found = job->negated ? COVERS_ALL - listed : listed;
    bool has_holes = block.first < job->encodable.first || block.last > job->encodable.last ||
                     (block.first <= LAST_SURROGATE && block.last >= FIRST_SURROGATE);
    return found == COVERS_ALL && has_holes ? COVERS_SOME : found;
}

static int32_t tail_of(class_job *job, int length) {
    static const byte_set continuations = {{0, 0, UINT64_MAX, 0}};
    if (job->tails[length] == NO_NODE)
        job->tails[length] = draft_node(job->draft, NODE_BYTE, tail_of(job, length - 1),
                                        draft_set(job->draft, &continuations));
    return job->tails[length];
}

static int32_t either(class_job *job, int32_t one, int32_t other) {
    if (one == NO_NODE || other == NO_NODE)
        return one == NO_NODE ? other : one;
    return draft_node(job->draft, NODE_FORK, one, other);
}

// Reads one of the bytes, which share out the characters from `base`, and then `left` more.
static int32_t read_byte(class_job *job, code_range bytes, int32_t base, int left) {
    int32_t size = 1 << BITS_PER_BYTE * left, start = NO_NODE;
    byte_set whole = {0};
    bool has_whole = false;
    for (int32_t byte = bytes.first; byte <= bytes.last; byte++, base += size) {
        coverage found = coverage_of(job, (code_range){base, base + size - 1});
        if (found == COVERS_ALL)
            byte_set_add(&whole, byte);
        has_whole |= found == COVERS_ALL;
        int32_t rest = found == COVERS_SOME && left > 0
                           ? read_byte(job, (code_range){0x80, 0xBF}, base, left - 1)
                           : NO_NODE;
        if (rest != NO_NODE)
            start = either(job, start, draft_node(job->draft, NODE_BYTE, rest, byte));
    }
    if (!has_whole)
        return start;
    int32_t set = draft_set(job->draft, &whole);
    return either(job, start, draft_node(job->draft, NODE_BYTE, tail_of(job, left), set));
}

piece piece_class(grammar_draft *self, code_range *ranges, size_t count, bool negated) {
    static const code_range leads[] = {{0, 0x7F}, {0xC0, 0xDF}, {0xE0, 0xEF}, {0xF0, 0xF4}};
    static const code_range encodable[] = {
        {0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xFFFF}, {0x10000, LAST_CODE_POINT}};
    int32_t end = piece_empty(self).last, start = NO_NODE;
    class_job job = {self, ranges, merge_ranges(ranges, count), negated,
                     .tails = {end, NO_NODE, NO_NODE, NO_NODE}};
    for (int left = 0; left < 4; left++) {
        job.encodable = encodable[left];
        if (coverage_of(&job, job.encodable) != COVERS_NONE)
            start = either(&job, start, read_byte(&job, leads[left], 0, left));
    }
    if (start == NO_NODE)
        start = draft_node(self, NODE_BYTE, end, draft_set(self, &(byte_set){0}));
    return (piece){start, end};
}
