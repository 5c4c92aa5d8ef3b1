// The kernels that work on rows of activations.
#include "backend/cuda/kernel/warp.cuh"

// ---- Inputs for the tensor cores ----

// Each row is scaled to this peak, so that no activation overflows a half and few underflow.
#define HALF_PEAK 0x1p14F

DEVICE four_floats weighted(const input_rows *input, int column, four_floats values) {
    return input->norm ? values * load_floats(input->norm + column) : values;
}

// A block for each row.
KERNEL(prepare, input_rows, ROW_THREADS) {
    SHARED float peaks[ROW_THREADS / WARP_LANES], squares[ROW_THREADS / WARP_LANES];
    int row = (int)block_x();
    if (row >= *job.row_count)
        return;
    const float *values = job.values + (size_t)row * job.columns;
    float peak = 0, square_sum = 0;
    for (int at = 4 * (int)thread_index(); at < job.columns; at += 4 * ROW_THREADS) {
        four_floats x = load_floats(values + at);
        square_sum += sum_of(x * x);
        peak = larger(peak, peak_of(weighted(&job, at, x)));
    }
    peak = largest_across(peak, WARP_LANES);
    square_sum = sum_across(square_sum, WARP_LANES);
    if (lane_index() == 0) {
        peaks[warp_index()] = peak;
        squares[warp_index()] = square_sum;
    }
    sync_block();
    square_sum = 0;
    UNROLL for (int warp = 0; warp < ROW_THREADS / WARP_LANES; warp++) {
        peak = larger(peak, peaks[warp]);
        square_sum += squares[warp];
    }
    if (thread_index() == 0)
        job.scales[row] = peak * (1 / HALF_PEAK) *
                          (job.norm ? norm_factor(square_sum, job.columns, job.epsilon) : 1);
    for (int at = 4 * (int)thread_index(); at < job.columns; at += 4 * ROW_THREADS) {
        four_floats x = weighted(&job, at, load_floats(values + at)) * factor_to(HALF_PEAK, peak);
        size_t line = (size_t)(at / CHUNK_COLUMNS) * job.capacity + row;
        *(uint64_t *)(job.halves + line * CHUNK_COLUMNS + at % CHUNK_COLUMNS) =
            pack_halves(x[0], x[1]) | (uint64_t)pack_halves(x[2], x[3]) << 32;
    }
}

// A thread for each column. Rows only move towards the front, so going in order loses none.
KERNEL(keep_outputs, keep_job, ROW_THREADS) {
    size_t column = block_x() * ROW_THREADS + thread_index(), width = job.to_width;
    for (int row = 0; column < width && row < *job.output_count; row++)
        job.to[row * width + column] =
            job.from[(size_t)job.output_rows[row] * job.from_width + column];
}

// A warp for each row.
KERNEL(layer_norm, layer_norm_job, ROW_THREADS) {
    size_t row = block_x() * (ROW_THREADS / WARP_LANES) + warp_index();
    if ((int)row >= *job.row_count)
        return;
    const float *values = job.input + row * job.width;
    float sum = 0, squares = 0;
    for (int i = lane_index(); i < job.width; i += WARP_LANES)
        sum += values[i];
    float mean = divide(sum_across(sum, WARP_LANES), (float)job.width);
    for (int i = lane_index(); i < job.width; i += WARP_LANES)
        squares += (values[i] - mean) * (values[i] - mean);
    float factor = norm_factor(sum_across(squares, WARP_LANES), job.width, job.epsilon);
    for (int i = lane_index(); i < job.width; i += WARP_LANES)
        job.output[row * job.width + i] =
            (values[i] - mean) * factor * job.weights[i] + job.bias[i];
}

// For measuring memory's speed. The words are zero, so nothing is written.
KERNEL(read_memory, read_job, ROW_THREADS) {
    size_t first = (size_t)block_x() * READ_BLOCK_WORDS + 4 * thread_index();
    four_words seen = {0};
    UNROLL for (int at = 0; at < READ_BLOCK_WORDS; at += 4 * ROW_THREADS) {
        seen |= load_once(job.words + first + at);
    }
    if (seen[0] | seen[1] | seen[2] | seen[3])
        job.words[first] = 1;
}
