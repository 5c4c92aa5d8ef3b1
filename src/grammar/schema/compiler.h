// What the parts of the schema compiler share: memory, tables, limits and failure.
//
// Everything is allocated from the compiler and released with it. A failure therefore needs no
// unwinding: it fills in the error and jumps back to schema_write_rules.
#pragma once

#include <setjmp.h>

#include "grammar/schema.h"

#define UNBOUNDED INT64_MAX

// Inclusive bounds on a count.
typedef struct count_range {
    int64_t min, max;
} count_range;

// A zeroed list is empty.
#define LIST_OF(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
#define LIST_PUSH(c, list, ...)                                                                    \
    do {                                                                                           \
        if ((list).count == (list).capacity)                                                       \
            (list).items = compiler_grow(c, (list).items, &(list).capacity,                        \
                                         sizeof(__typeof__(*(list).items)));                       \
        (list).items[(list).count] = (__VA_ARGS__);                                                \
        (list).count++;                                                                            \
    } while (0)

typedef LIST_OF(const char *) text_list;

// Pointers by keys of bytes. A zeroed one is empty.
typedef struct memo_table {
    struct memo_entry **buckets;
    size_t count, capacity;
} memo_table;

typedef struct compiler {
    const schema_job *job;
    brisk_error *error;
    jmp_buf failed;
    struct memory_block *blocks;
    struct owned_buffer *buffers;
    size_t bytes, steps, depth;
    bool is_indexed;
    memo_table places, addresses, nodes, expansions[2], automata, passed_over;
    memo_table shape_rules, named_rules, spellings, categories, key_indexes;
    LIST_OF(struct schema_rule *) rules;
    LIST_OF(struct pending_shape *) pending;
} compiler;

_Noreturn void compiler_fail(compiler *c, const char *format, ...) PRINTF_LIKE(2, 3);
// Counts work against the limit on time.
void compiler_spend(compiler *c, size_t steps);
// These surround recursion that the schema drives.
void compiler_enter(compiler *c);
void compiler_leave(compiler *c);
void compiler_release(compiler *c);

// Zeroed.
void *compiler_allocate(compiler *c, size_t count, size_t size);
void *compiler_copy(compiler *c, const void *bytes, size_t size);
void *compiler_grow(compiler *c, const void *items, size_t *capacity, size_t size);
char *compiler_format(compiler *c, const char *format, ...) PRINTF_LIKE(2, 3);

// A buffer to build text in, and then the text.
buffer *compiler_buffer(compiler *c);
char *compiler_text(compiler *c, buffer *text);

// The key's value, which is NULL at first. Its address stays valid.
void **memo_slot(compiler *c, memo_table *table, const void *key, size_t size);
// The same value, without adding the key.
void *memo_find(compiler *c, const memo_table *table, const void *key, size_t size);
