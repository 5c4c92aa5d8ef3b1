// A strip of weights times one token, at the speed of memory. Eight lanes share a chunk, and a
// block's warps share the strip's columns. Each lane norms and rounds four inputs as it goes, which
// spares a launch.
#pragma once

#include "backend/cuda/kernel/parts.cuh"

enum { CHUNK_LANES = WARP_LANES / DOT_WARP_CHUNKS };

// Shuffles bring each lane the other inputs of its chunk.
DEVICE int chunk_lane(int quad) {
    return lane_index() / CHUNK_LANES * CHUNK_LANES + quad;
}

DEVICE four_floats dot_floats(chunk_place place, four_floats inputs) {
    four_floats sums = {0};
    UNROLL_BY_2 for (int quarter = 0; quarter < 4; quarter++) {
        four_floats values[8];
        unpack_values(place, quarter, values);
        UNROLL for (int i = 0; i < 8; i++) {
            sums += values[i] *
                    float_of(shuffle(bits_of(inputs[i % 4]), chunk_lane(2 * quarter + i / 4)));
        }
    }
    return sums;
}

DEVICE uint32_t round_quad(four_floats values) {
    return permute(permute(rounded(values[0]), rounded(values[1]), 0x40),
                   permute(rounded(values[2]), rounded(values[3]), 0x40), 0x5410);
}

DEVICE four_floats dot_quantised(chunk_place place, four_floats inputs) {
    layout shape = layout_of(place.id);
    four_words weights[CHUNK_QUADS];
    UNROLL for (int q = 0; q < CHUNK_QUADS; q++) weights[q] = unpack_quad(place, q);
    float peak = largest_across(peak_of(inputs), CHUNK_LANES);
    uint32_t own_codes = round_quad(inputs * factor_to(127, peak));

    four_floats sums = {0};
    int quads = shape.group / 4;
    UNROLL for (int group = 0; group < CHUNK_COLUMNS / shape.group; group++) {
        int dots[4] = {0}, code_sum = 0;
        UNROLL for (int q = group * quads; q < (group + 1) * quads; q++) {
            uint32_t codes = shuffle(own_codes, chunk_lane(q));
            code_sum = dot_bytes(code_sum, 0x01010101, codes);
            UNROLL for (int r = 0; r < 4; r++) dots[r] = dot_bytes(dots[r], weights[q][r], codes);
        }
        four_floats scale = unpack_factor(place, group, false);
        UNROLL for (int r = 0; r < 4; r++) {
            sums[r] += (float)(dots[r] - place.weights->zero * code_sum) * scale[r];
        }
        if (shape.has_min)
            sums -= (float)code_sum * unpack_factor(place, group, true);
    }
    return sums * (peak * (1.0F / 127));
}

// Leaves the warp's share of each row's sum in `share`, and then that of the inputs' squares.
DEVICE void dot_strip(layout_id id, const input_rows *input, const strips *weights, int row,
                      int strip, float share[GPU_STRIP_ROWS + 1]) {
    int chunks = chunk_count(input), own = 4 * (lane_index() % CHUNK_LANES);
    four_floats sums = {0}, squares = {0};
    KEEP_ROLLED for (int first = warp_index() * DOT_WARP_CHUNKS; first < chunks;
                     first += (int)thread_count() / CHUNK_LANES) {
        int chunk = first + lane_index() / CHUNK_LANES;
        four_floats inputs = load_inputs(input, row, chunk * CHUNK_COLUMNS + own, &squares);
        chunk_place place = place_of(id, weights, strip, own, MIN(chunk, chunks - 1));
        sums += is_quantised(id) ? dot_quantised(place, inputs) : dot_floats(place, inputs);
    }
    UNROLL for (int r = 0; r < 4; r++) {
        float sum = sums[r] + shuffle_xor(sums[r], CHUNK_LANES);
        sum += shuffle_xor(sum, 2 * CHUNK_LANES);
        if (lane_index() < CHUNK_LANES)
            share[own + r] = sum;
    }
    float square_sum = sum_across(sum_of(squares), WARP_LANES);
    if (lane_index() == 0)
        share[GPU_STRIP_ROWS] = square_sum;
}

DEVICE void multiply_one(layout_id id, const project_job *job) {
    SHARED float shares[JOB_MAX_PARTS][DOT_MAX_WARPS][GPU_STRIP_ROWS + 1];
    const input_rows *input = &job->input;
    token_group own = block_group(job, 1);
    if (own.count == 0 || !is_written(job, own.first))
        return;
    int row = own.first / input->copies;
    KEEP_ROLLED for (int p = 0; p < job->part_count; p++) {
        const project_part *part = &job->parts[p];
        int strip = block_strip(job) - part->first_strip;
        if (!part_has(part, strip))
            continue;
        dot_strip(id, input, &part->weights, row, stacked_strip(part, own.expert, strip),
                  shares[p][warp_index()]);
        sync_block();
        if (warp_index() > 0)
            continue;
        float sum = 0, squares = 0;
        for (int warp = 0; warp < (int)thread_count() / WARP_LANES; warp++) {
            sum += shares[p][warp][lane_index()];
            squares += shares[p][warp][GPU_STRIP_ROWS];
        }
        finish(job, part, own.expert, own.first, strip * GPU_STRIP_ROWS + lane_index(),
               sum * input_factor(input, squares));
    }
}
