#include "backend/cuda/host_experts.h"

#include <stdlib.h>

#include "backend/backends.h"

enum { INPUTS = PLAN_INPUT_BUFFER, SCORES, RESULTS, BUFFER_COUNT };
enum { LAYER_OPS = 2, INPUT_TOKEN = -2 };

// The experts add to their output, so an op before them clears it.
static void add_layer(plan *model, experts_op experts) {
    int *widths = model->buffer_widths, width = (int)experts.downs->dims[1];
    widths[INPUTS] = MAX(widths[INPUTS], (int)tensor_columns(experts.gates));
    widths[SCORES] = MAX(widths[SCORES], experts.count);
    model->vocabulary_size = widths[RESULTS] = MAX(widths[RESULTS], width);
    experts.input = INPUTS;
    experts.scores = SCORES;
    experts.output = RESULTS;
    combine_op clear = {COMBINE_STORE,   {INPUTS},         {RESULTS},        width,
                        .spreads = true, .input_scale = 1, .output_scale = 0};
    model->ops[model->op_count++] = (op){OP_COMBINE, model->layers, .combine = clear};
    model->ops[model->op_count++] = (op){OP_EXPERTS, model->layers++, .experts = experts};
}

bool host_experts_describe(host_experts *self, const plan *model, const backend_config *config,
                           backend_memory *memory, brisk_error *error) {
    *self = (host_experts){
        .model = {.buffer_count = BUFFER_COUNT, .logits = RESULTS, .more_inputs = SCORES},
        .config = *config,
    };
    self->config.max_outputs = config->max_rows;
    size_t count = 0;
    for (int i = 0; i < model->op_count; i++)
        count += stays_on_host(&model->ops[i], config);
    if (count == 0)
        return true;
    self->model.ops = malloc(count * LAYER_OPS * sizeof(op));
    if (!self->model.ops)
        return error_no_memory(error);
    for (int i = 0; i < model->op_count; i++)
        if (stays_on_host(&model->ops[i], config))
            add_layer(&self->model, model->ops[i].experts);
    backend_memory own;
    if (!cpu_backend.estimate(&self->model, &self->config, &own, error))
        return false;
    memory->weights += own.weights;
    memory->widening += own.widening;
    memory->scratch += own.scratch;
    return true;
}

bool host_experts_load(host_experts *self, brisk_error *error) {
    if (self->model.op_count == 0)
        return true;
    size_t rows = (size_t)self->config.max_rows;
    self->inputs = malloc(rows * sizeof *self->inputs);
    self->tokens = malloc(rows * sizeof *self->tokens);
    if (!self->inputs || !self->tokens)
        return error_no_memory(error);
    for (size_t row = 0; row < rows; row++)
        self->tokens[row] = INPUT_TOKEN;
    self->cpu = cpu_backend.open(&self->model, &self->config, error);
    return self->cpu != NULL;
}

void host_experts_free(host_experts *self) {
    cpu_backend.close(self->cpu);
    free(self->model.ops);
    free(self->inputs);
    free(self->tokens);
}

static int intake_width(const host_experts *self) {
    return self->model.buffer_widths[INPUTS] + self->model.buffer_widths[SCORES];
}

row_format host_experts_intake(const host_experts *self, const experts_op *experts) {
    return (row_format){intake_width(self),
                        2,
                        {{experts->input, 0, (int)tensor_columns(experts->gates)},
                         {experts->scores, self->model.buffer_widths[INPUTS], experts->count}}};
}

row_format host_experts_yield(const host_experts *self, const experts_op *experts) {
    return (row_format){self->model.buffer_widths[RESULTS],
                        1,
                        {{experts->output, 0, (int)experts->downs->dims[1]}}};
}

int host_experts_widest(const host_experts *self) {
    return MAX(intake_width(self), self->model.buffer_widths[RESULTS]);
}

const float *host_experts_run(host_experts *self, int index, const float *rows, int32_t count) {
    for (int32_t row = 0; row < count; row++)
        self->inputs[row] = rows + (size_t)row * intake_width(self);
    kv_run unused = {.length = count};
    batch_span span = {0, count, 0, &unused, 1};
    batch work = {self->tokens,
                  count,
                  &span,
                  1,
                  .inputs = self->inputs,
                  .first_op = index * LAYER_OPS,
                  .end_op = (index + 1) * LAYER_OPS};
    const float *results = cpu_backend.submit(self->cpu, &work, &self->failure)
                               ? cpu_backend.wait(self->cpu, &self->failure)
                               : NULL;
    self->failed |= !results;
    return results;
}
