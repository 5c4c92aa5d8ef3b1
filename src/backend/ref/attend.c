// Attention.
#include <math.h>

#include "backend/ref/state.h"
#include "plan/rope.h"

typedef struct kv_slot {
    float *keys;
    float *values;
    int32_t offset;
} kv_slot;

// Reads a page table at positions that never decrease.
typedef struct kv_cursor {
    const kv_run *run;
    int32_t run_start;
} kv_cursor;

static kv_slot slot_at(const reference *self, const op *step, kv_cursor *cursor, int32_t position) {
    while (position >= cursor->run_start + cursor->run->length)
        cursor->run_start += cursor->run++->length;
    const kv_run *run = cursor->run;
    page_kind kind = attend_page_kind(&step->attend, &self->config);
    size_t width = (size_t)step->attend.kv_heads * step->attend.head_size;
    float *keys = ref_layer(self, step, kind, kind == PAGE_WINDOW ? run->window_page : run->page) +
                  (run->first_slot + position - cursor->run_start) * 2 * width;
    return (kv_slot){keys, keys + width, run->offset};
}

static const row_geometry *geometry_of(const reference *self, int32_t row) {
    static const row_geometry plain;
    return self->step->geometry ? &self->step->geometry[ref_batch_row(self, row)] : &plain;
}

static int32_t position_of(const reference *self, int32_t row) {
    const batch_span *span = ref_span(self, row);
    return span->position + ref_batch_row(self, row) - span->first_row;
}

static void rotate(reference *self, const attend_op *attend, int32_t row, int32_t offset,
                   float *heads, int count) {
    float *cosines = self->work[COSINES_ROW];
    float *sines = self->work[SINES_ROW];
    rope_turns(&attend->rotation, (int64_t)position_of(self, row) + offset, geometry_of(self, row),
               cosines, sines);
    for (int head = 0; head < count; head++)
        rope_rotate(&attend->rotation, cosines, sines, heads + head * attend->head_size);
}

static void store_rounded(reference *self, quant_type type, const float *values, int count,
                          float *out) {
    const quant_format *format = quant_format_of(type);
    format->encode(values, count / format->block_values, self->work[BLOCKS_ROW]);
    quant_decode(type, self->work[BLOCKS_ROW], count, out);
}

static void store_keys_and_values(reference *self, const op *step, int32_t row) {
    const attend_op *attend = &step->attend;
    int width = attend->kv_heads * attend->head_size;
    float *keys = ref_row(self, attend->input, row) + attend->heads * attend->head_size;
    kv_cursor cursor = {ref_span(self, row)->runs, 0};
    kv_slot slot = slot_at(self, step, &cursor, position_of(self, row));
    if (attend->key_norm.weight)
        ref_normalize(self, &attend->key_norm, keys, attend->kv_heads, attend->head_size);
    rotate(self, attend, row, slot.offset, keys, attend->kv_heads);
    store_rounded(self, self->config.key_type, keys, width, slot.keys);
    store_rounded(self, self->config.value_type, keys + width, width, slot.values);
}

static void attend_head(reference *self, const op *step, int32_t row, int head) {
    const attend_op *attend = &step->attend;
    const batch_span *span = ref_span(self, row);
    int size = attend->head_size;
    int kv_start = head / (attend->heads / attend->kv_heads) * size;
    int32_t position = position_of(self, row);
    int32_t first = attend->window ? MAX(position + 1 - attend->window, 0) : 0;
    int32_t end = self->model->is_encoder ? span->row_count
                                          : position + 1 + geometry_of(self, row)->sees_ahead;
    int32_t count = end - first;
    float *query = ref_row(self, attend->input, row) + head * size;
    if (attend->query_norm.weight)
        ref_normalize(self, &attend->query_norm, query, 1, size);

    float *rotated = self->work[QUERY_ROW];
    int32_t offset = 0;
    kv_cursor cursor = {span->runs, 0};
    for (int32_t i = 0; i < count; i++) {
        kv_slot slot = slot_at(self, step, &cursor, first + i);
        if (i == 0 || slot.offset != offset) {
            offset = slot.offset;
            memcpy(rotated, query, sizeof(float) * size);
            rotate(self, attend, row, offset, rotated, 1);
        }
        self->scores[i] = ref_dot(rotated, slot.keys + kv_start, size) * attend->scale;
    }
    self->scores[count] = attend->sinks ? self->work[BIAS_ROW][head] : -INFINITY;
    ref_softmax(self->scores, count + 1);

    float *out = ref_row(self, attend->output, row) + head * size;
    memset(out, 0, sizeof(float) * size);
    cursor = (kv_cursor){span->runs, 0};
    for (int32_t i = 0; i < count; i++) {
        const float *value = slot_at(self, step, &cursor, first + i).values + kv_start;
        for (int j = 0; j < size; j++)
            out[j] += self->scores[i] * value[j];
    }
}

void ref_attend(reference *self, const op *step) {
    if (step->attend.sinks)
        tensor_decode_row(step->attend.sinks, 0, self->work[BIAS_ROW]);
    for (int32_t row = 0; !step->attend.borrows && row < self->row_count; row++)
        store_keys_and_values(self, step, row);
    for (int32_t row = 0; row < self->row_count; row++)
        for (int head = 0; head < step->attend.heads; head++)
            attend_head(self, step, row, head);
}
