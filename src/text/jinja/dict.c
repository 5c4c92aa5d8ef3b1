// Dicts. A small one is searched in order; a large one also has a hash table of its entries.
#include <xxhash.h>

#include "text/jinja/value.h"

enum { MAX_UNINDEXED = 32, SLOTS_PER_ENTRY = 2 };

dict *dict_new(context *run) {
    return CONTEXT_NEW(run, dict, .count = 0);
}

// Keys that are equal hash alike. Those that crowd a slot pay for it in steps.
static size_t first_slot(context *run, const dict *entries, value key) {
    uint64_t hash = 0;
    if (key.kind == VALUE_STRING) {
        context_spend_bytes(run, key.text->length);
        hash = XXH3_64bits(key.text->bytes, key.text->length);
    } else if (value_is_number(key)) {
        double real = value_real(key) + 0.0; // makes the two zeros one
        hash = XXH3_64bits(&real, sizeof real);
    }
    return hash & (entries->capacity * SLOTS_PER_ENTRY - 1);
}

static size_t next_slot(const dict *entries, size_t slot) {
    return (slot + 1) & (entries->capacity * SLOTS_PER_ENTRY - 1);
}

static void index_entry(context *run, dict *entries, size_t position) {
    size_t slot = first_slot(run, entries, entries->pairs[position].key);
    for (; entries->slots[slot]; slot = next_slot(entries, slot))
        context_spend(run, 1);
    entries->slots[slot] = &entries->pairs[position];
}

static value *find_indexed(context *run, const dict *entries, value key) {
    for (size_t slot = first_slot(run, entries, key); entries->slots[slot];
         slot = next_slot(entries, slot))
        if (value_equals(run, key, entries->slots[slot]->key))
            return &entries->slots[slot]->item;
    return NULL;
}

value *dict_find(context *run, const dict *entries, value key) {
    if (entries->slots)
        return find_indexed(run, entries, key);
    if (key.kind == VALUE_STRING)
        context_spend_bytes(run, entries->count * (key.text->length + 4));
    for (size_t i = 0; i < entries->count; i++) {
        value other = entries->pairs[i].key;
        if (key.kind == VALUE_STRING
                ? other.kind == VALUE_STRING && string_equals(key.text, other.text)
                : value_equals(run, key, other))
            return &entries->pairs[i].item;
    }
    return NULL;
}

static void grow(context *run, dict *entries) {
    entries->capacity = MAX(2 * entries->capacity, 4);
    dict_entry *grown = context_allocate(run, entries->capacity, sizeof *grown);
    if (entries->count)
        memcpy(grown, entries->pairs, entries->count * sizeof *grown);
    entries->pairs = grown;
    if (entries->capacity <= MAX_UNINDEXED)
        return;
    size_t size = entries->capacity * SLOTS_PER_ENTRY * sizeof(dict_entry *);
    entries->slots = memset(context_allocate(run, size, 1), 0, size);
    for (size_t i = 0; i < entries->count; i++)
        index_entry(run, entries, i);
}

void dict_add(context *run, dict *entries, value key, value item) {
    if (entries->count == entries->capacity)
        grow(run, entries);
    entries->pairs[entries->count++] = (dict_entry){key, item};
    if (entries->slots)
        index_entry(run, entries, entries->count - 1);
}

void dict_clear(dict *entries) {
    entries->count = 0;
    entries->slots = NULL;
}

void dict_set(context *run, dict *entries, value key, value item) {
    value *slot = dict_find(run, entries, key);
    if (slot)
        *slot = item;
    else
        dict_add(run, entries, key, item);
}

list *dict_list(context *run, const dict *entries, dict_part part, list_type type) {
    list *items = list_new(run, type);
    for (size_t i = 0; i < entries->count; i++) {
        dict_entry entry = entries->pairs[i];
        if (part == DICT_ITEMS) {
            list *pair = list_new(run, LIST_TUPLE);
            list_push(run, pair, entry.key);
            list_push(run, pair, entry.item);
            list_push(run, items, value_list(pair));
        } else {
            list_push(run, items, part == DICT_KEYS ? entry.key : entry.item);
        }
    }
    return items;
}
