// A layer's experts. Files hold them as a stack for each matrix, as a stack with the gates and ups
// together, which may be transposed or in MXFP4, or one by one.
#include "models/decoder.h"

enum { MXFP4_VALUES = 32 };

typedef struct stack_names {
    weight_role own;
    weight_role together; // in a folder; `own` for the downs
    weight_role single;
} stack_names;

static const stack_names GATES = {WEIGHT_EXPERT_GATES, WEIGHT_EXPERT_GATES_UPS, WEIGHT_ONE_GATE};
static const stack_names UPS = {WEIGHT_EXPERT_UPS, WEIGHT_EXPERT_GATES_UPS, WEIGHT_ONE_UP};
static const stack_names DOWNS = {WEIGHT_EXPERT_DOWNS, WEIGHT_EXPERT_DOWNS, WEIGHT_ONE_DOWN};

static row_choice rows_of(const decoder *self, const stack_names *names, int rows) {
    bool second = names == &UPS;
    if (names != &DOWNS && self->config->experts.interleaved &&
        !settings_are_gguf(self->from.source))
        return (row_choice){second, rows, 1, 2};
    return (row_choice){second * rows, rows};
}

static const tensor *take_singles(decoder *self, const stack_names *names, weight_shape shape) {
    const tensor *singles[MAX_EXPERTS];
    weight_id id = decoder_id(self, names->single);
    for (; id.expert < shape.count; id.expert++) {
        singles[id.expert] =
            weights_claim(self->from, id, (weight_shape){shape.columns, shape.rows});
        if (!singles[id.expert])
            return NULL;
        if (singles[id.expert]->stored_type != singles[0]->stored_type)
            settings_fail(self->from.source, "tensor %s differs in type from the other experts'",
                          singles[id.expert]->name);
    }
    return weights_add_view(self->from, decoder_id(self, names->own), shape,
                            (tensor_view){singles, shape.count});
}

static const uint8_t *find_packed(decoder *self, weight_role role, weight_kind kind,
                                  size_t wanted) {
    weight_name name =
        weight_name_of((weight_id){role, self->builder.layer, kind}, STORE_SAFETENSORS);
    size_t size = 0;
    const uint8_t *bytes = store_packed_bytes(self->from.source->files, name.text, &size);
    if ((bytes || kind == WEIGHT_EXPONENTS) && size != wanted)
        settings_fail(self->from.source,
                      "tensor %s has %zu bytes, but the model's settings call for %zu; download "
                      "the model again",
                      name.text, size, wanted);
    return bytes;
}

// The source of a view of a folder's MXFP4 stack, or NULL if it has none.
static const tensor *find_mxfp4(decoder *self, weight_role role, weight_shape shape,
                                tensor_view *view) {
    size_t values = (size_t)shape.columns * shape.rows * shape.count;
    const uint8_t *codes = find_packed(self, role, WEIGHT_CODES, values / 2);
    tensor *source = codes ? weights_allocate(self->from, sizeof *source) : NULL;
    if (!source)
        return NULL;
    *source = (tensor){
        "experts", QUANT_MXFP4, QUANT_MXFP4, 3, {shape.columns, shape.rows, shape.count, 1},
        codes,     true};
    view->exponents = find_packed(self, role, WEIGHT_EXPONENTS, values / MXFP4_VALUES);
    return source;
}

// Told by shape. The gates and ups together may be square, or the downs, but never both.
static bool are_transposed(const decoder *self) {
    const experts_config *experts = &self->config->experts;
    bool by_downs = experts->ffn_width != self->config->width;
    const tensor *stack = weight_find(self->from.source->files,
                                      decoder_id(self, by_downs ? DOWNS.together : UPS.together));
    int columns = by_downs ? experts->ffn_width : self->config->width;
    return stack && tensor_columns(stack) != columns;
}

static const tensor *take_stack(decoder *self, const stack_names *names, int columns, int rows) {
    const experts_config *experts = &self->config->experts;
    weight_shape shape = {columns, rows, experts->count};
    weight_id own = decoder_id(self, names->own), together = decoder_id(self, names->together);
    bool gguf = settings_are_gguf(self->from.source);
    if (gguf && decoder_has(self, names->own))
        return weights_take(self->from, own, shape);
    weight_shape stored = {columns, names == &DOWNS ? rows : 2 * rows, experts->count};
    const tensor *source = NULL;
    tensor_view view = {&source, 1};
    source = find_mxfp4(self, names->together, stored, &view);
    if (!source && !decoder_has(self, names->together))
        return gguf && !decoder_has(self, names->single) ? weights_take(self->from, own, shape)
                                                         : take_singles(self, names, shape);
    if (!source) {
        view.transposed = !gguf && are_transposed(self);
        source = weights_claim(self->from, together,
                               view.transposed ? (weight_shape){stored.rows, columns, stored.count}
                                               : stored);
    }
    view.rows = weights_row_table(self->from, rows_of(self, names, rows));
    return weights_add_view(self->from, own, shape, view);
}

static const tensor *take_biases(decoder *self, const stack_names *names, int rows) {
    weight_id own = {names->own, self->builder.layer, WEIGHT_BIAS};
    weight_shape shape = {rows, self->config->experts.count};
    if (names == &DOWNS || settings_are_gguf(self->from.source))
        return weights_take(self->from, own, shape);
    weight_id together = {names->together, own.layer, WEIGHT_BIAS};
    const tensor *source =
        weights_claim(self->from, together, (weight_shape){2 * rows, shape.rows});
    return weights_add_view(
        self->from, own, shape,
        (tensor_view){&source, 1,
                      .columns = weights_row_table(self->from, rows_of(self, names, rows))});
}

experts_op decoder_take_experts(decoder *self) {
    const experts_config *config = &self->config->experts;
    int width = self->config->width, inner = config->ffn_width;
    experts_op experts = {.count = config->count,
                          .chosen = config->chosen,
                          .weighs_all = config->weighs_all,
                          .curve = self->config->curve,
                          .limit = config->limit};
    experts.gates = take_stack(self, &GATES, width, inner);
    experts.ups = take_stack(self, &UPS, width, inner);
    experts.downs = take_stack(self, &DOWNS, inner, width);
    if (weight_find(self->from.source->files,
                    (weight_id){DOWNS.own, self->builder.layer, WEIGHT_BIAS})) {
        experts.gate_biases = take_biases(self, &GATES, inner);
        experts.up_biases = take_biases(self, &UPS, inner);
        experts.down_biases = take_biases(self, &DOWNS, width);
    }
    return experts;
}

// Leaves its inside in `hidden`, weighted by the score that follows the experts'.
static void start_shared_expert(decoder *self, rms_norm norm) {
    const decoder_config *config = self->config;
    weight_shape shape = {config->width, config->experts.shared_width};
    project_op gated = {self->residual, self->hidden, norm, .ending = PROJECT_GATE,
                        .curve = config->curve};
    decoder_take_matrix(self, &gated, WEIGHT_SHARED_GATE, shape);
    decoder_take_matrix(self, &gated, WEIGHT_SHARED_UP, shape);
    decoder_project(self, gated);
    plan_add_combine(&self->builder, (combine_op){COMBINE_MULTIPLY,
                                                  {self->scores, config->experts.count},
                                                  {self->hidden},
                                                  shape.rows,
                                                  .spreads = true,
                                                  .curve = ACTIVATION_SIGMOID});
}

void decoder_add_experts(decoder *self) {
    const decoder_config *config = self->config;
    int width = config->width, shared = config->experts.shared_width;
    rms_norm norm = decoder_take_norm(self, config->ffn_norm, width);
    project_op router = {self->residual, self->scores, norm};
    decoder_take_matrix(self, &router, WEIGHT_ROUTER, (weight_shape){width, config->experts.count});
    if (shared)
        decoder_take_matrix(self, &router, WEIGHT_SHARED_ROUTER, (weight_shape){width, 1});
    decoder_project(self, router);
    if (shared)
        start_shared_expert(self, norm);
    experts_op experts = decoder_take_experts(self);
    experts.input = experts.output = self->residual;
    experts.scores = self->scores;
    experts.norm = norm;
    plan_add_experts(&self->builder, experts);
    if (shared)
        decoder_project_to(self, self->hidden, WEIGHT_SHARED_DOWN, (weight_shape){shared, width},
                           self->residual);
}
