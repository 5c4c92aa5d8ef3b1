// Chooses the trials. A format's multiplies a corner of one of the model's own matrices. The others
// have an op's own settings, fewer heads or experts, and random inputs.
#include "backend/cuda/self_test.h"

#include <stdlib.h>

#include "backend/cuda/executor.h"
#include "backend/cuda/kernel_trial.h"
#include "base/mix.h"

enum { TABLE_ROWS = GPU_STRIP_ROWS, WIDTH = 32, EXPERTS = 3 };

typedef struct examiner {
    card *gpu;
    const backend_config *config;
    brisk_error *error;
    bool tested_types[QUANT_TYPE_LIMIT];
    bool tested_heads[MAX_HEAD_SIZE + 1];
    bool tested_kinds[OP_RECUR + 1];
    float *noise; // enough for any trial's tensors, which all start there
} examiner;

static bool is_new(bool *tested) {
    bool was = *tested;
    *tested = true;
    return !was;
}

static bool run(const examiner *self, const kernel_trial *what) {
    return kernel_trial_run(what, self->gpu, *self->config, self->error);
}

static tensor tensor_over(const void *data, quant_type type, int columns, int rows) {
    return (tensor){"self-test", type, type, 2, {columns, rows, 1, 1}, data};
}

static tensor noise(const examiner *self, int columns, int rows) {
    return tensor_over(self->noise, QUANT_F32, ROUND_UP(columns, LOAD_FLOATS), rows);
}

// ---- Weights ----

static bool test_format(examiner *self, const tensor *weights) {
    if (!is_new(&self->tested_types[weights->type]))
        return true;
    int rows = (int)MIN(weights->dims[1], TABLE_ROWS);
    uint8_t *corner = malloc(tensor_row_size(weights) * (size_t)rows);
    if (!corner)
        return error_no_memory(self->error);
    int columns = (int)MIN(tensor_columns(weights), 2 * BLOCK_COLUMNS);
    kernel_trial what = {quant_format_of(weights->type)->name,
                         tensor_over(corner, weights->type, columns, rows), rows, 1};
    size_t kept = tensor_row_size(&what.table);
    const uint8_t *whole = tensor_rows(weights, 0, rows, corner);
    for (int row = 0; row < rows; row++)
        memmove(corner + row * kept, whole + row * tensor_row_size(weights), kept);
    what.ops[0] = (op){OP_PROJECT, .project = {TRIAL_INPUT, TRIAL_OUTPUT, .matrix_count = 1,
                                               .matrices = {&what.table}}};
    bool passed = run(self, &what);
    free(corner);
    return passed;
}

// A plan's second table is read from the host's memory.
static bool test_pinned_table(const examiner *self) {
    kernel_trial what = {"embedding", noise(self, WIDTH, TABLE_ROWS), WIDTH, 1};
    what.ops[0] = (op){OP_EMBED, .embed = {&what.table, TRIAL_OUTPUT, 2}};
    return run(self, &what);
}

// ---- Ops ----

static op combining(float scale) {
    return (op){OP_COMBINE, .combine = {COMBINE_STORE,
                                        {TRIAL_INPUT},
                                        {TRIAL_OUTPUT},
                                        WIDTH,
                                        .norm_width = WIDTH / 2,
                                        .curve = ACTIVATION_GELU_TANH,
                                        .input_scale = 1,
                                        .output_scale = scale}};
}

static bool test_combining(const examiner *self) {
    return run(self, &(kernel_trial){
                         "combining", noise(self, WIDTH, TABLE_ROWS), WIDTH, 1, {combining(1)}});
}

static bool test_layer_norm(const examiner *self, float epsilon) {
    tensor row = noise(self, WIDTH, 1);
    op norm = {OP_LAYER_NORM, .layer_norm = {TRIAL_INPUT, TRIAL_OUTPUT, &row, &row, epsilon}};
    return run(self,
               &(kernel_trial){"layer norm", noise(self, WIDTH, TABLE_ROWS), WIDTH, 1, {norm}});
}

// The scores are the input's first values.
static bool test_experts(const examiner *self, const experts_op *own) {
    tensor stack = noise(self, WIDTH, WIDTH), biases = noise(self, WIDTH, EXPERTS);
    stack.dims[stack.dim_count++] = EXPERTS;
    experts_op experts = {TRIAL_INPUT,         TRIAL_INPUT,        TRIAL_OUTPUT,
                          .count = EXPERTS,    .chosen = 2,        .weighs_all = own->weighs_all,
                          .curve = own->curve, .limit = own->limit};
    experts.gates = experts.ups = experts.downs = &stack;
    experts.gate_biases = experts.up_biases = experts.down_biases = &biases;
    return run(self, &(kernel_trial){"experts",
                                     noise(self, WIDTH, TABLE_ROWS),
                                     WIDTH,
                                     2,
                                     {combining(0.01F), {OP_EXPERTS, .experts = experts}}});
}

static int attention_inputs(const attend_op *attend) {
    return (attend->heads / attend->kv_heads + 2) * attend->head_size;
}

static bool test_attention(const examiner *self, attend_op attend) {
    tensor table = noise(self, attention_inputs(&attend), TABLE_ROWS);
    attend.heads /= attend.kv_heads;
    attend.kv_heads = 1;
    attend.kv_layer = 0;
    attend.input = TRIAL_INPUT;
    attend.output = TRIAL_OUTPUT;
    return run(self, &(kernel_trial){"attention",
                                     table,
                                     attend.heads * attend.head_size,
                                     1,
                                     {{OP_ATTEND, .attend = attend}}});
}

static bool test_recurrence(const examiner *self, recur_op recur) {
    recur.key_heads = recur.value_heads = 1;
    recur.state_layer = 0;
    recur.input = TRIAL_INPUT;
    recur.output = TRIAL_OUTPUT;
    tensor convolution = noise(self, RECUR_TAPS, recur_channels(&recur));
    recur.convolution = &convolution;
    tensor table = noise(self, recur_channels(&recur) + recur.value_size + 2, TABLE_ROWS);
    return run(self, &(kernel_trial){
                         "recurrence", table, recur.value_size, 1, {{OP_RECUR, .recur = recur}}});
}

static bool test_op(examiner *self, const op *step) {
    if (stays_on_host(step, self->config))
        return true;
    bool is_first = is_new(&self->tested_kinds[step->kind]), passed = true;
    switch (step->kind) {
    case OP_EMBED:
        return test_format(self, step->embed.table) && (is_first || test_pinned_table(self));
    case OP_PROJECT:
        for (int m = 0; passed && m < step->project.matrix_count; m++)
            passed = test_format(self, step->project.matrices[m]);
        return passed;
    case OP_EXPERTS:
        return test_format(self, step->experts.gates) && test_format(self, step->experts.ups) &&
               test_format(self, step->experts.downs) &&
               (!is_first || test_experts(self, &step->experts));
    case OP_ATTEND:
        return !is_new(&self->tested_heads[step->attend.head_size]) ||
               test_attention(self, step->attend);
    case OP_RECUR:
        return !is_first || test_recurrence(self, step->recur);
    case OP_LAYER_NORM:
        return !is_first || test_layer_norm(self, step->layer_norm.epsilon);
    case OP_COMBINE:
        return !is_first || test_combining(self);
    default:
        return true;
    }
}

static size_t noise_count(const plan *model) {
    int widest = 4 * RECUR_MAX_SIZE + 2;
    for (const op *step = model->ops; step < model->ops + model->op_count; step++)
        if (step->kind == OP_ATTEND)
            widest = MAX(widest, attention_inputs(&step->attend));
    return (size_t)ROUND_UP(widest, LOAD_FLOATS) * TABLE_ROWS;
}

bool self_test(card *gpu, const plan *model, const backend_config *config, brisk_error *error) {
    size_t count = noise_count(model);
    examiner self = {gpu, config, error, .noise = malloc(count * sizeof(float))};
    if (!self.noise)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        self.noise[i] = (float)(4 * mix_fraction(0, (int32_t)i) - 2);
    bool passed = true;
    for (int i = 0; passed && i < model->op_count; i++)
        passed = test_op(&self, &model->ops[i]);
    // Rows from the host are scattered by the same kernel.
    if (passed && (model->more_inputs || config->cpu_layers > 0 || config->cpu_expert_layers > 0))
        passed = !is_new(&self.tested_kinds[OP_COMBINE]) || test_combining(&self);
    free(self.noise);
    return passed;
}
