// Runs a projection: prepares the input rows, then multiplies strip by strip.
#include "backend/cpu/strips.h"

enum {
    TASK_MIN_TOKENS = 48, // fewer would repeat too much unpacking
    // Columns times strips times tokens. Taking a task interrupts the stream from memory.
    TASK_WORK = 8192,
};

typedef struct projection {
    cpu_state *cpu;
    const cpu_op *step;
    const project_op *op;
    int32_t *rows; // an adapter's, or NULL for all
    int token_count;
    prepared_rows inputs[PROJECT_MAX_MATRICES];
    int strip_count; // over all the matrices; a gate's two count once
    int task_tokens;
    int task_strips;
    int run_count; // tasks for the same tokens
} projection;

static size_t row_list_size(const cpu_state *cpu) {
    return ROUND_UP((size_t)cpu->config.max_rows * sizeof(int32_t), 64);
}

scratch_need project_scratch(const cpu_state *cpu, const cpu_op *step) {
    scratch_need need = {row_list_size(cpu), strip_scratch_size(step)};
    for (int m = 0; m < step->matrix_count; m++)
        need.shared += prepared_size(&step->matrices[m], cpu->config.max_rows);
    return need;
}

static const float *input_of(const projection *job, int token) {
    return buffer_row(job->cpu, job->op->input, job->rows ? job->rows[token] : token);
}

static void prepare_rows(void *context, int task, int thread) {
    (void)thread;
    const projection *job = context;
    int end = MIN((task + 1) * PREPARE_ROWS, job->token_count);
    for (int token = task * PREPARE_ROWS; token < end; token++) {
        input_row input = {input_of(job, token), job->step->matrices[0].columns, job->step->norm,
                           job->op->norm.epsilon,
                           input_of(job, MIN(token + 1, job->token_count - 1))};
        prepared_fill(job->cpu, job->inputs, job->step->matrix_count, token, &input);
    }
}

// strip counts over all the matrices.
static void project_strip(const projection *job, int strip, int first, int count,
                          strip_scratch *scratch) {
    const cpu_state *cpu = job->cpu;
    const cpu_op *step = job->step;
    bool gated = job->op->ending == PROJECT_GATE, add = job->op->ending == PROJECT_ADD;

    int m = gated, output_column = job->op->output_column;
    for (; strip >= step->matrices[m].strip_count; m++) {
        strip -= step->matrices[m].strip_count;
        output_column += step->matrices[m].rows;
    }
    if (gated)
        strip_multiply(cpu, &step->matrices[0], strip, &job->inputs[0], first, count, scratch, 1);
    strip_multiply(cpu, &step->matrices[m], strip, &job->inputs[m], first, count, scratch, 0);

    int row = strip * cpu->kernels->strip_rows;
    cpu->kernels->finish(&(strip_ending){
        .results = scratch->results[0],
        .bias = step->biases[m] ? step->biases[m] + row : NULL,
        .gates = gated ? scratch->results[1] : NULL,
        .gate_bias = gated && step->biases[0] ? step->biases[0] + row : NULL,
        .add = add,
        .row_count = MIN(step->matrices[m].rows - row, cpu->kernels->strip_rows),
        .token_count = count,
        .output = buffer_row(cpu, job->op->output, job->rows ? 0 : first) + output_column + row,
        .output_stride = cpu->strides[job->op->output],
        .curve = add ? ACTIVATION_NONE : job->op->curve,
        .targets = job->rows ? job->rows + first : NULL,
    });
}

static void project_strips(void *context, int task, int thread) {
    const projection *job = context;
    int first_token = task / job->run_count * job->task_tokens;
    int token_count = MIN(job->token_count - first_token, job->task_tokens);
    int first = task % job->run_count * job->task_strips;
    for (int strip = first; strip < MIN(first + job->task_strips, job->strip_count); strip++)
        project_strip(job, strip, first_token, token_count, thread_scratch(job->cpu, thread));
}

static void list_adapter_rows(projection *job) {
    const cpu_state *cpu = job->cpu;
    job->rows = (int32_t *)cpu->shared_scratch;
    job->token_count = 0;
    for (int row = 0; row < cpu->row_count; row++)
        if (cpu->places[row].span->adapter == job->op->adapter)
            job->rows[job->token_count++] = row;
}

static void prepare_inputs(projection *job) {
    cpu_state *cpu = job->cpu;
    uint8_t *memory = cpu->shared_scratch + row_list_size(cpu);
    for (int m = 0; m < job->step->matrix_count; m++) {
        const matrix *weights = &job->step->matrices[m];
        job->inputs[m] =
            (prepared_rows){form_for(cpu, weights, job->token_count), .stride = job->token_count};
        prepared_place(job->inputs, m, weights, &memory);
    }
    pool_run(cpu->workers, DIV_UP(job->token_count, PREPARE_ROWS), prepare_rows, job);
}

static void cut_tasks(projection *job) {
    const cpu_op *step = job->step;
    int wanted = TASKS_PER_THREAD * job->cpu->config.threads;
    bool gated = job->op->ending == PROJECT_GATE;
    for (int m = gated; m < step->matrix_count; m++)
        job->strip_count += step->matrices[m].strip_count;
    // Tokens are shared out only as far as there are too few strips to keep the threads busy.
    int shares = DIV_UP(wanted, MAX(job->strip_count, 1));
    shares = MIN(shares, job->token_count / TASK_MIN_TOKENS);
    shares = MAX(shares, DIV_UP(job->token_count, TASK_MAX_TOKENS));
    job->task_tokens = ROUND_UP(DIV_UP(job->token_count, shares), 4);
    int strips = TASK_WORK / step->matrices[0].columns / job->token_count >> gated;
    job->task_strips = MAX(MIN(strips, job->strip_count / (2 * wanted)), 1);
    job->run_count = DIV_UP(job->strip_count, job->task_strips);
}

void project_run(cpu_state *cpu, const cpu_op *step) {
    projection job = {cpu, step, &step->source->project, .token_count = cpu->row_count};
    if (job.op->adapter)
        list_adapter_rows(&job);
    if (job.token_count == 0)
        return;
    prepare_inputs(&job);
    cut_tasks(&job);
    pool_run(cpu->workers, job.run_count * DIV_UP(job.token_count, job.task_tokens), project_strips,
             &job);
}
