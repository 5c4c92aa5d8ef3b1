// What happens to each head before attention: its norm, its rotation, and its place in the pages.
// A warp takes one head, and a lane every 32nd of its dimensions.
#pragma once

#include "backend/cuda/kernel/warp.cuh"

typedef struct raw_head {
    const float *values;
    const float *norm; // or NULL
    float factor;
    int64_t position;
    const int32_t *shifts;
} raw_head;

// index counts the query heads, then the key heads, then the value heads.
DEVICE const float *head_input(const attend_job *job, int row, int index) {
    return row_at(job->input, row) + index * job->head_size;
}

// A query or a key, to be rotated as in a run with this offset.
DEVICE raw_head head_of(const attend_job *job, int row, int index, int offset) {
    bool query = index < job->heads;
    raw_head head = {
        head_input(job, row, index), query ? job->query_norm.weights : job->key_norm.weights,
        query ? job->scale : 1, (int64_t)job->rows[row].position + offset, job->rows[row].shifts};
    if (head.norm) {
        float squares = 0;
        for (int i = lane_index(); i < job->head_size; i += WARP_LANES)
            squares += head.values[i] * head.values[i];
        head.factor *= norm_factor(sum_across(squares, WARP_LANES), job->head_size,
                                   query ? job->query_norm.epsilon : job->key_norm.epsilon);
    }
    return head;
}

DEVICE float normed(raw_head head, int i) {
    return head.values[i] * head.factor * (head.norm ? head.norm[i] : 1);
}

// Whole turns overflow out of the fixed-point product, so far positions lose no precision.
DEVICE float turned(const attend_job *job, raw_head head, int i) {
    if (i >= job->turned_dims)
        return i < job->head_size ? normed(head, i) : 0;
    int pairs = job->turned_dims / 2, gap = job->adjacent_pairs ? 1 : pairs;
    bool second = job->adjacent_pairs ? i % 2 : i >= pairs;
    int pair = job->adjacent_pairs ? i / 2 : i - second * pairs;
    int64_t position = head.position + head.shifts[job->axes[pair]];
    int32_t phase = (int32_t)(job->speeds[pair] * (uint64_t)position >> 32);
    float angle = (float)phase * (6.28318531F * 0x1p-32F);
    float partner = second ? normed(head, i - gap) : -normed(head, i + gap);
    return (normed(head, i) * cosine(angle) + partner * sine(angle)) * job->magnitude;
}

// Slots that a query cannot see are multiplied by zero, so no page may ever hold a NaN or infinity.
DEVICE float bounded(float value) {
    return -larger(-larger(value, -65504), -65504);
}

DEVICE uint16_t half_of(float value) {
    return (uint16_t)pack_halves(bounded(value), 0);
}

// `count` of its dimensions, from `first` on.
DEVICE void write_query(const attend_job *job, int row, int index, int offset, int first, int count,
                        uint16_t *out) {
    raw_head head = head_of(job, row, index, offset);
    KEEP_ROLLED for (int i = lane_index(); i < count; i += WARP_LANES) {
        out[i] = half_of(turned(job, head, first + i));
    }
}

DEVICE uint8_t *head_page(const attend_job *job, kv_run run, int kv_head) {
    int page = job->in_window_pages ? run.window_page : run.page;
    return job->pages + page * job->page_size + kv_head * head_bytes(job->layout);
}

DEVICE void store_item(uint8_t *side, bool int8, int item, int scale_at, float value) {
    if (!int8) {
        ((uint16_t *)side)[item] = half_of(value);
        return;
    }
    float peak = largest_across(__builtin_fabsf(bounded(value)), WARP_LANES);
    side[item] = (uint8_t)rounded(bounded(value) * factor_to(127, peak));
    if (lane_index() == 0)
        *(float *)(side + scale_at) = peak * (1.0F / 127);
}

DEVICE void store_key_and_value(const attend_job *job, int row, int kv_head) {
    step_row place = job->rows[row];
    int size = job->layout.size;
    raw_head key = head_of(job, row, job->heads + kv_head, place.offset);
    const float *value = head_input(job, row, job->heads + job->kv_heads + kv_head);
    uint8_t *keys = head_page(job, job->runs[place.run].run, kv_head);
    uint8_t *values = keys + side_bytes(size, job->layout.int8_keys);
    KEEP_ROLLED for (int i = lane_index(); i < size; i += WARP_LANES) {
        int scale_at = scale_place(size, place.slot, i);
        store_item(keys, job->layout.int8_keys, key_item(place.slot, i), scale_at,
                   turned(job, key, i));
        store_item(values, job->layout.int8_values, value_item(size, place.slot, i), scale_at,
                   i < job->head_size ? value[i] : 0);
    }
}
