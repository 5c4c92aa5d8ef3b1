#include <math.h>

#include "plan/builder.h"
#include "support/check.h"
#include "support/toy_model.h"

enum { WIDTH = 256, EXPERTS = 6, EXPERT_ROWS = 96, RANK = 32, MORE = 64 };

typedef struct hybrid {
    toy_model *toy;
    toy_shape shape;
    plan_builder builder;
    plan_buffer x, wide, mixed, scores, spare;
} hybrid;

static const tensor *weights(hybrid *self, quant_type quantised, int columns, int rows) {
    return toy_add_tensor(self->toy, self->shape.quantised ? quantised : QUANT_F16, columns, rows);
}

static const tensor *floats(hybrid *self, int columns, int rows) {
    return toy_add_tensor(self->toy, QUANT_F32, columns, rows);
}

static rms_norm norm(hybrid *self, int width) {
    return (rms_norm){floats(self, width, 1), 1e-5F};
}

static const tensor *stack(hybrid *self, quant_type type, int columns, int rows) {
    tensor *made = (tensor *)weights(self, type, columns, rows * EXPERTS);
    made->dim_count = 3;
    made->dims[1] = rows;
    made->dims[2] = EXPERTS;
    return made;
}

static void add_back(hybrid *self, int columns) {
    plan_widen_buffer(&self->builder, self->mixed, columns);
    plan_add_project(&self->builder,
                     (project_op){self->mixed, self->x, .ending = PROJECT_ADD,
                                  .matrices = {weights(self, QUANT_F16, columns, WIDTH)}});
}

static void add_recurrence(hybrid *self) {
    recur_op recur = {self->wide,       self->mixed,    .key_heads = 2,
                      .value_heads = 4, .key_size = 32, .value_size = 48};
    int channels = recur_channels(&recur), values = recur.value_heads * recur.value_size;
    plan_widen_buffer(&self->builder, self->wide, channels + values + 2 * recur.value_heads);
    plan_add_project(&self->builder,
                     (project_op){self->x, self->wide, norm(self, WIDTH),
                                  .matrices = {weights(self, QUANT_Q4_K, WIDTH, channels),
                                               weights(self, QUANT_Q6_K, WIDTH, values),
                                               weights(self, QUANT_Q8_0, WIDTH, recur.value_heads),
                                               floats(self, WIDTH, recur.value_heads)}});
    recur.convolution = floats(self, RECUR_TAPS, channels);
    recur.decay_rates = floats(self, recur.value_heads, 1);
    for (int head = 0; head < recur.value_heads; head++)
        ((float *)recur.decay_rates->data)[head] *= -powf(0.2F, (float)head);
    recur.decay_biases = floats(self, recur.value_heads, 1);
    recur.norm = norm(self, recur.value_size);
    plan_add_recur(&self->builder, recur);
    add_back(self, values);
}

static void add_experts(hybrid *self, bool biased) {
    experts_op experts = {self->x,
                          self->scores,
                          self->x,
                          norm(self, WIDTH),
                          EXPERTS,
                          2 + biased,
                          .weighs_all = !biased,
                          .gates =
                              stack(self, biased ? QUANT_MXFP4 : QUANT_Q4_K, WIDTH, EXPERT_ROWS),
                          .ups = stack(self, biased ? QUANT_MXFP4 : QUANT_Q6_K, WIDTH, EXPERT_ROWS),
                          .downs = stack(self, QUANT_Q8_0, EXPERT_ROWS, WIDTH),
                          .curve = biased ? ACTIVATION_GELU_QUICK : ACTIVATION_SILU};
    if (biased) {
        experts.gate_biases = floats(self, EXPERT_ROWS, EXPERTS);
        experts.up_biases = floats(self, EXPERT_ROWS, EXPERTS);
        experts.down_biases = floats(self, WIDTH, EXPERTS);
        experts.scales = floats(self, EXPERTS, 1);
        experts.limit = 1.5F;
    }
    plan_add_experts(&self->builder, experts);
}

static void add_adapter(hybrid *self, int adapter, rms_norm input_norm, int column, int rows) {
    plan_add_project(&self->builder,
                     (project_op){self->x, self->spare, input_norm, .adapter = adapter,
                                  .matrices = {floats(self, WIDTH, RANK)}});
    plan_add_project(&self->builder, (project_op){self->spare, self->wide, .ending = PROJECT_ADD,
                                                  .output_column = column, .adapter = adapter,
                                                  .matrices = {floats(self, RANK, rows)}});
}

static attend_op add_attention(hybrid *self, attend_op attend) {
    int q = attend.heads * attend.head_size, kv = attend.kv_heads * attend.head_size;
    project_op project = {
        self->x, self->wide, norm(self, WIDTH),
        .matrices = {weights(self, QUANT_Q4_K, WIDTH, attend.borrows ? q : q + 2 * kv)}};
    plan_widen_buffer(&self->builder, self->wide, q + 2 * kv);
    plan_add_project(&self->builder, project);
    if (attend.window) {
        add_adapter(self, 1, project.norm, attend.borrows ? 0 : q, kv);
        add_adapter(self, 2, project.norm, 0, q);
    }
    row_slice values = {self->wide, q + kv};
    if (!attend.borrows)
        plan_add_combine(&self->builder,
                         (combine_op){COMBINE_STORE, values, values, kv,
                                      .norm_width = attend.head_size, .norm.epsilon = 1e-5F});
    attend.kv_layer = plan_add_attend(&self->builder, attend);
    return attend;
}

static void add_gelu_ffn(hybrid *self) {
    plan_builder *builder = &self->builder;
    plan_add_project(builder,
                     (project_op){self->x, self->wide, norm(self, WIDTH), .ending = PROJECT_GATE,
                                  .curve = ACTIVATION_GELU_TANH,
                                  .matrices = {weights(self, QUANT_Q4_K, WIDTH, EXPERT_ROWS),
                                               weights(self, QUANT_Q4_K, WIDTH, EXPERT_ROWS)}});
    plan_add_combine(builder, (combine_op){COMBINE_MULTIPLY,
                                           {self->scores, EXPERTS},
                                           {self->wide},
                                           EXPERT_ROWS,
                                           .spreads = true,
                                           .curve = ACTIVATION_SIGMOID});
    plan_add_project(builder,
                     (project_op){self->wide, self->spare,
                                  .matrices = {weights(self, QUANT_Q8_0, EXPERT_ROWS, WIDTH)}});
    plan_add_combine(builder, (combine_op){COMBINE_ADD,
                                           {self->spare},
                                           {self->x},
                                           WIDTH,
                                           .norm_width = WIDTH,
                                           .norm = norm(self, WIDTH),
                                           .output_scale = 0.7F});
}

static rope add_rotation(plan_builder *builder, int dims) {
    rope_table table;
    for (int i = 0; i < dims / 2; i++) {
        table.frequencies[i] = pow(1e4, -2.0 * i / dims);
        table.axes[i] = (uint8_t)(i % ROPE_AXES);
    }
    return plan_add_rotation(builder, (rope){ROPE_HALVES, dims, table.frequencies, 1, table.axes});
}

// The scores' table is as wide as a GPU needs.
static void add_embeddings(hybrid *self) {
    plan_builder *builder = &self->builder;
    plan_add_embed(builder, (embed_op){floats(self, WIDTH, TOY_VOCABULARY), self->x, 8});
    plan_add_embed(builder, (embed_op){floats(self, MORE, TOY_VOCABULARY), self->scores, 6});
    plan_add_combine(
        builder,
        (combine_op){COMBINE_ADD, {self->scores, 10}, {self->x, 3}, 50, .inputs_only = true});
}

void toy_build_hybrid(toy_model *toy, toy_shape shape) {
    *toy = (toy_model){.seed = 11};
    hybrid self = {toy, shape};
    plan_builder *builder = &self.builder;
    self.x = plan_add_buffer(builder, WIDTH);
    self.wide = plan_add_buffer(builder, WIDTH);
    self.mixed = plan_add_buffer(builder, WIDTH);
    self.spare = plan_add_buffer(builder, WIDTH);
    builder->built.more_inputs = self.scores = plan_add_buffer(builder, MORE);
    plan_buffer logits = plan_add_buffer(builder, TOY_VOCABULARY);
    add_embeddings(&self);
    add_recurrence(&self);
    add_experts(&self, false);

    builder->layer = 1;
    attend_op attend = {self.wide,
                        self.mixed,
                        .heads = shape.heads,
                        .kv_heads = shape.kv_heads,
                        .head_size = 32,
                        .scale = 0.3F,
                        .rotation = add_rotation(builder, 16),
                        .window = 37,
                        .sinks = floats(&self, shape.heads, 1)};
    attend_op borrower = add_attention(&self, attend);
    add_back(&self, shape.heads * attend.head_size);
    add_gelu_ffn(&self);

    builder->layer = 2;
    attend.window = 0;
    attend.head_size = shape.head_size;
    attend.scale = 2 / sqrtf((float)shape.head_size);
    attend.rotation = add_rotation(builder, shape.head_size);
    add_attention(&self, attend);
    plan_add_keep_outputs(builder, (keep_outputs_op){3, {self.x, self.mixed, self.scores}});
    add_back(&self, shape.heads * attend.head_size);
    borrower.borrows = true;
    add_attention(&self, borrower);
    add_back(&self, shape.heads * borrower.head_size);
    add_experts(&self, true);

    plan_add_project(builder,
                     (project_op){self.x, logits, norm(&self, WIDTH),
                                  .matrices = {weights(&self, QUANT_Q6_K, WIDTH, TOY_VOCABULARY)}});
    plan_add_combine(builder, (combine_op){COMBINE_STORE,
                                           {logits},
                                           {logits},
                                           TOY_VOCABULARY,
                                           .curve = ACTIVATION_TANH,
                                           .input_scale = 0.25F,
                                           .output_scale = 4});
    assert_true(plan_builder_finish(builder, logits, &toy->forward, NULL));
}
