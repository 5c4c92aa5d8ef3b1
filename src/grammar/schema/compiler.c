#include "grammar/schema/compiler.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum {
    BLOCK_BYTES = 64 << 10,
    MAX_BYTES = 128 << 20,
    MAX_STEPS = 50 * 1000 * 1000, // about a second
    MAX_SHARED_STEPS = 4 * MAX_STEPS,
    MAX_DEPTH = 1000,
    BYTES_PER_STEP = 16,
};

typedef struct memory_block {
    struct memory_block *next;
    size_t used, size;
    max_align_t bytes[];
} memory_block;

typedef struct owned_buffer {
    struct owned_buffer *next;
    buffer text;
} owned_buffer;

typedef struct memo_entry {
    struct memo_entry *next;
    void *value;
    uint32_t hash, size;
    char key[];
} memo_entry;

void compiler_fail(compiler *c, const char *format, ...) {
    char message[sizeof c->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(c->error, BRISK_INVALID_ARGUMENT, "%s", message);
    longjmp(c->failed, 1);
}

static _Noreturn void fail_for_memory(compiler *c) {
    error_no_memory(c->error);
    longjmp(c->failed, 1);
}

void compiler_spend(compiler *c, size_t steps) {
    c->steps += steps;
    if (c->steps > MAX_STEPS)
        compiler_fail(c, "the schema is too complex: compiling it takes over %d steps", MAX_STEPS);
    if (c->job->work && (*c->job->work += steps) > MAX_SHARED_STEPS)
        compiler_fail(c, "the schemas are too complex together: compiling them takes over %d steps",
                      MAX_SHARED_STEPS);
}

void compiler_enter(compiler *c) {
    compiler_spend(c, 1);
    if (++c->depth > MAX_DEPTH)
        compiler_fail(c, "the schema is too complex: it nests more than %d deep", MAX_DEPTH);
}

void compiler_leave(compiler *c) {
    c->depth--;
}

void compiler_release(compiler *c) {
    for (owned_buffer *each = c->buffers; each; each = each->next)
        buffer_free(&each->text);
    while (c->blocks) {
        memory_block *next = c->blocks->next;
        free(c->blocks);
        c->blocks = next;
    }
}

static void add_block(compiler *c, size_t size) {
    c->bytes += size;
    if (c->bytes > MAX_BYTES)
        compiler_fail(c, "the schema is too complex: it needs over %d MiB", MAX_BYTES >> 20);
    memory_block *block = calloc(1, sizeof *block + size);
    if (!block)
        fail_for_memory(c);
    block->next = c->blocks;
    block->size = size;
    c->blocks = block;
}

void *compiler_allocate(compiler *c, size_t count, size_t size) {
    size_t wanted = size && count > MAX_BYTES / size ? MAX_BYTES + 1 : count * size;
    wanted = ROUND_UP(wanted, _Alignof(max_align_t));
    if (!c->blocks || c->blocks->size - c->blocks->used < wanted)
        add_block(c, MAX(wanted, BLOCK_BYTES));
    compiler_spend(c, wanted / BYTES_PER_STEP);
    char *memory = (char *)c->blocks->bytes + c->blocks->used;
    c->blocks->used += wanted;
    return memory;
}

void *compiler_copy(compiler *c, const void *bytes, size_t size) {
    void *copy = compiler_allocate(c, size + 1, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

void *compiler_grow(compiler *c, const void *items, size_t *capacity, size_t size) {
    size_t count = *capacity;
    *capacity = MAX(count * 2, 2);
    void *grown = compiler_allocate(c, *capacity, size);
    return count ? memcpy(grown, items, count * size) : grown;
}

char *compiler_format(compiler *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        fail_for_memory(c);
    char *text = compiler_allocate(c, (size_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

buffer *compiler_buffer(compiler *c) {
    owned_buffer *added = compiler_allocate(c, 1, sizeof *added);
    added->next = c->buffers;
    c->buffers = added;
    return &added->text;
}

char *compiler_text(compiler *c, buffer *text) {
    if (text->failed)
        fail_for_memory(c);
    char *copy = compiler_copy(c, text->data, text->length);
    buffer_free(text);
    return copy;
}

static void link_entry(memo_table *table, memo_entry *entry) {
    memo_entry **bucket = &table->buckets[entry->hash & (table->capacity - 1)];
    entry->next = *bucket;
    *bucket = entry;
}

static void grow_table(compiler *c, memo_table *table) {
    memo_table old = *table;
    table->capacity = MAX(old.capacity * 4, 16);
    table->buckets = compiler_allocate(c, table->capacity, sizeof(memo_entry *));
    for (size_t i = 0; i < old.capacity; i++)
        for (memo_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(table, entry);
        }
}

static memo_entry *find_entry(compiler *c, const memo_table *table, const void *key, size_t size,
                              uint32_t hash) {
    memo_entry *entry = table->count ? table->buckets[hash & (table->capacity - 1)] : NULL;
    for (; entry; entry = entry->next) {
        compiler_spend(c, 1 + size / 64);
        if (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0)
            break;
    }
    return entry;
}

void *memo_find(compiler *c, const memo_table *table, const void *key, size_t size) {
    compiler_spend(c, 1 + size / 64);
    const memo_entry *entry = find_entry(c, table, key, size, (uint32_t)XXH3_64bits(key, size));
    return entry ? entry->value : NULL;
}

void **memo_slot(compiler *c, memo_table *table, const void *key, size_t size) {
    if (table->count == table->capacity)
        grow_table(c, table);
    key = size ? key : "";
    uint32_t hash = (uint32_t)XXH3_64bits(key, size);
    memo_entry *entry = find_entry(c, table, key, size, hash);
    if (entry)
        return &entry->value;
    entry = compiler_allocate(c, 1, sizeof *entry + size);
    entry->hash = hash;
    entry->size = (uint32_t)size;
    memcpy(entry->key, key, size);
    link_entry(table, entry);
    table->count++;
    return &entry->value;
}
