// The prefix index: a chained hash table with one entry for each filled slot.
#include "cache/prefix_index.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/mix.h"

enum { SLOTS_PER_BUCKET = 2 };

typedef struct slot_entry {
    LIST_ENTRY(slot_entry) link;
    uint64_t hash;
} slot_entry;

typedef LIST_HEAD(slot_list, slot_entry) slot_list;

typedef struct page_entry {
    prefix_id before;
    prefix_id after; // once full
    int32_t length;
} page_entry;

struct prefix_index {
    int32_t page_tokens;
    bool whole;
    prefix_id last_id;
    page_entry *pages;
    int32_t *tokens;   // [page][slot]
    slot_entry *slots; // [page][slot]
    slot_list *buckets;
    size_t bucket_mask;
};

prefix_index *prefix_index_new(int32_t page_count, int32_t page_tokens, bool whole) {
    prefix_index *index = calloc(1, sizeof *index);
    if (!index)
        return NULL;
    size_t slot_count = (size_t)page_count * page_tokens;
    size_t bucket_count = 1;
    while (bucket_count * SLOTS_PER_BUCKET < slot_count)
        bucket_count *= 2;
    index->page_tokens = page_tokens;
    index->whole = whole;
    index->bucket_mask = bucket_count - 1;
    index->pages = calloc(page_count, sizeof *index->pages);
    index->tokens = calloc(slot_count, sizeof *index->tokens);
    index->slots = calloc(slot_count, sizeof *index->slots);
    index->buckets = calloc(bucket_count, sizeof *index->buckets);
    if (index->pages && index->tokens && index->slots && index->buckets)
        return index;
    prefix_index_free(index);
    return NULL;
}

void prefix_index_free(prefix_index *index) {
    if (!index)
        return;
    free(index->pages);
    free(index->tokens);
    free(index->slots);
    free(index->buckets);
    free(index);
}

static int32_t *tokens_of(const prefix_index *index, int32_t page) {
    return index->tokens + (size_t)page * index->page_tokens;
}

static slot_entry *slots_of(const prefix_index *index, int32_t page) {
    return index->slots + (size_t)page * index->page_tokens;
}

// A page other than `except` that starts with these tokens, whose hash is given.
static int32_t look_up(const prefix_index *index, uint64_t hash, prefix_id before,
                       const int32_t *tokens, int32_t count, int32_t except) {
    const slot_entry *entry;
    LIST_FOREACH (entry, &index->buckets[hash & index->bucket_mask], link) {
        if (entry->hash != hash)
            continue;
        int32_t page = (int32_t)((entry - index->slots) / index->page_tokens);
        int32_t length = index->pages[page].length;
        if (page != except && index->pages[page].before == before &&
            (index->whole ? length == count : length >= count) &&
            memcmp(tokens_of(index, page), tokens, count * sizeof *tokens) == 0)
            return page;
    }
    return NO_PAGE;
}

void prefix_index_begin(prefix_index *index, int32_t page, prefix_id before) {
    index->pages[page].before = before;
}

void prefix_index_append(prefix_index *index, int32_t page, const int32_t *tokens, int32_t count) {
    page_entry *entry = &index->pages[page];
    slot_entry *slots = slots_of(index, page);
    uint64_t hash = entry->length ? slots[entry->length - 1].hash : mix_hash(0, entry->before);
    for (int32_t i = 0; i < count; i++) {
        int32_t slot = entry->length++;
        hash = mix_hash(hash, (uint64_t)tokens[i]);
        tokens_of(index, page)[slot] = tokens[i];
        slots[slot].hash = hash;
        LIST_INSERT_HEAD(&index->buckets[hash & index->bucket_mask], &slots[slot], link);
    }
    if (entry->length < index->page_tokens)
        return;
    // Twins share an id, so that a search through one finds the pages that follow the other.
    int32_t twin = prefix_index_find_twin(index, page);
    entry->after = twin == NO_PAGE ? ++index->last_id : index->pages[twin].after;
}

void prefix_index_truncate(prefix_index *index, int32_t page, int32_t length) {
    for (int32_t slot = length; slot < index->pages[page].length; slot++)
        LIST_REMOVE(&slots_of(index, page)[slot], link);
    index->pages[page].length = length;
}

int32_t prefix_index_length(const prefix_index *index, int32_t page) {
    return index->pages[page].length;
}

const int32_t *prefix_index_tokens(const prefix_index *index, int32_t page) {
    return tokens_of(index, page);
}

prefix_id prefix_index_before(const prefix_index *index, int32_t page) {
    return index->pages[page].before;
}

prefix_id prefix_index_after(const prefix_index *index, int32_t page) {
    return index->pages[page].after;
}

page_match prefix_index_find(const prefix_index *index, prefix_id before, const int32_t *tokens,
                             int32_t count) {
    page_match best = {.page = NO_PAGE};
    uint64_t hash = mix_hash(0, before);
    for (int32_t slot = 0; slot < MIN(count, index->page_tokens); slot++) {
        hash = mix_hash(hash, (uint64_t)tokens[slot]);
        bool continues = slot > 0 && !index->whole && slot < index->pages[best.page].length &&
                         tokens_of(index, best.page)[slot] == tokens[slot];
        int32_t page =
            continues ? best.page : look_up(index, hash, before, tokens, slot + 1, NO_PAGE);
        if (page != NO_PAGE)
            best = (page_match){page, slot + 1};
        else if (!index->whole)
            break;
    }
    return best;
}

int32_t prefix_index_find_twin(const prefix_index *index, int32_t page) {
    const page_entry *entry = &index->pages[page];
    return look_up(index, slots_of(index, page)[entry->length - 1].hash, entry->before,
                   tokens_of(index, page), entry->length, page);
}
