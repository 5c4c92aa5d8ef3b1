// Where a text can have got to in a grammar: a set of call stacks. Stacks with the same top share
// it, and equal sets have the same number, so ambiguity adds up instead of multiplying.
#pragma once

#include "grammar/memo.h"
#include "grammar/program.h"

enum { STACKS_MAX_DEPTH = 4096 };

typedef int32_t stack_set;
enum { NO_STACKS, EMPTY_STACK };

// The top of some stacks.
typedef struct frame {
    int32_t node;
    int32_t repeats; // that a NODE_REPEAT will have made when it is returned to
    stack_set below;
} frame;

typedef struct frame_list {
    frame *items;
    size_t count;
    size_t capacity;
} frame_list;

typedef struct set_record {
    uint32_t first; // of its frames, which are in order
    uint32_t count;
    uint16_t depth;
    bool has_empty; // stack, with which the text can end
} set_record;

typedef enum stacks_fault {
    STACKS_SOUND,
    STACKS_NO_MEMORY,
    STACKS_TOO_DEEP,
    STACKS_TOO_MUCH_WORK,
    STACKS_TOO_LARGE,
} stacks_fault;

// After a fault, every result is NO_STACKS.
typedef struct stack_store {
    const grammar *rules;
    set_record *sets;
    size_t set_count;
    size_t set_capacity;
    frame_list frames;
    memo sets_by_hash;
    memo unions;
    size_t work; // in the units of grammar.h
    size_t max_work;
    stacks_fault fault;

    // Scratch memory.
    frame_list pending; // for the sets being made, the innermost last
    frame_list waiting;
    frame_list calls;
    memo seen;
} stack_store;

// Free it whatever the result.
bool stacks_init(stack_store *self, const grammar *rules);
void stacks_free(stack_store *self);
// As if new, with its memory kept.
void stacks_clear(stack_store *self);
// The memory that it holds.
size_t stacks_bytes(const stack_store *self);
// The first fault is the one that is kept. Returns NO_STACKS.
stack_set stacks_fail(stack_store *self, stacks_fault fault);
// Whether there has been no fault.
bool stacks_check(const stack_store *self, brisk_error *error);
// Counts work against the limit, and returns the same.
static inline bool stacks_spend(stack_store *self, size_t work) {
    self->work += work;
    if (self->work > self->max_work)
        stacks_fail(self, STACKS_TOO_MUCH_WORK);
    return self->fault == STACKS_SOUND;
}

void stacks_add(stack_store *self, frame_list *list, frame item);
// These two take the pending frames from `start` on: as a set, or for all that is below them.
stack_set stacks_make(stack_store *self, size_t start, bool has_empty);
stack_set stacks_unite_below(stack_store *self, size_t start);
// Copies a set from another store. With a horizon above 0, the copy need only agree with it for
// so many bytes, which makes one set of all whose counters are that far from their bounds.
stack_set stacks_copy(stack_store *self, const stack_store *from, stack_set set, int32_t horizon);

// The sets that these two give have only nodes that read a byte on top.
stack_set stacks_start(stack_store *self);
// Unless it is NULL, *alike gets the bytes that lead to the same.
stack_set stacks_step(stack_store *self, stack_set set, uint8_t byte, byte_set *alike);
