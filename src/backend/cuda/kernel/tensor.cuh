// A strip of weights times many tokens, on the tensor cores. Weights go from memory through
// registers into operands; the tokens' halves, which many warps read, come from the L1 cache.
#pragma once

#include "backend/cuda/kernel/parts.cuh"

enum { TILE_TOKENS = 8, GROUP_TILES = NARROW_TOKENS / TILE_TOKENS };

typedef float group_sums[NARROW_TOKENS][GPU_STRIP_ROWS];

// One warp's part of the work.
typedef struct warp_task {
    layout_id id;
    int tiles; // of tokens
    int warps; // that share the strip
    int strip;
} warp_task;

// sums[tile][i] is what multiply_chunk gives for the lane's rows 2i and 2i + 1.
DEVICE void multiply_strip(warp_task task, token_group group, const input_rows *input,
                           const project_part *part, four_floats sums[][2]) {
    const strips *weights = &part->weights;
    int strip = stacked_strip(part, group.expert, task.strip);
    int chunks = chunk_count(input), quarter = lane_index() % 4;
    int first_row = lane_index() / 4 * 4, chunk = warp_index() % task.warps;
    const uint16_t *halves = input->halves + group.first * CHUNK_COLUMNS + lane_index() * 8;
    four_words next[4];
    unpack_halves(place_of(task.id, weights, strip, first_row, MIN(chunk, chunks - 1)), quarter,
                  next);
    KEEP_ROLLED for (; chunk < chunks; chunk += task.warps) {
        // The next weights are on their way while these are multiplied.
        four_words rows[4] = {next[0], next[1], next[2], next[3]};
        int later = MIN(chunk + task.warps, chunks - 1);
        unpack_halves(place_of(task.id, weights, strip, first_row, later), quarter, next);
        const uint16_t *tokens = halves + (size_t)chunk * input->capacity * CHUNK_COLUMNS;
        UNROLL for (int tile = 0; tile < task.tiles; tile++) {
            four_words column = load_words(tokens + tile * TILE_TOKENS * CHUNK_COLUMNS);
            sums[tile][0] = multiply_chunk(sums[tile][0], rows[0], rows[1], column);
            sums[tile][1] = multiply_chunk(sums[tile][1], rows[2], rows[3], column);
        }
    }
}

DEVICE void share_group(four_floats sums[][2], group_sums out) {
    UNROLL for (int tile = 0; tile < GROUP_TILES; tile++) {
        UNROLL for (int i = 0; i < 2; i++) {
            int token = tile * TILE_TOKENS + lane_index() % 4 * 2 + i;
            *(four_floats *)&out[token][lane_index() / 4 * 4] = (four_floats){
                sums[tile][0][i], sums[tile][0][2 + i], sums[tile][1][i], sums[tile][1][2 + i]};
        }
    }
}

DEVICE void sync_sharers(warp_task task) {
    if (task.warps > 1)
        sync_block();
    else
        sync_warp();
}

// Through shared memory, so that the warps' shares are added and a lane becomes a row.
DEVICE void finish_group(warp_task task, const project_job *job, const project_part *part,
                         int skipped, four_floats sums[][2], group_sums shared[]) {
    share_group(sums, shared[warp_index()]);
    sync_sharers(task);
    token_group group = block_group(job, task.tiles * TILE_TOKENS); // again, to spare registers
    int rank = warp_index() % task.warps;
    int count = MIN(group.count - skipped, NARROW_TOKENS);
    KEEP_ROLLED for (int t = rank; t < count; t += task.warps) {
        float sum = 0;
        UNROLL for (int w = 0; w < task.warps; w++) {
            sum += shared[warp_index() - rank + w][t][lane_index()];
        }
        int token = group.first + skipped + t;
        if (is_written(job, token))
            finish(job, part, group.expert, token, task.strip * GPU_STRIP_ROWS + lane_index(),
                   sum * job->input.scales[token]);
    }
    sync_sharers(task);
}

// A block has one strip or, if wide, one for each warp.
DEVICE void multiply_many(layout_id id, bool wide, const project_job *job, group_sums shared[]) {
    int tokens = wide ? WIDE_TOKENS : NARROW_TOKENS;
    warp_task task = {id, tokens / TILE_TOKENS, wide ? 1 : NARROW_WARPS};
    int grid_strip = wide ? block_strip(job) * WIDE_WARPS + warp_index() : block_strip(job);
    KEEP_ROLLED for (int p = 0; p < job->part_count; p++) {
        const project_part *part = &job->parts[p];
        task.strip = grid_strip - part->first_strip;
        token_group group = block_group(job, tokens);
        if (!part_has(part, task.strip) || group.count <= 0)
            continue;
        four_floats sums[WIDE_TOKENS / TILE_TOKENS][2];
        UNROLL for (int tile = 0; tile < task.tiles; tile++) {
            sums[tile][0] = sums[tile][1] = (four_floats){0};
        }
        multiply_strip(task, group, &job->input, part, sums);
        UNROLL for (int tile = 0; tile < task.tiles; tile += GROUP_TILES) {
            finish_group(task, job, part, tile * TILE_TOKENS, sums + tile, shared);
        }
    }
}
