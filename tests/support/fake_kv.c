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

static bool table_is_sound(const fake_kv *kv, const batch_span *span) {
    int32_t length = 0;
    for (int32_t i = 0; i < span->run_count; i++) {
        kv_run run = span->runs[i];
        if (run.page < 0 || run.page >= kv->page_count || run.first_slot != 0 || run.offset != 0 ||
            run.length > kv->page_tokens || length != i * kv->page_tokens)
            return false;
        length += run.length;
    }
    return span->row_count > 0 && length >= span->position + span->row_count;
}

static size_t slot_of(const fake_kv *kv, const batch_span *span, int32_t position) {
    return (size_t)span->runs[position / kv->page_tokens].page * kv->page_tokens +
           position % kv->page_tokens;
}

// Marks the slots that this step writes, none of them twice.
static bool claim_slots(fake_kv *kv, const batch *work) {
    int32_t next_row = 0;
    for (const batch_span *span = work->spans; span < work->spans + work->span_count; span++) {
        if (span->first_row != next_row || !table_is_sound(kv, span))
            return false;
        next_row += span->row_count;
        for (int32_t i = 0; i < span->row_count; i++) {
            int64_t *written_in = &kv->written_in[slot_of(kv, span, span->position + i)];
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
            if (kv->written_in[slot_of(kv, span, position)] == kv->step)
                return false;
            hash = mix_hash(hash, kv->slots[slot_of(kv, span, position)]);
        }
        for (int32_t i = 0; i < span->row_count; i++) {
            uint64_t *slot = &kv->slots[slot_of(kv, span, span->position + i)];
            *slot = mix_hash(hash, (uint64_t)work->tokens[span->first_row + i]);
            hash = mix_hash(hash, *slot);
            if (output < work->output_count && work->output_rows[output] == span->first_row + i)
                outputs[output++] = hash;
        }
    }
    return output == work->output_count;
}

uint64_t fake_kv_expected(const int32_t *tokens, int32_t length) {
    uint64_t hash = 0;
    for (int32_t i = 0; i < length; i++)
        hash = mix_hash(hash, mix_hash(hash, (uint64_t)tokens[i]));
    return hash;
}
