// Runs a mixture of experts. Rows are grouped by the experts that they choose, so that an expert's
// weights are read once for its group, and not at all if it has none.
//
// A task of the down projections owns some columns of the output, and goes through the groups in
// order. So a row's experts are always added in the order of their numbers.
#include "backend/cpu/routing.h"
#include "backend/cpu/strips.h"

enum {
    GROUP_MAX_TOKENS = 128,
    // The gates' and the ups' inputs, as small groups take them and then as large ones do.
    INPUT_FORMS = 4,
    HIDDEN_PREPARE_VALUES = 8192, // of a task
    RUN_MAX_ROWS = 256,           // of a down projection, whose output should stay in the L2 cache
};

typedef struct mixture {
    const cpu_state *cpu;
    const cpu_op *step;
    const experts_op *op;
    routing routes;
    prepared_rows inputs[INPUT_FORMS];
    int hidden_width;
    float *hidden;          // a row for each choice, in sorted order
    uint8_t *hidden_blocks; // the same prepared, group after group
    size_t strip_scratch_size;
    int run_strips; // that a task of the running loop multiplies
    int run_count;  // of one expert's matrix
} mixture;

static size_t hidden_stride(const matrix *downs) {
    return (size_t)downs->columns + MAX_LANES; // spreads a column over the cache's sets
}

static size_t hidden_size(const matrix *downs, int choices) {
    return (size_t)choices * hidden_stride(downs) * sizeof(float);
}

scratch_need experts_scratch(const cpu_state *cpu, const cpu_op *step) {
    const experts_op *experts = &step->source->experts;
    const matrix *downs = &step->matrices[DOWNS];
    int rows = cpu->config.max_rows, choices = rows * experts->chosen;
    scratch_need need = {routing_size(experts, rows) + hidden_size(downs, choices) +
                             prepared_size(downs, choices),
                         strip_scratch_size(step)};
    for (int m = GATES; m <= UPS; m++) {
        need.shared += 2 * prepared_size(&step->matrices[m], rows);
        need.each_thread += prepared_size(&step->matrices[m], MIN(rows, GROUP_MAX_TOKENS));
    }
    return need;
}

static void lay_out(mixture *job) {
    const cpu_state *cpu = job->cpu;
    const matrix *downs = &job->step->matrices[DOWNS];
    uint8_t *memory = cpu->shared_scratch;
    job->routes = routing_in(memory, job->op, cpu->row_count);
    memory += routing_size(job->op, cpu->row_count);
    for (int i = 0; i < INPUT_FORMS; i++) {
        const matrix *weights = &job->step->matrices[i % 2];
        job->inputs[i] = (prepared_rows){form_for(cpu, weights, i < 2 ? 1 : cpu->row_count),
                                         .stride = cpu->row_count};
        prepared_place(job->inputs, i, weights, &memory);
    }
    job->hidden = (float *)memory;
    job->hidden_blocks = memory + hidden_size(downs, cpu->row_count * job->op->chosen);
}

static void take_rows(void *context, int task, int thread) {
    (void)thread;
    const mixture *job = context;
    const cpu_state *cpu = job->cpu;
    for (int row = task * PREPARE_ROWS; row < MIN((task + 1) * PREPARE_ROWS, cpu->row_count);
         row++) {
        input_row input = {buffer_row(cpu, job->op->input, row), job->step->matrices[GATES].columns,
                           job->step->norm, job->op->norm.epsilon,
                           buffer_row(cpu, job->op->input, MIN(row + 1, cpu->row_count - 1))};
        prepared_fill(cpu, job->inputs, INPUT_FORMS, row, &input);
        routing_choose(&job->routes, job->op, job->step->expert_scales, row,
                       buffer_row(cpu, job->op->scores, row));
    }
}

// Of each expert.
static int strips_of(const mixture *job, int m) {
    return job->step->matrices[m].strip_count / job->op->count;
}

// strip counts over the whole stack.
static const float *bias_of(const mixture *job, int m, int strip) {
    const float *biases = job->step->biases[m];
    return biases ? biases + (size_t)strip * job->cpu->kernels->strip_rows : NULL;
}

// ---- Gates and ups ----

// Copies the group's prepared rows next to each other.
static void gather(const mixture *job, const expert_group *group, uint8_t *memory,
                   prepared_rows gathered[2]) {
    for (int m = GATES; m <= UPS; m++) {
        const matrix *weights = &job->step->matrices[m];
        const prepared_rows *all = &job->inputs[group->count < EXPAND_MIN_TOKENS ? m : 2 + m];
        gathered[m] = (prepared_rows){all->form, .stride = group->count};
        prepared_place(gathered, m, weights, &memory);
        for (int b = 0; !gathered[m].shared && b * BLOCK_COLUMNS < weights->columns; b++)
            for (int i = 0; i < group->count; i++)
                memcpy(prepared_block(&gathered[m], b, i),
                       prepared_block(all, b, job->routes.rows[group->first + i]),
                       prepared_block_size(&all->form));
    }
}

static float *hidden_row(const mixture *job, int index) {
    return job->hidden + (size_t)index * hidden_stride(&job->step->matrices[DOWNS]);
}

static void gate_run(void *context, int task, int thread) {
    const mixture *job = context;
    const cpu_state *cpu = job->cpu;
    const matrix *matrices = job->step->matrices;
    const expert_group *group = &job->routes.groups[task / job->run_count];
    strip_scratch *scratch = thread_scratch(cpu, thread);
    prepared_rows inputs[2];
    gather(job, group, (uint8_t *)scratch + job->strip_scratch_size, inputs);
    int strips = strips_of(job, UPS), first = task % job->run_count * job->run_strips;
    for (int own = first; own < MIN(first + job->run_strips, strips); own++) {
        int strip = group->expert * strips + own;
        for (int m = GATES; m <= UPS; m++)
            strip_multiply(cpu, &matrices[m], strip, &inputs[m], 0, group->count, scratch, m);
        cpu->kernels->finish(&(strip_ending){
            .results = scratch->results[UPS],
            .bias = bias_of(job, UPS, strip),
            .gates = scratch->results[GATES],
            .gate_bias = bias_of(job, GATES, strip),
            .row_count = cpu->kernels->strip_rows,
            .token_count = group->count,
            .output = hidden_row(job, group->first) + own * cpu->kernels->strip_rows,
            .output_stride = hidden_stride(&matrices[DOWNS]),
            .curve = job->op->curve,
            .limit = job->op->limit,
        });
    }
}

// ---- Downs ----

static prepared_rows hidden_inputs(const mixture *job, const expert_group *group) {
    const matrix *downs = &job->step->matrices[DOWNS];
    size_t blocks = (size_t)group->first * DIV_UP(downs->columns, BLOCK_COLUMNS);
    return (prepared_rows){form_for(job->cpu, downs, group->count),
                           job->hidden_blocks + blocks * prepared_block_size(&downs->form),
                           group->count};
}

static int hidden_task_rows(const mixture *job) {
    return DIV_UP(HIDDEN_PREPARE_VALUES, job->hidden_width);
}

static void prepare_hidden(void *context, int task, int thread) {
    (void)thread;
    const mixture *job = context;
    int first = task * hidden_task_rows(job), choices = job->cpu->row_count * job->op->chosen;
    const expert_group *group = job->routes.groups;
    for (int i = first; i < MIN(first + hidden_task_rows(job), choices); i++) {
        while (i >= group->first + group->count)
            group++;
        prepared_rows inputs = hidden_inputs(job, group);
        input_row input = {hidden_row(job, i), job->hidden_width,
                           .next_values = hidden_row(job, MIN(i + 1, choices - 1))};
        prepared_fill(job->cpu, &inputs, 1, i - group->first, &input);
    }
}

static void add_group(const mixture *job, const expert_group *group, int first,
                      strip_scratch *scratch) {
    const cpu_state *cpu = job->cpu;
    prepared_rows inputs = hidden_inputs(job, group);
    int strips = strips_of(job, DOWNS);
    for (int own = first; own < MIN(first + job->run_strips, strips); own++) {
        int strip = group->expert * strips + own;
        strip_multiply(cpu, &job->step->matrices[DOWNS], strip, &inputs, 0, group->count, scratch,
                       0);
        cpu->kernels->finish(&(strip_ending){
            .results = scratch->results[0],
            .bias = bias_of(job, DOWNS, strip),
            .add = true,
            .row_count = cpu->kernels->strip_rows,
            .token_count = group->count,
            .output = buffer_row(cpu, job->op->output, 0) + own * cpu->kernels->strip_rows,
            .output_stride = cpu->strides[job->op->output],
            .targets = job->routes.rows + group->first,
            .shares = job->routes.shares + group->first,
        });
    }
}

static void down_run(void *context, int task, int thread) {
    const mixture *job = context;
    for (int g = 0; g < job->routes.group_count; g++)
        add_group(job, &job->routes.groups[g], task * job->run_strips,
                  thread_scratch(job->cpu, thread));
}

// Cuts an expert's matrix into at least so many runs, if it has the strips.
static void cut_runs(mixture *job, int m, int runs) {
    job->run_strips = MAX(strips_of(job, m) / runs, 1);
    job->run_count = DIV_UP(strips_of(job, m), job->run_strips);
}

void experts_run(cpu_state *cpu, const cpu_op *step) {
    mixture job = {cpu, step, &step->source->experts, .hidden_width = step->matrices[DOWNS].columns,
                   .strip_scratch_size = strip_scratch_size(step)};
    lay_out(&job);
    pool_run(cpu->workers, DIV_UP(cpu->row_count, PREPARE_ROWS), take_rows, &job);
    routing_sort(&job.routes, job.op, cpu->row_count, GROUP_MAX_TOKENS);

    int tasks = TASKS_PER_THREAD * cpu->config.threads;
    cut_runs(&job, UPS, DIV_UP(4 * tasks, job.routes.group_count));
    pool_run(cpu->workers, job.routes.group_count * job.run_count, gate_run, &job);
    pool_run(cpu->workers, DIV_UP(cpu->row_count * job.op->chosen, hidden_task_rows(&job)),
             prepare_hidden, &job);
    cut_runs(&job, DOWNS, MAX(tasks, (int)job.op->downs->dims[1] / RUN_MAX_ROWS));
    pool_run(cpu->workers, job.run_count, down_run, &job);
}
