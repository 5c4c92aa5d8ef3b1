// A fixed table under one lock.
#include "server/slots.h"

#include <pthread.h>
#include <stdlib.h>

struct slot_table {
    pthread_mutex_t lock;
    int64_t tasks;
    int32_t count;
    slot slots[];
};

slot_table *slot_table_new(int32_t count, brisk_error *error) {
    slot_table *table = calloc(1, sizeof *table + (size_t)count * sizeof(slot));
    if (!table) {
        error_no_memory(error);
        return NULL;
    }
    pthread_mutex_init(&table->lock, NULL);
    table->count = count;
    return table;
}

void slot_table_free(slot_table *table) {
    if (table)
        pthread_mutex_destroy(&table->lock);
    free(table);
}

int32_t slot_table_size(const slot_table *table) {
    return table->count;
}

static brisk_request without_pointers(brisk_request settings) {
    settings.stop = NULL;
    settings.bias_tokens = NULL;
    settings.bias_values = NULL;
    settings.cache_salt = NULL;
    settings.stop_count = settings.bias_count = 0;
    return settings;
}

int32_t slot_claim(slot_table *table, const brisk_request *settings) {
    pthread_mutex_lock(&table->lock);
    int32_t id = 0;
    while (id < table->count && table->slots[id].busy)
        id++;
    if (id < table->count)
        table->slots[id] =
            (slot){.busy = true, .task = ++table->tasks, .settings = without_pointers(*settings)};
    pthread_mutex_unlock(&table->lock);
    return id < table->count ? id : NO_SLOT;
}

void slot_update(slot_table *table, int32_t id, int32_t generated_tokens, bool has_new_line) {
    if (id == NO_SLOT)
        return;
    pthread_mutex_lock(&table->lock);
    table->slots[id].generated_tokens = generated_tokens;
    table->slots[id].has_new_line = has_new_line;
    pthread_mutex_unlock(&table->lock);
}

void slot_release(slot_table *table, int32_t id) {
    if (id == NO_SLOT)
        return;
    pthread_mutex_lock(&table->lock);
    table->slots[id].busy = false;
    pthread_mutex_unlock(&table->lock);
}

slot slot_read(slot_table *table, int32_t id) {
    pthread_mutex_lock(&table->lock);
    slot copy = table->slots[id];
    pthread_mutex_unlock(&table->lock);
    return copy;
}
