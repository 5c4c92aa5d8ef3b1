// The kernels that work on rows of activations.
#include "backend/cuda/kernel/curves.cuh"
#include "backend/cuda/kernel/inputs.cuh"

// ---- Inputs for the tensor cores ----

// Each row is scaled to this peak, so that no activation overflows a half and few underflow.
#define HALF_PEAK 0x1p14F

DEVICE int slot_of(const input_rows *input, int row, int copy) {
    return input->slots ? input->slots[row * input->copies + copy] : row;
}

// A block for each row.
KERNEL(prepare, input_rows, ROW_THREADS) {
    SHARED float peaks[ROW_THREADS / WARP_LANES];
    int row = (int)block_x(), first = LOAD_FLOATS * (int)thread_index();
    if (row >= *job.row_count)
        return;
    int end = chunk_count(&job) * CHUNK_COLUMNS, step = LOAD_FLOATS * (int)thread_count();
    four_floats squares = {0};
    float peak = 0;
    for (int at = first; at < end; at += step)
        peak = larger(peak, peak_of(load_inputs(&job, row, at, &squares)));
    peak = largest_across(peak, WARP_LANES);
    if (lane_index() == 0)
        peaks[warp_index()] = peak;
    float factor = input_factor(&job, sum_across_block(sum_of(squares)));
    KEEP_ROLLED for (unsigned warp = 0; warp < thread_count() / WARP_LANES; warp++) {
        peak = larger(peak, peaks[warp]);
    }
    if ((int)thread_index() < job.copies)
        job.scales[slot_of(&job, row, (int)thread_index())] = peak * (1 / HALF_PEAK) * factor;
    KEEP_ROLLED for (int at = first; at < end; at += step) {
        four_floats x = load_inputs(&job, row, at, &squares) * factor_to(HALF_PEAK, peak);
        KEEP_ROLLED for (int copy = 0; copy < job.copies; copy++) {
            size_t line = (size_t)(at / CHUNK_COLUMNS) * job.capacity + slot_of(&job, row, copy);
            *(uint64_t *)(job.halves + line * CHUNK_COLUMNS + at % CHUNK_COLUMNS) =
                pack_halves(x[0], x[1]) | (uint64_t)pack_halves(x[2], x[3]) << 32;
        }
    }
}

// ---- Ops of their own ----

// A thread for each column. Within a buffer rows only move towards the front, so one block that
// goes in order loses none.
KERNEL(keep_outputs, keep_job, ROW_THREADS) {
    int column = (int)(block_x() * ROW_THREADS + thread_index());
    int later = column / job.from_width, within = column % job.from_width;
    int count = column < job.to_width ? *job.output_count : 0;
    for (int row = (int)block_y(); row < count; row += job.turns)
        row_at(job.to, row)[column] = row_at(job.from, job.output_rows[row] + later)[within];
}

// A warp for each row.
KERNEL(layer_norm, layer_norm_job, ROW_THREADS) {
    int row = (int)block_x() * (ROW_THREADS / WARP_LANES) + warp_index();
    if (row >= *job.row_count)
        return;
    const float *values = row_at(job.input, row);
    float sum = 0, squares = 0;
    for (int i = lane_index(); i < job.width; i += WARP_LANES)
        sum += values[i];
    float mean = divide(sum_across(sum, WARP_LANES), (float)job.width);
    for (int i = lane_index(); i < job.width; i += WARP_LANES)
        squares += (values[i] - mean) * (values[i] - mean);
    float factor = norm_factor(sum_across(squares, WARP_LANES), job.width, job.norm.epsilon);
    for (int i = lane_index(); i < job.width; i += WARP_LANES)
        row_at(job.output, row)[i] =
            (values[i] - mean) * factor * job.norm.weights[i] + job.bias[i];
}

// The grid is rows by runs.
KERNEL(combine, combine_job, ROW_THREADS) {
    int row = (int)block_x(), start = (int)block_y() * job.run_width;
    if ((job.row_count && row >= *job.row_count) ||
        (job.tokens && job.tokens[row] >= TOKEN_JUST_PICKED))
        return;
    int count = MIN(job.width - start, job.run_width), step = !job.spreads;
    const float *values = row_at(job.input, row) + start * step;
    float *out = row_at(job.output, row) + start, factor = job.input_scale;
    if (job.norms) {
        float squares = 0;
        for (int i = (int)thread_index(); i < count; i += (int)thread_count())
            squares += values[i * step] * values[i * step];
        factor *= norm_factor(sum_across_block(squares), count, job.norm.epsilon);
    }
    KEEP_ROLLED for (int i = (int)thread_index(); i < count; i += (int)thread_count()) {
        float x = values[i * step] * factor * (job.norm.weights ? job.norm.weights[i] : 1);
        out[i] = merged(job.merge, out + i, activate(job.curve, x)) * job.output_scale;
    }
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
