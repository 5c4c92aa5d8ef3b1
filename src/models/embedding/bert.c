// BERT: learned positions, and layers that norm after each residual sum.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/buffer.h"
#include "models/embedding/parts.h"
#include "plan/builder.h"

enum { MAX_BERT_WIDTH = 1 << 14, MAX_FFN_WIDTH = 1 << 16, MAX_POSITIONS = 1 << 16 };

#define IN_LAYER(gguf, folder) ((setting){"blk.%d." gguf, "encoder.layer.%d." folder})

// ---- Tensors ----

typedef struct tensor_name {
    char text[128];
} tensor_name;

static tensor_name name_of(const model_settings *source, const char *prefix, setting role,
                           int layer, const char *ending) {
    char stem[80];
    snprintf(stem, sizeof stem, settings_are_gguf(source) ? role.gguf : role.json, layer);
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%s.%s", prefix, stem, ending);
    return name;
}

// A model with a head has its body under a prefix, and the oldest have other names for a norm's.
tensor *bert_find(const model_settings *source, setting role, int layer, bool bias) {
    static const char *const PREFIXES[] = {"", "bert."};
    static const char *const ENDINGS[][2] = {{"weight", "bias"}, {"gamma", "beta"}};
    tensor *found = NULL;
    for (size_t p = 0; p < COUNT_OF(PREFIXES); p++)
        for (size_t e = 0; !found && e < COUNT_OF(ENDINGS); e++)
            found = store_tensor(source->files,
                                 name_of(source, PREFIXES[p], role, layer, ENDINGS[e][bias]).text);
    return found;
}

tensor *bert_take(const model_settings *source, setting role, int layer, bool bias, int columns,
                  int rows) {
    tensor *found = bert_find(source, role, layer, bias);
    if (!found)
        settings_fail(source, "tensor %s is missing; download or convert the model again",
                      name_of(source, "", role, layer, bias ? "bias" : "weight").text);
    else if (tensor_columns(found) != columns || found->dims[1] != tensor_row_count(found) ||
             found->dims[1] < MAX(rows, 1) || found->dims[1] > (rows ? rows : MAX_VOCABULARY))
        settings_fail(source,
                      "tensor %s is %" PRId64 " x %" PRId64 ", which does not suit the model's "
                      "settings; download or convert the model again",
                      found->name, tensor_row_count(found), tensor_columns(found));
    return settings_ok(source) ? found : NULL;
}

// ---- The plan ----

typedef struct encoder {
    const model_settings *source;
    model *body;
    plan_builder builder;
    int heads;
    float epsilon;
    activation curve;
    plan_buffer residual; // [width]
    plan_buffer qkv;      // [3 * width]
    plan_buffer attended; // [width]
    plan_buffer hidden;   // [ffn width]
} encoder;

static int width_of(const encoder *self, plan_buffer rows) {
    return self->builder.built.buffer_widths[rows];
}

static tensor *take(encoder *self, setting role, bool bias, int columns, int rows) {
    tensor *found = bert_take(self->source, role, self->builder.layer, bias, columns, rows);
    if (found)
        self->body->parameter_count += tensor_columns(found) * tensor_row_count(found);
    return found;
}

// Listed matrices are those that a quantisation mix applies to.
static void take_matrix(encoder *self, weight_role use, setting role, int rows, project_op *out) {
    tensor *found = take(self, role, false, width_of(self, out->input), rows);
    out->matrices[out->matrix_count] = found;
    out->biases[out->matrix_count++] = take(self, role, true, rows, 1);
    weight_list *list = &self->body->weights;
    if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
        list->items[list->count++] = (weight){{use, self->builder.layer}, found};
    else
        error_no_memory(self->source->error);
}

static void add_project(encoder *self, weight_role use, setting role, project_op project) {
    take_matrix(self, use, role, width_of(self, project.output), &project);
    plan_add_project(&self->builder, project);
}

static void add_norm(encoder *self, setting role, plan_buffer output) {
    int width = width_of(self, self->residual);
    plan_add_layer_norm(&self->builder,
                        (layer_norm_op){self->residual, output, take(self, role, false, width, 1),
                                        take(self, role, true, width, 1), self->epsilon});
}

static void add_attention(encoder *self) {
    int width = width_of(self, self->residual), head_size = width / self->heads;
    project_op qkv = {.input = self->residual, .output = self->qkv};
    take_matrix(self, WEIGHT_QUERY, IN_LAYER("attn_q", "attention.self.query"), width, &qkv);
    take_matrix(self, WEIGHT_KEY, IN_LAYER("attn_k", "attention.self.key"), width, &qkv);
    take_matrix(self, WEIGHT_VALUE, IN_LAYER("attn_v", "attention.self.value"), width, &qkv);
    plan_add_project(&self->builder, qkv);
    plan_add_attend(&self->builder, (attend_op){.input = self->qkv,
                                                .output = self->attended,
                                                .heads = self->heads,
                                                .kv_heads = self->heads,
                                                .head_size = head_size,
                                                .scale = (float)(1 / sqrt(head_size))});
}

// The last layer, whose output is not the residual, goes on with only the rows that are pooled.
static void add_layer(encoder *self, plan_buffer output) {
    add_attention(self);
    if (output != self->residual)
        plan_add_keep_outputs(&self->builder,
                              (keep_outputs_op){2, {self->residual, self->attended}});
    add_project(
        self, WEIGHT_ATTENTION_OUTPUT, IN_LAYER("attn_output", "attention.output.dense"),
        (project_op){.input = self->attended, .output = self->residual, .ending = PROJECT_ADD});
    add_norm(self, IN_LAYER("attn_output_norm", "attention.output.LayerNorm"), self->residual);
    add_project(
        self, WEIGHT_UP, IN_LAYER("ffn_up", "intermediate.dense"),
        (project_op){.input = self->residual, .output = self->hidden, .curve = self->curve});
    add_project(
        self, WEIGHT_DOWN, IN_LAYER("ffn_down", "output.dense"),
        (project_op){.input = self->hidden, .output = self->residual, .ending = PROJECT_ADD});
    add_norm(self, IN_LAYER("layer_output_norm", "output.LayerNorm"), output);
}

// The batch brings every row, summed from the three tables, so the first op only takes them in.
static void add_embedding(encoder *self, embedding_model *out) {
    static const setting TYPES = {"token_types", "embeddings.token_type_embeddings"};
    int width = out->width;
    out->words = take(self, (setting){"token_embd", "embeddings.word_embeddings"}, false, width, 0);
    out->positions =
        take(self, (setting){"position_embd", "embeddings.position_embeddings"}, false, width, 0);
    if (bert_find(self->source, TYPES, 0, false))
        out->types = take(self, TYPES, false, width, 0);
    if (out->positions)
        out->most_tokens = (int32_t)MIN(tensor_row_count(out->positions), MAX_POSITIONS);
    plan_add_embed(&self->builder, (embed_op){out->positions, self->residual});
    add_norm(self, (setting){"token_embd_norm", "embeddings.LayerNorm"}, self->residual);
}

// ---- Settings ----

static activation read_activation(const model_settings *source) {
    const char *name = settings_text(source, (setting){.json = "hidden_act"}, "gelu");
    if (strcmp(name, "gelu_new") == 0 || strcmp(name, "gelu_pytorch_tanh") == 0)
        return ACTIVATION_GELU_TANH;
    if (strcmp(name, "gelu") != 0)
        settings_fail(source, "the activation \"%.40s\" is not supported", name);
    return ACTIVATION_GELU;
}

static int read_size(const model_settings *source, const char *gguf, const char *json, int most) {
    return settings_int(source, (setting){gguf, json}, 1, most, SETTING_REQUIRED);
}

static void check_variant(const model_settings *source, int width, int heads) {
    const char *positions =
        settings_text(source, (setting){.json = "position_embedding_type"}, "absolute");
    if (strcmp(positions, "absolute") != 0)
        settings_fail(source, "positions of the type \"%.40s\" are not supported", positions);
    if (width % heads != 0 || width / heads > MAX_HEAD_SIZE || width / heads % 2 != 0)
        settings_fail(source, "%d heads in a width of %d are not supported", heads, width);
}

void bert_build(const model_settings *source, embedding_model *out) {
    int width = out->width = read_size(source, "embedding_length", "hidden_size", MAX_BERT_WIDTH);
    int ffn_width = read_size(source, "feed_forward_length", "intermediate_size", MAX_FFN_WIDTH);
    int layers = read_size(source, "block_count", "num_hidden_layers", MAX_LAYERS);
    encoder self = {
        .source = source,
        .body = out->body,
        .builder.built.is_encoder = true,
        .heads = read_size(source, "attention.head_count", "num_attention_heads", MAX_BERT_WIDTH),
        .epsilon = (float)settings_number(
            source, (setting){"attention.layer_norm_epsilon", "layer_norm_eps"}, 0, 1, 1e-12),
        .curve = read_activation(source),
    };
    check_variant(source, width, self.heads);
    self.residual = plan_add_buffer(&self.builder, width); // PLAN_INPUT_BUFFER
    self.qkv = plan_add_buffer(&self.builder, 3 * width);
    self.attended = plan_add_buffer(&self.builder, width);
    self.hidden = plan_add_buffer(&self.builder, ffn_width);
    plan_buffer last = plan_add_buffer(&self.builder, width);
    add_embedding(&self, out);
    for (int layer = 0; layer < layers && settings_ok(source); layer++) {
        self.builder.layer = layer;
        add_layer(&self, layer == layers - 1 ? last : self.residual);
    }
    out->body->family = "bert";
    out->body->config.layers = layers;
    plan_builder_finish(&self.builder, last, &out->body->forward, source->error);
}

static void add_row(const tensor *table, int64_t row, float *scratch, float *sum) {
    tensor_decode_row(table, row, scratch);
    for (int64_t i = 0; i < tensor_columns(table); i++)
        sum[i] += scratch[i];
}

void embedding_input_row(const embedding_model *self, int32_t token, int32_t position, int segment,
                         float *scratch, float *out) {
    tensor_decode_row(self->words, token, out);
    if (self->types)
        add_row(self->types, MIN(segment, tensor_row_count(self->types) - 1), scratch, out);
    add_row(self->positions, position, scratch, out);
}
