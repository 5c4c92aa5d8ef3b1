// The places for running sequences, as llama-server's clients picture them. A slot only shows what
// a choice is doing: the engine schedules without it, and it holds no text. Safe from any thread.
#pragma once

#include "base/error.h"

enum { NO_SLOT = -1 };

typedef struct slot {
    bool busy;
    int64_t task; // counts from 1; 0 if the slot has never been used
    int32_t generated_tokens;
    bool has_new_line;
    brisk_request settings; // without anything that it pointed to
} slot;

typedef struct slot_table slot_table;

slot_table *slot_table_new(int32_t count, brisk_error *error);
void slot_table_free(slot_table *table);
int32_t slot_table_size(const slot_table *table);

// NO_SLOT if all are busy. The next two functions accept that.
int32_t slot_claim(slot_table *table, const brisk_request *settings);
void slot_update(slot_table *table, int32_t id, int32_t generated_tokens, bool has_new_line);
void slot_release(slot_table *table, int32_t id);
slot slot_read(slot_table *table, int32_t id);
