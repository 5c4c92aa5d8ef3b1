// Runs the gated delta rule. A task takes one key head of one span, with the value heads that use
// it, from the convolution to the gate: so the whole op is one parallel loop.
#include <math.h>

#include "backend/cpu/state.h"

enum { TILE_ROWS = 64 };

// Decays below exp(-FAINTEST) are zero, before they can make slow subnormal numbers.
static const float FAINTEST = 50;

typedef struct recurrence {
    const cpu_state *cpu;
    const cpu_op *step;
    const recur_op *op;
} recurrence;

// Consecutive rows of a span that leave their state in one page.
typedef struct tile {
    int first_row;
    int row_count;
    const float *before;
    float *after;
} tile;

typedef struct tile_scratch {
    float queries[TILE_ROWS * RECUR_MAX_SIZE];
    float keys[TILE_ROWS * RECUR_MAX_SIZE];
    float values[TILE_ROWS * RECUR_MAX_SIZE];
    float decays[TILE_ROWS];
    float strengths[TILE_ROWS];
} tile_scratch;

scratch_need recur_scratch(void) {
    return (scratch_need){.each_thread = sizeof(tile_scratch)};
}

// A state is the convolution's history, [RECUR_TAPS - 1][channels], and then each head's memory.
static size_t memory_start(const recur_op *recur, int head) {
    return (size_t)(RECUR_TAPS - 1) * recur_channels(recur) +
           (size_t)head * recur->key_size * recur->value_size;
}

// `before` is NULL at the start of a sequence.
static const float *state_before(const tile *rows, size_t start, size_t count) {
    if (rows->before)
        return rows->before + start;
    return memset(rows->after + start, 0, count * sizeof(float));
}

static void convolve(const recurrence *job, const tile *rows, int channel, int width, float length,
                     float *outputs) {
    size_t channels = (size_t)recur_channels(job->op);
    const float *before = NULL;
    for (int i = RECUR_TAPS - 2; i >= 0; i--)
        before = state_before(rows, i * channels + channel, (size_t)width);
    job->cpu->kernels->convolve(&(convolution){
        .inputs = buffer_row(job->cpu, job->op->input, rows->first_row) + channel,
        .input_stride = job->cpu->strides[job->op->input],
        .row_count = rows->row_count,
        .width = width,
        .taps = job->step->taps + channel,
        .before = before,
        .after = rows->after + channel,
        .channels = channels,
        .length = length,
        .outputs = outputs,
    });
}

static void find_rates(const recurrence *job, const tile *rows, int head, tile_scratch *scratch) {
    const recur_op *recur = job->op;
    int column = recur_channels(recur) + recur->value_heads * recur->value_size + head;
    for (int i = 0; i < rows->row_count; i++) {
        const float *strength = buffer_row(job->cpu, recur->input, rows->first_row + i) + column;
        scratch->strengths[i] = *strength;
        scratch->decays[i] = strength[recur->value_heads] + job->step->decay_biases[head];
    }
    for (int i = 0; i < rows->row_count; i++) {
        float pace = scratch->decays[i];
        float exponent = job->step->decay_rates[head] * (MAX(pace, 0) + log1pf(expf(-fabsf(pace))));
        scratch->decays[i] = exponent < -FAINTEST ? 0 : expf(exponent);
        scratch->strengths[i] = 1 / (1 + expf(-scratch->strengths[i]));
    }
}

// They arrive while the delta rule runs.
static void prefetch_gates_and_outputs(const recurrence *job, const tile *rows, int head) {
    const recur_op *recur = job->op;
    int size = recur->value_size;
    for (int row = rows->first_row; row < rows->first_row + rows->row_count; row++) {
        for (int at = head * size; at < (head + 1) * size; at += MAX_LANES) {
            __builtin_prefetch(buffer_row(job->cpu, recur->input, row) + recur_channels(recur) + at,
                               0, 2);
            __builtin_prefetch(buffer_row(job->cpu, recur->output, row) + at, 1, 2);
        }
    }
}

static void write_outputs(const recurrence *job, const tile *rows, int head, const float *answers) {
    const cpu_state *cpu = job->cpu;
    const recur_op *recur = job->op;
    int size = recur->value_size;
    for (int row = rows->first_row; row < rows->first_row + rows->row_count; row++) {
        float *output = buffer_row(cpu, recur->output, row) + head * size;
        const float *gates =
            buffer_row(cpu, recur->input, row) + recur_channels(recur) + head * size;
        float squares = cpu->kernels->sum_squares(answers, size);
        cpu->kernels->combine(
            &(combination){COMBINE_STORE, answers, output, size,
                           .factor = 1 / sqrtf(squares / (float)size + recur->norm.epsilon),
                           .weights = job->step->norm, .input_scale = 1, .output_scale = 1});
        cpu->kernels->combine(&(combination){COMBINE_MULTIPLY, gates, output, size, .factor = 1,
                                             .input_scale = 1, .curve = ACTIVATION_SILU,
                                             .output_scale = 1});
        answers += size;
    }
}

static void advance_tile(const recurrence *job, const tile *rows, int key_head,
                         tile_scratch *scratch) {
    const recur_op *recur = job->op;
    int keys = recur->key_size, values = recur->value_size, side = recur->key_heads * keys;
    convolve(job, rows, key_head * keys, keys, 1 / sqrtf((float)keys), scratch->queries);
    convolve(job, rows, side + key_head * keys, keys, 1, scratch->keys);
    for (int head = key_head; head < recur->value_heads; head += recur->key_heads) {
        convolve(job, rows, 2 * side + head * values, values, 0, scratch->values);
        find_rates(job, rows, head, scratch);
        prefetch_gates_and_outputs(job, rows, head);
        size_t start = memory_start(recur, head);
        job->cpu->kernels->advance(
            &(delta_rows){rows->row_count, keys, values, scratch->queries, scratch->keys,
                          scratch->values, scratch->decays, scratch->strengths,
                          state_before(rows, start, (size_t)keys * values), rows->after + start});
        write_outputs(job, rows, head, scratch->values);
    }
}

static float *state_in(const recurrence *job, int32_t page) {
    return (float *)layer_page(job->cpu, job->step, page);
}

static void advance_span(void *context, int task, int thread) {
    const recurrence *job = context;
    const batch *work = job->cpu->work;
    const batch_span *span = &work->spans[task / job->op->key_heads];
    const int32_t *pages = work->states;
    const float *before = span->position > 0 ? state_in(job, span->state) : NULL;
    for (int row = span->first_row, end = row + span->row_count; row < end;) {
        tile rows = {row, 0, before, state_in(job, pages ? pages[row] : span->state)};
        while (row < MIN(end, rows.first_row + TILE_ROWS) &&
               (!pages || pages[row] == pages[rows.first_row]))
            row++;
        rows.row_count = row - rows.first_row;
        advance_tile(job, &rows, task % job->op->key_heads, thread_scratch(job->cpu, thread));
        before = rows.after;
    }
}

void recur_run(cpu_state *cpu, const cpu_op *step) {
    recurrence job = {cpu, step, &step->source->recur};
    pool_run(cpu->workers, cpu->work->span_count * job.op->key_heads, advance_span, &job);
}
