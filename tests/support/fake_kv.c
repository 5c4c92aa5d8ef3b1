// The hashing stand-in for attention.
#include "support/fake_kv.h"

#include <stdlib.h>

#include "base/mix.h"

void fake_kv_init_shaped(fake_kv *kv, const cache_shape *shape) {
    const int32_t *counts = shape->pages.of;
    size_t page_tokens = (size_t)shape->page_tokens;
    *kv = (fake_kv){counts[PAGE_FULL], shape->page_tokens, .shape = *shape};
    kv->slots = calloc(counts[PAGE_FULL] * page_tokens, sizeof *kv->slots);
    kv->written_in = calloc(counts[PAGE_FULL] * page_tokens, sizeof *kv->written_in);
    kv->window_slots = calloc(counts[PAGE_WINDOW] * page_tokens + 1, sizeof *kv->window_slots);
    kv->states = calloc(counts[PAGE_STATE] + 1, sizeof *kv->states);
}

void fake_kv_init(fake_kv *kv, int32_t page_count, int32_t page_tokens) {
    fake_kv_init_shaped(kv, &(cache_shape){{{page_count}}, page_tokens});
}

void fake_kv_free(fake_kv *kv) {
    free(kv->slots);
    free(kv->written_in);
    free(kv->window_slots);
    free(kv->states);
}

// A slot has a hash of all that its token saw, then the token, then the position it is rotated for.
enum { POSITION_BITS = 20, TOKEN_BITS = 12 };

static uint64_t low_bits(uint64_t value, int count) {
    return value & ((UINT64_C(1) << count) - 1);
}

uint64_t fake_kv_entry(uint64_t seen, int32_t token) {
    return (mix_hash(seen, (uint64_t)token) << TOKEN_BITS | low_bits((uint64_t)token, TOKEN_BITS))
           << POSITION_BITS;
}

uint64_t fake_kv_see(uint64_t seen, uint64_t entry) {
    return mix_hash(seen, entry >> POSITION_BITS);
}

bool fake_kv_entry_has(uint64_t entry, int32_t token) {
    return low_bits((entry >> POSITION_BITS) ^ (uint64_t)token, TOKEN_BITS) == 0;
}

static bool table_is_sound(const fake_kv *kv, const batch_span *span) {
    int32_t length = 0;
    for (int32_t i = 0; i < span->run_count; i++) {
        kv_run run = span->runs[i];
        if (run.page < 0 || run.page >= kv->page_count || run.first_slot < 0 || run.length < 1 ||
            run.first_slot + run.length > kv->page_tokens)
            return false;
        length += run.length;
    }
    return span->row_count > 0 && length >= span->position + span->row_count;
}

typedef struct place {
    size_t slot;
    uint64_t rotation;
    int32_t window_page;
} place;

static place place_of(const fake_kv *kv, const batch_span *span, int32_t position) {
    const kv_run *run = span->runs;
    int32_t index = position;
    for (; index >= run->length; run++)
        index -= run->length;
    return (place){(size_t)run->page * kv->page_tokens + run->first_slot + index,
                   low_bits((uint64_t)position + run->offset, POSITION_BITS), run->window_page};
}

uint64_t fake_kv_read(const fake_kv *kv, const batch_span *span, int32_t position) {
    return kv->slots[place_of(kv, span, position).slot];
}

// Marks the slots that this step writes, none of them twice.
static bool claim_slots(fake_kv *kv, const batch *work) {
    int32_t next_row = 0;
    for (const batch_span *span = work->spans; span < work->spans + work->span_count; span++) {
        if (span->first_row != next_row || !table_is_sound(kv, span))
            return false;
        next_row += span->row_count;
        for (int32_t i = 0; i < span->row_count; i++) {
            int64_t *written_in = &kv->written_in[place_of(kv, span, span->position + i).slot];
            if (*written_in == kv->step)
                return false;
            *written_in = kv->step;
        }
    }
    return next_row == work->row_count && next_row > 0;
}

// ---- Window pages and states, once the full pages are written ----

static bool run_window(fake_kv *kv, const batch_span *span, bool writes) {
    int32_t first = writes ? span->position : MAX(span->position + 1 - kv->shape.window, 0);
    for (int32_t at = first; at < span->position + (writes ? span->row_count : 0); at++) {
        place full = place_of(kv, span, at);
        if (full.window_page < 0 || full.window_page >= kv->shape.pages.of[PAGE_WINDOW])
            return false;
        fake_cell *cell =
            &kv->window_slots[full.window_page * kv->page_tokens + full.slot % kv->page_tokens];
        if (cell->written_in == kv->step || (!writes && cell->value != kv->slots[full.slot]))
            return false;
        if (writes)
            *cell = (fake_cell){kv->slots[full.slot], kv->step};
    }
    return true;
}

static int32_t state_of_row(const batch *work, const batch_span *span, int32_t row) {
    return work->states ? work->states[span->first_row + row] : span->state;
}

static bool write_states(fake_kv *kv, const batch *work, const batch_span *span) {
    for (int32_t row = 0; row < span->row_count; row++) {
        int32_t page = state_of_row(work, span, row);
        bool stays = row > 0 && page == state_of_row(work, span, row - 1);
        if (page < 0 || page >= kv->shape.pages.of[PAGE_STATE] ||
            (!stays && kv->states[page].written_in == kv->step))
            return false;
        kv->states[page] = (fake_cell){fake_kv_read(kv, span, span->position + row), kv->step};
    }
    return true;
}

// A span may write the state that it starts from only by staying there.
static bool run_states(fake_kv *kv, const batch *work) {
    const batch_span *end = work->spans + work->span_count;
    for (const batch_span *span = work->spans; span < end; span++)
        if (span->position > 0 &&
            kv->states[span->state].value != fake_kv_read(kv, span, span->position - 1))
            return false;
    for (const batch_span *span = work->spans; span < end; span++)
        if (!write_states(kv, work, span))
            return false;
    for (const batch_span *span = work->spans; span < end; span++)
        if (span->position > 0 && span->state != state_of_row(work, span, 0) &&
            kv->states[span->state].written_in == kv->step)
            return false;
    return true;
}

static bool run_other_kinds(fake_kv *kv, const batch *work) {
    for (int writes = 1; kv->shape.pages.of[PAGE_WINDOW] > 0 && writes >= 0; writes--)
        for (int32_t i = 0; i < work->span_count; i++)
            if (!run_window(kv, &work->spans[i], writes))
                return false;
    return kv->shape.pages.of[PAGE_STATE] == 0 || run_states(kv, work);
}

// ---- A step ----

static void copy_page(fake_kv *kv, page_copy copy) {
    int32_t from = copy.from * kv->page_tokens, to = copy.to * kv->page_tokens;
    if (copy.kind == PAGE_FULL)
        memmove(kv->slots + to, kv->slots + from, kv->page_tokens * sizeof *kv->slots);
    else
        memmove(kv->window_slots + to, kv->window_slots + from,
                kv->page_tokens * sizeof(fake_cell));
}

bool fake_kv_run(fake_kv *kv, const batch *work, uint64_t *outputs) {
    kv->step++;
    for (int32_t i = 0; i < work->copy_count; i++)
        copy_page(kv, work->copies[i]);
    if (!claim_slots(kv, work))
        return false;
    int32_t output = 0;
    for (const batch_span *span = work->spans; span < work->spans + work->span_count; span++) {
        uint64_t hash = 0;
        for (int32_t position = 0; position < span->position; position++) {
            place at = place_of(kv, span, position);
            if (kv->written_in[at.slot] == kv->step ||
                low_bits(kv->slots[at.slot], POSITION_BITS) != at.rotation)
                return false;
            hash = fake_kv_see(hash, kv->slots[at.slot]);
        }
        for (int32_t i = 0; i < span->row_count; i++) {
            place at = place_of(kv, span, span->position + i);
            kv->slots[at.slot] =
                fake_kv_entry(hash, work->tokens[span->first_row + i]) | at.rotation;
            hash = fake_kv_see(hash, kv->slots[at.slot]);
            if (output < work->output_count && work->output_rows[output] == span->first_row + i)
                outputs[output++] = hash;
        }
    }
    return output == work->output_count && run_other_kinds(kv, work);
}

uint64_t fake_kv_expected(const int32_t *tokens, int32_t length) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < length; i++)
        hash = fake_kv_see(hash, fake_kv_entry(hash, tokens[i]));
    return hash;
}
