// Ops at sizes that the toy models lack, on rows that the batch brings.
#include <math.h>

#include "backend/backends.h"
#include "gpu/test_cuda.h"
#include "plan/builder.h"
#include "support/check.h"
#include "support/toy_model.h"

enum { MOST_ROWS = 280, PAGES = 6, MOST_VALUES = 1100 };

static float values[MOST_ROWS * MOST_VALUES];

typedef struct pairing {
    const plan *model;
    backend *tested;
    backend *reference;
} pairing;

static pairing open_pair(toy_model *toy, plan_builder *builder, plan_buffer logits) {
    assert_true(plan_builder_finish(builder, logits, &toy->forward, NULL));
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = test_random_float(&toy->seed);
    backend_config config = {1,
                             NULL,
                             MOST_ROWS,
                             MOST_ROWS,
                             MOST_ROWS,
                             PAGES,
                             .states = 1,
                             .key_type = QUANT_F16,
                             .value_type = QUANT_F16,
                             .gpu = card};
    brisk_error error;
    backend *tested = cuda_backend.open(&toy->forward, &config, &error);
    if (!tested)
        fail_msg("%s", error.message);
    return (pairing){&toy->forward, tested, ref_backend.open(&toy->forward, &config, NULL)};
}

static void close_pair(pairing self, toy_model *toy) {
    cuda_backend.close(self.tested);
    ref_backend.close(self.reference);
    toy_free(toy);
}

// Every `joined`-th row is an output, and the first `spoiled` outputs are not compared.
static void compare(pairing self, const batch_span *spans, int32_t span_count, int joined,
                    int spoiled) {
    const plan *model = self.model;
    int width = model->buffer_widths[PLAN_INPUT_BUFFER] +
                (model->more_inputs ? model->buffer_widths[model->more_inputs] : 0);
    int32_t rows = spans[span_count - 1].first_row + spans[span_count - 1].row_count;
    int32_t tokens[MOST_ROWS], outputs[MOST_ROWS];
    const float *inputs[MOST_ROWS];
    row_geometry geometry[MOST_ROWS];
    for (int32_t row = 0; row < rows; row++) {
        tokens[row] = -2;
        outputs[row] = row * joined;
        inputs[row] = values + row * width;
        geometry[row] = (row_geometry){{row / 9 - row, row % 9 - row}};
    }
    batch work = {tokens,
                  rows,
                  spans,
                  span_count,
                  outputs,
                  rows / joined,
                  .inputs = inputs,
                  .geometry = geometry};
    assert_true(cuda_backend.submit(self.tested, &work, NULL));
    assert_true(ref_backend.submit(self.reference, &work, NULL));
    size_t skipped = (size_t)spoiled * model->vocabulary_size;
    double error = relative_error(cuda_backend.wait(self.tested, NULL) + skipped,
                                  ref_backend.wait(self.reference, NULL) + skipped,
                                  (size_t)work.output_count * model->vocabulary_size - skipped);
    if (!(error < 2e-3))
        fail_msg("%d rows are off by %g", rows, error);
}

static const kv_run RUNS[PAGES] = {{0, 0, KV_PAGE_TOKENS}, {1, 0, KV_PAGE_TOKENS},
                                   {2, 0, KV_PAGE_TOKENS}, {3, 0, KV_PAGE_TOKENS},
                                   {4, 0, KV_PAGE_TOKENS}, {5, 0, KV_PAGE_TOKENS}};

static const tensor *add_stack(toy_model *toy, int columns, int rows, int count) {
    tensor *stack = (tensor *)toy_add_tensor(toy, QUANT_F16, columns, rows * count);
    stack->dim_count = 3;
    stack->dims[1] = rows;
    stack->dims[2] = count;
    return stack;
}

// There are more experts than a block has threads. Most get no token, and the first get so many
// that they need several groups. A NaN spoils only its own row.
static void many_experts_with_scores_that_tie(void **state) {
    (void)state;
    enum { WIDTH = 32, EXPERTS = 270, ROWS = 45, ROW_VALUES = WIDTH + EXPERTS };
    toy_model toy = {.seed = 1};
    plan_builder builder = {0};
    plan_buffer x = plan_add_buffer(&builder, WIDTH);
    builder.built.more_inputs = plan_add_buffer(&builder, EXPERTS);
    plan_add_experts(&builder,
                     (experts_op){x, builder.built.more_inputs, x, .count = EXPERTS, .chosen = 5,
                                  .gates = add_stack(&toy, WIDTH, WIDTH, EXPERTS),
                                  .ups = add_stack(&toy, WIDTH, WIDTH, EXPERTS),
                                  .downs = add_stack(&toy, WIDTH, WIDTH, EXPERTS),
                                  .curve = ACTIVATION_GELU_TANH});
    pairing both = open_pair(&toy, &builder, x);
    for (int i = 0; i < ROWS * ROW_VALUES; i++) {
        int expert = i % ROW_VALUES - WIDTH;
        values[i] = expert < 0 ? 4 * values[i] : expert < 2 ? 31 : roundf(30 * values[i]);
    }
    values[WIDTH + 1] = NAN;
    compare(both, &(batch_span){0, ROWS, 0, RUNS, 1}, 1, 1, 1);
    compare(both, &(batch_span){0, 2, 0, RUNS, 1}, 1, 1, 1);
    close_pair(both, &toy);
}

static void recurrence_with_the_widest_keys(void **state) {
    (void)state;
    toy_model toy = {.seed = 2};
    plan_builder builder = {0};
    recur_op recur = {
        .key_heads = 1, .value_heads = 3, .key_size = RECUR_MAX_SIZE - 16, .value_size = 16};
    int channels = recur_channels(&recur);
    recur.input = plan_add_buffer(&builder, channels + 3 * 16 + 2 * 3);
    recur.output = plan_add_buffer(&builder, 3 * 16);
    recur.convolution = toy_add_tensor(&toy, QUANT_F32, RECUR_TAPS, channels);
    recur.decay_rates = toy_add_tensor(&toy, QUANT_F32, 3, 1);
    recur.decay_biases = toy_add_tensor(&toy, QUANT_F32, 3, 1);
    memcpy((void *)recur.decay_rates->data, (float[]){-0.1F, -16, -0.01F}, 3 * sizeof(float));
    memcpy((void *)recur.decay_biases->data, (float[]){0, -5, 20}, 3 * sizeof(float));
    recur.norm = (rms_norm){toy_add_tensor(&toy, QUANT_F32, 16, 1), 1e-6F};
    plan_add_recur(&builder, recur);
    pairing both = open_pair(&toy, &builder, recur.output);
    compare(both, &(batch_span){0, 35, 0, RUNS, 1}, 1, 1, 0);
    compare(both, &(batch_span){0, 1, 35, RUNS, 1}, 1, 1, 0);
    close_pair(both, &toy);
}

static void add_floats(toy_model *toy, plan_builder *builder, project_op project, int columns,
                       int rows) {
    project.matrices[0] = toy_add_tensor(toy, QUANT_F16, columns, rows);
    project.biases[0] = toy_add_tensor(toy, QUANT_F32, rows, 1);
    plan_add_project(builder, project);
}

// No width is a multiple of 32, the positions have two axes, and two buffers are joined.
static void a_tower_takes_batches_of_any_length(void **state) {
    (void)state;
    enum { PATCH = 44, WIDTH = 72, JOINED = 4, OUT = 20 };
    toy_model toy = {.seed = 3};
    plan_builder builder = {.built.is_encoder = true};
    plan_buffer patches = plan_add_buffer(&builder, PATCH), x = plan_add_buffer(&builder, WIDTH);
    plan_buffer early = builder.built.more_inputs = plan_add_buffer(&builder, WIDTH);
    plan_buffer qkv = plan_add_buffer(&builder, 3 * WIDTH + 1),
                logits = plan_add_buffer(&builder, 2 * OUT);
    plan_buffer joins[] = {plan_add_buffer(&builder, JOINED * WIDTH),
                           plan_add_buffer(&builder, JOINED * WIDTH)};
    add_floats(&toy, &builder, (project_op){patches, early, .ending = PROJECT_ADD}, PATCH, WIDTH);
    plan_add_layer_norm(&builder,
                        (layer_norm_op){early, x, toy_add_tensor(&toy, QUANT_F32, WIDTH, 1),
                                        toy_add_tensor(&toy, QUANT_F32, WIDTH, 1), 1e-6F});
    add_floats(&toy, &builder, (project_op){x, qkv}, WIDTH, 3 * WIDTH);
    rope_table table;
    for (int i = 0; i < WIDTH / 2; i++) {
        table.frequencies[i] = pow(100, -4.0 * (i % (WIDTH / 4)) / WIDTH);
        table.axes[i] = i >= WIDTH / 4;
    }
    rope rotation =
        plan_add_rotation(&builder, (rope){ROPE_HALVES, WIDTH, table.frequencies, 1, table.axes});
    plan_add_attend(&builder,
                    (attend_op){qkv, x, 0, 1, 1, WIDTH, .rotation = rotation, .scale = 0.2F});
    plan_add_join_rows(&builder, x, joins[0]);
    plan_add_join_rows(&builder, early, joins[1]);
    for (int i = 0; i < 2; i++)
        add_floats(
            &toy, &builder,
            (project_op){joins[i], logits, .curve = ACTIVATION_GELU, .output_column = i * OUT},
            JOINED * WIDTH, OUT);
    pairing both = open_pair(&toy, &builder, logits);
    compare(both, (batch_span[]){{0, 12, 0, RUNS, 1}, {12, MOST_ROWS - 12, 0, RUNS + 1, PAGES - 1}},
            2, JOINED, 0);
    compare(both, &(batch_span){0, JOINED, 0, RUNS, 1}, 1, JOINED, 0);
    close_pair(both, &toy);
}

int run_op_tests(void) {
    const struct CMUnitTest ops[] = {
        cmocka_unit_test(many_experts_with_scores_that_tie),
        cmocka_unit_test(recurrence_with_the_widest_keys),
        cmocka_unit_test(a_tower_takes_batches_of_any_length),
    };
    return cmocka_run_group_tests(ops, NULL, NULL);
}
