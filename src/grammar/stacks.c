#include "grammar/stacks.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/buffer.h"

enum { FEW_FRAMES = 16, SORTING_WORK = 2, SET_WORK = 2 };

stack_set stacks_fail(stack_store *self, stacks_fault fault) {
    if (self->fault == STACKS_SOUND)
        self->fault = fault;
    return NO_STACKS;
}

bool stacks_init(stack_store *self, const grammar *rules) {
    *self = (stack_store){.rules = rules, .max_work = GRAMMAR_MAX_WORK};
    if (!ARRAY_RESERVE(self->sets, self->set_capacity, 2))
        return false;
    self->sets[self->set_count++] = (set_record){0};
    self->sets[self->set_count++] = (set_record){.has_empty = true};
    return true;
}

void stacks_free(stack_store *self) {
    free(self->sets);
    free(self->frames.items);
    free(self->pending.items);
    free(self->waiting.items);
    free(self->calls.items);
    memo_free(&self->sets_by_hash);
    memo_free(&self->unions);
    memo_free(&self->seen);
}

void stacks_clear(stack_store *self) {
    self->set_count = EMPTY_STACK + 1;
    self->frames.count = self->pending.count = self->waiting.count = self->calls.count = 0;
    memo_clear(&self->sets_by_hash);
    memo_clear(&self->unions);
    self->work = 0;
    self->fault = STACKS_SOUND;
}

size_t stacks_bytes(const stack_store *self) {
    size_t frames = self->frames.capacity + self->pending.capacity + self->waiting.capacity +
                    self->calls.capacity;
    return self->set_capacity * sizeof *self->sets + frames * sizeof(frame) +
           memo_bytes(&self->sets_by_hash) + memo_bytes(&self->unions) + memo_bytes(&self->seen);
}

bool stacks_check(const stack_store *self, brisk_error *error) {
    static const char advice[] = "it can be read in too many ways; make the alternatives and "
                                 "repetitions fewer, or make them overlap less";
    switch (self->fault) {
    case STACKS_SOUND:
        return true;
    case STACKS_TOO_DEEP:
        return error_set(error, BRISK_INVALID_ARGUMENT, "the text nests more than %d rules deep",
                         STACKS_MAX_DEPTH);
    case STACKS_TOO_MUCH_WORK:
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "following the text takes more than %d steps, and %d for each token: %s",
                         GRAMMAR_MAX_WORK, GRAMMAR_TOKEN_WORK, advice);
    case STACKS_TOO_LARGE:
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "following the text takes more than %d MiB: %s", MATCHER_MAX_BYTES >> 20,
                         advice);
    default:
        return error_no_memory(error);
    }
}

void stacks_add(stack_store *self, frame_list *list, frame item) {
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
        stacks_fail(self, STACKS_NO_MEMORY);
    else if (stacks_spend(self, 1))
        list->items[list->count++] = item;
}

static stack_set remember(stack_store *self, memo *table, uint64_t key, stack_set set) {
    return self->fault || memo_put(table, key, set) ? set : stacks_fail(self, STACKS_NO_MEMORY);
}

// ---- Numbering sets ----

static stack_set add_set(stack_store *self, const frame *items, size_t count, bool has_empty) {
    frame_list *frames = &self->frames;
    int depth = 0;
    for (size_t i = 0; i < count; i++)
        depth = MAX(depth, self->sets[items[i].below].depth + 1);
    if (depth > STACKS_MAX_DEPTH)
        return stacks_fail(self, STACKS_TOO_DEEP);
    if (!ARRAY_RESERVE(self->sets, self->set_capacity, self->set_count + 1) ||
        !ARRAY_RESERVE(frames->items, frames->capacity, frames->count + count))
        return stacks_fail(self, STACKS_NO_MEMORY);
    memcpy(frames->items + frames->count, items, count * sizeof *items);
    self->sets[self->set_count] = (set_record){frames->count, count, depth, has_empty};
    frames->count += count;
    return (stack_set)self->set_count++;
}

static stack_set number_of(stack_store *self, const frame *items, size_t count, bool has_empty) {
    uint64_t hash = XXH3_64bits(items, count * sizeof *items) + has_empty;
    for (stack_set set; (set = memo_get(&self->sets_by_hash, hash)) != MEMO_ABSENT; hash++) {
        set_record known = self->sets[set];
        if (known.count == count && known.has_empty == has_empty &&
            memcmp(self->frames.items + known.first, items, count * sizeof *items) == 0)
            return set;
    }
    return remember(self, &self->sets_by_hash, hash, add_set(self, items, count, has_empty));
}

// ---- Merging ----

static int compare_tops(const void *a, const void *b) {
    const frame *left = a, *right = b;
    return left->node != right->node ? left->node - right->node : left->repeats - right->repeats;
}

static void sort_frames(frame *items, size_t count) {
    if (count > FEW_FRAMES) {
        qsort(items, count, sizeof *items, compare_tops);
        return;
    }
    for (size_t sorted = 1; sorted < count; sorted++) {
        frame item = items[sorted];
        size_t at = sorted;
        for (; at > 0 && compare_tops(&items[at - 1], &item) > 0; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

static void add_frames_of(stack_store *self, stack_set set) {
    for (uint32_t i = 0; i < self->sets[set].count; i++)
        stacks_add(self, &self->pending, self->frames.items[self->sets[set].first + i]);
}

static stack_set unite(stack_store *self, stack_set one, stack_set other) {
    if (one == other || self->fault)
        return one;
    uint64_t key = memo_key(MIN(one, other), MAX(one, other));
    stack_set known = memo_get(&self->unions, key);
    if (known != MEMO_ABSENT)
        return known;
    size_t start = self->pending.count;
    add_frames_of(self, one);
    add_frames_of(self, other);
    bool has_empty = self->sets[one].has_empty || self->sets[other].has_empty;
    return remember(self, &self->unions, key, stacks_make(self, start, has_empty));
}

// By halves, so that no frame is copied more than a few times.
static stack_set unite_run(stack_store *self, size_t start, size_t end) {
    if (end - start == 1)
        return self->pending.items[start].below;
    size_t middle = (start + end) / 2;
    stack_set first_half = unite_run(self, start, middle);
    return unite(self, first_half, unite_run(self, middle, end));
}

stack_set stacks_unite_below(stack_store *self, size_t start) {
    stack_set all = self->fault ? NO_STACKS : unite_run(self, start, self->pending.count);
    self->pending.count = start;
    return all;
}

// Once a repetition has had enough, a lower count allows all that a higher one does.
static bool makes_needless(const stack_store *self, frame lower, frame higher) {
    return lower.node == higher.node && lower.below == higher.below &&
           lower.repeats >= self->rules->nodes[lower.node].least;
}

stack_set stacks_make(stack_store *self, size_t start, bool has_empty) {
    frame_list *pending = &self->pending;
    size_t end = pending->count, kept = start;
    if (end == start)
        return has_empty && !self->fault ? EMPTY_STACK : NO_STACKS;
    if (!stacks_spend(self, end - start > FEW_FRAMES ? (end - start) * SORTING_WORK : SET_WORK)) {
        pending->count = start;
        return NO_STACKS;
    }
    sort_frames(pending->items + start, end - start);
    for (size_t run = start, next = start; run < end; run = next) {
        frame top = pending->items[run];
        while (next < end && compare_tops(&pending->items[next], &top) == 0)
            next++;
        top.below = unite_run(self, run, next);
        if (kept == start || !makes_needless(self, pending->items[kept - 1], top))
            pending->items[kept++] = top;
    }
    pending->count = start;
    return self->fault ? NO_STACKS
                       : number_of(self, pending->items + start, kept - start, has_empty);
}

// ---- Copying ----

// Each repeat reads a byte at least, so a bound that is further off than the horizon is not met.
static int32_t plainest_repeats(const grammar_node *node, int32_t repeats, int32_t horizon) {
    if (horizon == 0 || node->kind != NODE_REPEAT)
        return repeats;
    if (repeats < node->least)
        return node->least - repeats > horizon ? 0 : repeats;
    return node->most - repeats > horizon ? node->least : repeats;
}

static stack_set copy_set(stack_store *self, const stack_store *from, stack_set set,
                          int32_t horizon) {
    stack_set known = self->fault ? NO_STACKS : memo_get(&self->seen, set);
    if (known != MEMO_ABSENT)
        return known;
    set_record record = from->sets[set];
    size_t start = self->pending.count;
    for (uint32_t i = 0; i < record.count; i++) {
        frame top = from->frames.items[record.first + i];
        top.repeats = plainest_repeats(&self->rules->nodes[top.node], top.repeats, horizon);
        top.below = copy_set(self, from, top.below, horizon);
        stacks_add(self, &self->pending, top);
    }
    return remember(self, &self->seen, set, stacks_make(self, start, record.has_empty));
}

stack_set stacks_copy(stack_store *self, const stack_store *from, stack_set set, int32_t horizon) {
    memo_clear(&self->seen);
    return copy_set(self, from, set, horizon);
}
