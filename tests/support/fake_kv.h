// A stand-in for a model's arithmetic. Each row hashes everything that it reads through its page
// table, so one wrong page, slot or copy changes every result after it. Window pages and
// states get the same values, and a step fails if it reads any others from them.
#pragma once

#include "cache/cache.h"

typedef struct fake_cell {
    uint64_t value;
    int64_t written_in; // a step; 0 if never
} fake_cell;

typedef struct fake_kv {
    int32_t page_count;
    int32_t page_tokens;
    uint64_t *slots;
    int64_t *written_in; // the step that last wrote each slot
    int64_t step;
    cache_shape shape;
    fake_cell *window_slots;
    fake_cell *states;
} fake_kv;

void fake_kv_init(fake_kv *kv, int32_t page_count, int32_t page_tokens);
void fake_kv_init_shaped(fake_kv *kv, const cache_shape *shape);
void fake_kv_free(fake_kv *kv);

// Gives one hash for each output row. False if the batch breaks a rule of plan/batch.h.
bool fake_kv_run(fake_kv *kv, const batch *work, uint64_t *outputs);
// What the last of these tokens must give, worked out without pages.
uint64_t fake_kv_expected(const int32_t *tokens, int32_t length);

// The same in parts: what a token stores once it has seen those before it, and seeing one.
uint64_t fake_kv_entry(uint64_t seen, int32_t token);
uint64_t fake_kv_see(uint64_t seen, uint64_t entry);
bool fake_kv_entry_has(uint64_t entry, int32_t token);
uint64_t fake_kv_read(const fake_kv *kv, const batch_span *span, int32_t position);
