#include "doctor/arithmetic.h"

#include <stdlib.h>

#include "backend/backends.h"
#include "doctor/cost.h"

enum {
    COLUMNS = 2048,
    ONE_ROW_OUTPUTS = 256, // for each thread
    MANY_ROWS = 64,
    MANY_ROWS_OUTPUTS = 1024, // for each thread; enough to outweigh rounding the inputs
    DEPTH = 448,
    PAGES = (DEPTH + MANY_ROWS) / KV_PAGE_TOKENS,
    ORDINARY_BYTE = 0x3c, // repeated, it is a normal number in every format of scale
};

enum { INPUT, OUTPUT, NO_LOGITS, BUFFER_COUNT };

// A plan of one op, after the embedding that gives it an input.
typedef struct exercise {
    op timed;
    int input_width;
    int output_width;
    step_shape shape;
} exercise;

typedef struct rehearsal {
    backend *cpu;
    batch work;
} rehearsal;

static bool make_tensor(tensor *out, quant_type format, int columns, int rows, brisk_error *error) {
    *out = (tensor){.name = "probe",
                    .type = format,
                    .stored_type = format,
                    .dim_count = 2,
                    .dims = {columns, rows, 1, 1}};
    uint8_t *data = malloc(tensor_size(out));
    if (data)
        memset(data, ORDINARY_BYTE, tensor_size(out));
    out->data = data;
    return data || error_no_memory(error);
}

static bool run_step(void *context, brisk_error *error) {
    rehearsal *run = context;
    return cpu_backend.submit(run->cpu, &run->work, error) && cpu_backend.wait(run->cpu, error);
}

static bool time_plan(const plan *model, backend_config config, step_shape shape,
                      const probe_control *control, double *seconds, brisk_error *error) {
    static const int32_t tokens[MANY_ROWS];
    kv_run runs[PAGES];
    for (int page = 0; page < PAGES; page++)
        runs[page] = (kv_run){.page = page, .length = KV_PAGE_TOKENS};
    batch_span span = {0, shape.tokens, shape.depth, runs, PAGES};
    config.max_rows = shape.tokens;
    config.max_outputs = 1;
    config.context_tokens = PAGES * KV_PAGE_TOKENS;
    config.kv_pages = PAGES;
    config.window_pages = config.states = 0;
    rehearsal run = {
        .cpu = cpu_backend.open(model, &config, error),
        .work = {.tokens = tokens, .row_count = shape.tokens, .spans = &span, .span_count = 1},
    };
    bool timed = run.cpu && probe_time(run_step, &run, control, seconds, error);
    if (run.cpu)
        cpu_backend.close(run.cpu);
    return timed;
}

typedef struct timing {
    double seconds;
    double multiply_adds;
} timing;

static bool time_exercise(const exercise *task, const backend_config *config,
                          const probe_control *control, timing *out, brisk_error *error) {
    tensor table;
    if (!make_tensor(&table, QUANT_F32, task->input_width, 1, error))
        return false;
    op ops[] = {{.kind = OP_EMBED, .embed = {&table, INPUT}}, task->timed};
    plan model = {.ops = ops,
                  .op_count = COUNT_OF(ops),
                  .buffer_count = BUFFER_COUNT,
                  .buffer_widths = {task->input_width, task->output_width, 1},
                  .logits = NO_LOGITS,
                  .layers = 1,
                  .kv_layers = task->timed.kind == OP_ATTEND,
                  .vocabulary_size = 1};
    out->multiply_adds = cost_of_step(&model, config, task->shape).multiply_adds;
    bool timed = time_plan(&model, *config, task->shape, control, &out->seconds, error);
    free((void *)table.data);
    return timed;
}

static bool time_product(quant_type format, int columns, int thread_outputs, int rows,
                         const backend_config *config, const probe_control *control, timing *out,
                         brisk_error *error) {
    int outputs = thread_outputs * config->threads;
    tensor weights;
    if (!make_tensor(&weights, format, columns, outputs, error))
        return false;
    project_op project = {
        .input = INPUT, .output = OUTPUT, .matrix_count = 1, .matrices = {&weights}};
    exercise task = {.timed = {.kind = OP_PROJECT, .project = project},
                     .input_width = columns,
                     .output_width = outputs,
                     .shape = {.streams = 1, .tokens = rows}};
    bool timed = time_exercise(&task, config, control, out, error);
    free((void *)weights.data);
    return timed;
}

static arithmetic_rate rate_of(timing one, timing many) {
    return (arithmetic_rate){one.multiply_adds / one.seconds, many.multiply_adds / many.seconds};
}

bool probe_products(quant_type format, const backend_config *config, const probe_control *control,
                    arithmetic_rate *rate, brisk_error *error) {
    timing one, many;
    if (!time_product(format, COLUMNS, ONE_ROW_OUTPUTS, 1, config, control, &one, error) ||
        !time_product(format, COLUMNS, MANY_ROWS_OUTPUTS, MANY_ROWS, config, control, &many, error))
        return false;
    *rate = rate_of(one, many);
    return true;
}

bool probe_attention(const attend_op *like, const backend_config *config,
                     const probe_control *control, arithmetic_rate *rate, brisk_error *error) {
    exercise task = {.timed = {.kind = OP_ATTEND, .attend = *like},
                     .input_width = (like->heads + 2 * like->kv_heads) * like->head_size,
                     .output_width = like->heads * like->head_size,
                     .shape = {.streams = 1, .tokens = 1, .depth = DEPTH}};
    task.timed.attend.input = INPUT;
    task.timed.attend.output = OUTPUT;
    task.timed.attend.kv_layer = 0;
    timing one, many;
    if (!time_exercise(&task, config, control, &one, error))
        return false;
    task.shape.tokens = MANY_ROWS;
    if (!time_exercise(&task, config, control, &many, error))
        return false;
    *rate = rate_of(one, many);
    return true;
}

bool probe_op_overhead(const backend_config *config, const probe_control *control, double *seconds,
                       brisk_error *error) {
    enum { FEW_COLUMNS = 256, FEW_OUTPUTS = 32 };
    timing least;
    if (!time_product(QUANT_Q8_0, FEW_COLUMNS, FEW_OUTPUTS, 1, config, control, &least, error))
        return false;
    *seconds = least.seconds;
    return true;
}
