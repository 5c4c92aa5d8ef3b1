// The hashing stand-in for attention.
#include "support/fake_kv.h"

#include <stdlib.h>

#include "base/mix.h"

void fake_kv_init(fake_kv *kv, int32_t page_count, int32_t page_tokens) {
    size_t slot_count = (size_t)page_count * page_tokens;
    *kv = (fake_kv){.page_count = page_count, .page_tokens = page_tokens};
    kv->slots = calloc(slot_count, sizeof *kv->slots);
    kv->written_in = calloc(slot_count, sizeof *kv->written_in);
}

void fake_kv_free(fake_kv *kv) {
    free(kv->slots);
    free(kv->written_in);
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
} place;

static place place_of(const fake_kv *kv, const batch_span *span, int32_t position) {
    const kv_run *run = span->runs;
    int32_t index = position;
    for (; index >= run->length; run++)
        index -= run->length;
    return (place){(size_t)run->page * kv->page_tokens + run->first_slot + index,
                   low_bits((uint64_t)position + run->offset, POSITION_BITS)};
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

bool fake_kv_run(fake_kv *kv, const batch *work, uint64_t *outputs) {
    kv->step++;
    for (int32_t i = 0; i < work->copy_count; i++)
        memmove(kv->slots + work->copies[i].to * kv->page_tokens,
                kv->slots + work->copies[i].from * kv->page_tokens,
                kv->page_tokens * sizeof *kv->slots);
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
    return output == work->output_count;
}

uint64_t fake_kv_expected(const int32_t *tokens, int32_t length) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < length; i++)
        hash = fake_kv_see(hash, fake_kv_entry(hash, tokens[i]));
    return hash;
}
