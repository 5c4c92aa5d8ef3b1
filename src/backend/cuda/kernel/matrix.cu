// The kernels that read weights. Each layout is a module of its own, ONLY_LAYOUT, so that the
// driver compiles just those that a model has.
#include "backend/cuda/kernel/dot.cuh"
#include "backend/cuda/kernel/tensor.cuh"

// A block for each row.
DEVICE void embed(layout_id id, const embed_job *job) {
    int row = (int)block_x();
    if (row >= *job->row_count)
        return;
    int token = job->tokens[row];
    if (token == TOKEN_JUST_PICKED)
        token = MAX(job->picked[row], 0);
    if (token < 0)
        return;
    KEEP_ROLLED for (int at = 8 * (int)thread_index(); at < job->columns; at += 8 * ROW_THREADS) {
        four_floats values[8];
        unpack_values(place_of(id, &job->table, token / GPU_STRIP_ROWS,
                               token % GPU_STRIP_ROWS / 4 * 4, at / CHUNK_COLUMNS),
                      at / 8 % 4, values);
        UNROLL for (int r = 0; r < 4; r++) {
            UNROLL for (int i = 0; i < 8; i++) {
                if (r == token % 4 && at + i / LOAD_FLOATS * LOAD_FLOATS < job->columns)
                    row_at(job->output, row)[at + i] = values[i][r] * job->scale;
            }
        }
    }
}

#define MATRIX_KERNELS(name, ...)                                                                  \
    KERNEL(embed_##name, embed_job, ROW_THREADS) {                                                 \
        embed(LAYOUT_##name, &job);                                                                \
    }                                                                                              \
    KERNEL(dot_##name, project_job, DOT_MAX_WARPS *WARP_LANES) {                                   \
        multiply_one(LAYOUT_##name, &job);                                                         \
    }                                                                                              \
    KERNEL(narrow_##name, project_job, NARROW_WARPS *WARP_LANES) {                                 \
        SHARED group_sums shared[NARROW_WARPS];                                                    \
        multiply_many(LAYOUT_##name, false, &job, shared);                                         \
    }                                                                                              \
    KERNEL(wide_##name, project_job, WIDE_WARPS *WARP_LANES) {                                     \
        SHARED group_sums shared[WIDE_WARPS];                                                      \
        multiply_many(LAYOUT_##name, true, &job, shared);                                          \
    }

#if defined(ONLY_LAYOUT)
#define KERNELS_OF(name) MATRIX_KERNELS(name, )
KERNELS_OF(ONLY_LAYOUT)
#else
GPU_LAYOUTS(MATRIX_KERNELS)
#endif
