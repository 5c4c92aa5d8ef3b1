// Runs a projection: prepares the input rows, then multiplies strip by strip.
#include "backend/cpu/state.h"

enum {
    TASK_MAX_TOKENS = 256, // keeps a task's results, and much of its input, in the L2 cache
    TASK_MIN_TOKENS = 48,  // fewer would repeat too much unpacking
    TASKS_PER_THREAD = 4,
    PREPARE_ROWS = 4,
    PREFETCH_LEAD = 4096,
};

typedef struct projection {
    cpu_state *cpu;
    const cpu_op *step;
    const project_op *op;
    input_form forms[PROJECT_MAX_MATRICES];
    uint8_t *inputs[PROJECT_MAX_MATRICES]; // [block][row]; matrices with one form share theirs
    bool prepares[PROJECT_MAX_MATRICES];
    int strip_count; // over all the matrices; a gate's two count once
    int task_tokens;
} projection;

typedef struct task_scratch {
    float results[2][TASK_MAX_TOKENS * MAX_STRIP_ROWS];
    uint8_t strip[]; // for a matrix that is not packed, followed by the packer's scratch
} task_scratch;

static size_t input_block_size(const matrix *weights) {
    return weights->form.group ? sizeof(input_block) : sizeof(float_block);
}

static size_t inputs_size(const matrix *weights, int rows) {
    size_t blocks = (size_t)DIV_UP(weights->columns, BLOCK_COLUMNS) * (size_t)rows;
    return ROUND_UP(blocks * input_block_size(weights), 64);
}

scratch_need project_scratch(const cpu_state *cpu, const cpu_op *step) {
    scratch_need need = {0};
    for (int m = 0; m < step->source->project.matrix_count; m++) {
        const matrix *weights = &step->matrices[m];
        need.shared += inputs_size(weights, cpu->config.max_rows);
        need.each_thread = MAX(need.each_thread, sizeof(task_scratch) + weights->strip_size +
                                                     matrix_pack_scratch_size(weights));
    }
    return need;
}

static void prepare_rows(void *context, int task, int thread) {
    (void)thread;
    const projection *job = context;
    const cpu_state *cpu = job->cpu;
    int end = MIN((task + 1) * PREPARE_ROWS, cpu->row_count);
    for (int row = task * PREPARE_ROWS; row < end; row++) {
        input_row input = {buffer_row(cpu, job->op->input, row), job->step->matrices[0].columns,
                           job->step->norm, job->op->norm.epsilon,
                           buffer_row(cpu, job->op->input, MIN(row + 1, cpu->row_count - 1))};
        for (int m = 0; m < job->op->matrix_count; m++)
            if (job->prepares[m])
                cpu->kernels->prepare(&input, &job->forms[m],
                                      job->inputs[m] +
                                          (size_t)row * input_block_size(&job->step->matrices[m]),
                                      (size_t)cpu->row_count);
    }
}

static void multiply(const projection *job, int m, int strip, int first_token, int token_count,
                     task_scratch *scratch, int into) {
    const matrix *weights = &job->step->matrices[m];
    if (!weights->packed)
        matrix_pack_strip(weights, strip, scratch->strip + weights->strip_size, scratch->strip);
    job->cpu->kernels->multiply[weights->id](&(strip_product){
        .weights = weights->packed ? weights->packed + strip * weights->strip_size : scratch->strip,
        .levels = weights->levels,
        .form = &job->forms[m],
        .columns = weights->columns,
        .token_count = token_count,
        .inputs = job->inputs[m] + (size_t)first_token * input_block_size(weights),
        .input_stride = (size_t)job->cpu->row_count,
        .results = scratch->results[into],
        .prefetch_lead = job->cpu->streams_unaided && token_count <= 2 ? 0 : PREFETCH_LEAD,
    });
}

static void project_strip(void *context, int task, int thread) {
    const projection *job = context;
    const cpu_state *cpu = job->cpu;
    const cpu_op *step = job->step;
    task_scratch *scratch = thread_scratch(cpu, thread);
    int first_token = task / job->strip_count * job->task_tokens;
    int token_count = MIN(cpu->row_count - first_token, job->task_tokens);
    bool gated = job->op->ending == PROJECT_GATE;

    int m = gated, strip = task % job->strip_count, output_column = 0;
    for (; strip >= step->matrices[m].strip_count; m++) {
        strip -= step->matrices[m].strip_count;
        output_column += step->matrices[m].rows;
    }
    if (gated)
        multiply(job, 0, strip, first_token, token_count, scratch, 1);
    multiply(job, m, strip, first_token, token_count, scratch, 0);

    int row = strip * cpu->kernels->strip_rows;
    cpu->kernels->finish(&(strip_ending){
        .results = scratch->results[0],
        .bias = step->biases[m] ? step->biases[m] + row : NULL,
        .gates = gated ? scratch->results[1] : NULL,
        .gate_bias = gated && step->biases[0] ? step->biases[0] + row : NULL,
        .add = job->op->ending == PROJECT_ADD,
        .row_count = MIN(step->matrices[m].rows - row, cpu->kernels->strip_rows),
        .token_count = token_count,
        .output = buffer_row(cpu, job->op->output, first_token) + output_column + row,
        .output_stride = cpu->strides[job->op->output],
        .curve = gated ? ACTIVATION_NONE : job->op->curve,
    });
}

static bool same_form(const input_form *a, const input_form *b) {
    return a->bf16 == b->bf16 && a->int16 == b->int16 && a->group == b->group &&
           a->span == b->span && a->limit == b->limit && a->zero == b->zero &&
           a->paired == b->paired && a->unit == b->unit;
}

static void assign_inputs(projection *job) {
    const cpu_state *cpu = job->cpu;
    uint8_t *free_scratch = cpu->shared_scratch;
    for (int m = 0; m < job->op->matrix_count; m++) {
        const matrix *weights = &job->step->matrices[m];
        job->forms[m] = weights->form;
        job->forms[m].paired =
            cpu->kernels->pairs && can_pair(weights->shape) && cpu->row_count >= EXPAND_MIN_TOKENS;
        int same = 0;
        while (same < m && !same_form(&job->forms[same], &job->forms[m]))
            same++;
        job->prepares[m] = same == m;
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): job is initialised whole
        job->inputs[m] = same == m ? free_scratch : job->inputs[same];
        if (same == m)
            free_scratch += inputs_size(weights, cpu->row_count);
    }
}

void project_run(cpu_state *cpu, const cpu_op *step) {
    projection job = {.cpu = cpu, .step = step, .op = &step->source->project};
    assign_inputs(&job);
    pool_run(cpu->workers, DIV_UP(cpu->row_count, PREPARE_ROWS), prepare_rows, &job);

    for (int m = job.op->ending == PROJECT_GATE; m < job.op->matrix_count; m++)
        job.strip_count += step->matrices[m].strip_count;
    // Tokens are shared out only as far as there are too few strips to keep the threads busy.
    int shares = DIV_UP(TASKS_PER_THREAD * cpu->config.threads, MAX(job.strip_count, 1));
    shares = MIN(shares, cpu->row_count / TASK_MIN_TOKENS);
    shares = MAX(shares, DIV_UP(cpu->row_count, TASK_MAX_TOKENS));
    job.task_tokens = ROUND_UP(DIV_UP(cpu->row_count, shares), 4);
    pool_run(cpu->workers, job.strip_count * DIV_UP(cpu->row_count, job.task_tokens), project_strip,
             &job);
}
