// Reading one adapter's matrices, in the order that the plan has the rows and columns.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/half.h"
#include "base/log.h"
#include "models/adapters.h"

enum { RANK_MULTIPLE = 32, MAX_RANK = 4096 };

typedef struct adapter_reader {
    model_settings source;
    const adapter_base *base;
    adapter_changes *changes;
    int number;
    float scale;
    double alpha;  // 0 for the rank
    bool by_root;  // alpha is divided by the rank's root
    bool *is_used; // for each of its tensors
} adapter_reader;

// An adapter's two matrices for a listed weight.
typedef struct matrix_pair {
    const weight *listed;
    const tensor *in;
    const tensor *out;
} matrix_pair;

// ---- Settings ----

static void read_gguf_settings(adapter_reader *self) {
    const model_settings *source = &self->source;
    const char *type = store_string(source->files, "adapter.type");
    if (!type || strcmp(type, "lora") != 0)
        settings_fail(source, "this GGUF file is not a LoRA adapter");
    const char *own = store_string(source->files, "general.architecture");
    const char *wanted = store_string(self->base->files, "general.architecture");
    if (own && wanted && strcmp(own, wanted) != 0)
        settings_fail(source, "the adapter is for the architecture %.60s, and the model is %.60s",
                      own, wanted);
    if (settings_meta(source, "alora.invocation_tokens"))
        settings_fail(source, "activated LoRA is not supported");
    self->alpha = settings_number(source, (setting){.gguf = "lora.alpha"}, 0, 1e6, 0);
}

static bool is_set(json_object *value) {
    if (json_object_is_type(value, json_type_object))
        return json_object_object_length(value) > 0;
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) > 0
                                                       : json_object_get_boolean(value);
}

static void read_peft_settings(adapter_reader *self) {
    static const char *const UNSUPPORTED[] = {"use_dora", "alpha_pattern", "fan_in_fan_out",
                                              "layer_replication", "alora_invocation_tokens"};
    const model_settings *source = &self->source;
    if (!source->json)
        settings_fail(source, "%s is missing; give the adapter's whole folder", source->json_file);
    const char *type = settings_text(source, (setting){.json = "peft_type"}, "LORA");
    if (strcmp(type, "LORA") != 0)
        settings_fail(source, "adapters of type %.40s are not supported; LORA is", type);
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED); i++)
        if (is_set(settings_json(source, UNSUPPORTED[i])))
            settings_fail(source, "\"%s\" is not supported; merge the adapter into the model",
                          UNSUPPORTED[i]);
    self->alpha =
        settings_number(source, (setting){.json = "lora_alpha"}, 1e-6, 1e6, SETTING_REQUIRED);
    self->by_root = settings_flag(source, (setting){.json = "use_rslora"}, false);
}

// ---- Matrices ----

// Empty unless the adapter has both.
static matrix_pair claim_pair(adapter_reader *self, weight_id id) {
    store *files = self->source.files;
    const tensor *in = weight_find(files, (weight_id){id.role, id.layer, WEIGHT_ADAPTER_IN});
    const tensor *out = weight_find(files, (weight_id){id.role, id.layer, WEIGHT_ADAPTER_OUT});
    if (!in || !out)
        return (matrix_pair){0};
    self->is_used[in - store_tensor_at(files, 0)] = true;
    self->is_used[out - store_tensor_at(files, 0)] = true;
    return (matrix_pair){.in = in, .out = out};
}

static bool find_pair(adapter_reader *self, const weight *listed, matrix_pair *pair) {
    *pair = claim_pair(self, listed->id);
    pair->listed = listed;
    if (!pair->in)
        return false;
    int64_t rank = tensor_row_count(pair->in);
    if (rank < 1 || rank > MAX_RANK || tensor_columns(pair->out) != rank ||
        tensor_columns(pair->in) != listed->shape.columns ||
        tensor_row_count(pair->out) != listed->shape.rows)
        settings_fail(&self->source,
                      "tensor %s and its partner make a matrix of %" PRId64 " x %" PRId64
                      ", and the model's is %d x %d; use the model that the adapter was trained on",
                      pair->in->name, tensor_row_count(pair->out), tensor_columns(pair->in),
                      listed->shape.rows, listed->shape.columns);
    return settings_ok(&self->source);
}

static uint16_t *new_matrix(adapter_reader *self, int columns, int rows, const tensor **out) {
    weight_reader from = {&self->source, self->base->weights};
    uint16_t *values = weights_allocate(from, sizeof *values * columns * rows);
    tensor *made = weights_allocate(from, sizeof *made);
    if (made)
        *made = (tensor){
            "adapter", QUANT_F16, QUANT_F16, 2, {columns, rows, 1, 1}, (const uint8_t *)values};
    *out = made;
    return made ? values : NULL;
}

static uint16_t to_half(adapter_reader *self, const tensor *origin, float value) {
    enum { LARGEST_HALF = 65504 };
    if (!(fabsf(value) <= LARGEST_HALF))
        settings_fail(&self->source, "tensor %s holds a value that is too large or not a number",
                      origin->name);
    return f16_from_float(value);
}

// `rows` are those of the pair's listed weight that the plan's matrix has.
static void add_change(adapter_reader *self, const tensor *matrix, matrix_pair pair,
                       row_choice rows) {
    weight_shape shape = pair.listed->shape;
    if (settings_are_gguf(&self->source))
        shape.row_order = shape.column_order = (folder_order){0};
    int rank = (int)tensor_row_count(pair.in), padded = ROUND_UP(rank, RANK_MULTIPLE);
    double divisor = self->by_root ? sqrt(rank) : rank;
    float scale = self->scale * (float)(self->alpha > 0 ? self->alpha / divisor : 1);
    adapter_change change = {self->number, matrix};
    uint16_t *in = new_matrix(self, shape.columns, padded, &change.in);
    uint16_t *out = new_matrix(self, padded, rows.count, &change.out);
    float *values = malloc(sizeof *values * MAX(shape.columns, rank));
    adapter_changes *changes = self->changes;
    if (in && out && values &&
        ARRAY_RESERVE(changes->items, changes->capacity, changes->count + 1)) {
        changes->items[changes->count++] = change;
        for (int row = 0; row < rank; row++) {
            tensor_decode_row(pair.in, row, values);
            for (int i = 0; i < shape.columns; i++)
                *in++ = to_half(self, pair.in, values[folder_index(shape.column_order, i)]);
        }
        for (int row = 0; row < rows.count; row++, out += padded) {
            tensor_decode_row(pair.out, folder_index(shape.row_order, chosen_row(rows, row)),
                              values);
            for (int i = 0; i < rank; i++)
                out[i] = to_half(self, pair.out, values[i] * scale);
        }
    } else {
        error_no_memory(self->source.error);
    }
    free(values);
}

static bool is_projected(const plan *forward, const weight *listed) {
    if (listed->id.role == WEIGHT_EMBEDDING) // even if it is the output matrix too
        return false;
    for (const op *step = forward->ops; step < forward->ops + forward->op_count; step++)
        for (int m = 0; step->kind == OP_PROJECT && m < step->project.matrix_count; m++)
            if (step->project.matrices[m] == listed->source)
                return true;
    return false;
}

// A part of a fused matrix is changed under its own name or under the whole's, which is listed
// first.
static void read_matrices(adapter_reader *self) {
    const weight_list *weights = self->base->weights;
    for (const weight *each = weights->items; each < weights->items + weights->count; each++) {
        if (!is_projected(self->base->forward, each))
            continue;
        const weight *whole = each;
        while (each->whole && whole->source != each->whole)
            whole--;
        matrix_pair pair;
        if (find_pair(self, each, &pair))
            add_change(self, each->source, pair, (row_choice){0, each->shape.rows});
        else if (each->whole && find_pair(self, whole, &pair))
            add_change(self, each->source, pair, each->part);
    }
}

// A model may keep idle key and value matrices in the layers that borrow, and so may its adapters.
static void skip_idle_matrices(adapter_reader *self) {
    const plan *forward = self->base->forward;
    for (const op *step = forward->ops; step < forward->ops + forward->op_count; step++) {
        if (step->kind == OP_ATTEND && step->attend.borrows) {
            claim_pair(self, (weight_id){WEIGHT_KEY, step->layer});
            claim_pair(self, (weight_id){WEIGHT_VALUE, step->layer});
        }
    }
}

static void check_all_used(adapter_reader *self) {
    store *files = self->source.files;
    bool any_used = false, skips_tower = false;
    for (size_t i = 0; i < store_tensor_count(files); i++) {
        const char *name = store_tensor_at(files, i)->name;
        bool in_tower = weight_is_of_tower(name);
        bool is_copy = path_has_suffix(name, ".base_layer.weight"); // PEFT saves the output's
        any_used |= self->is_used[i];
        skips_tower |= in_tower;
        if (!self->is_used[i] && !in_tower && !is_copy)
            settings_fail(
                &self->source,
                "tensor %.200s has no place in this model; an adapter may change the matrices of "
                "attention, of dense FFNs and of the output, in the model that it was trained on",
                name);
    }
    if (!any_used)
        settings_fail(&self->source, "the adapter changes nothing in the language model");
    if (skips_tower && settings_ok(&self->source))
        log_warning("%s: the adapter's changes to the vision or audio tower are left out",
                    store_path(files));
}

bool adapter_read(adapter_source source, int number, const adapter_base *base,
                  adapter_changes *changes, brisk_error *error) {
    brisk_error failure = {0};
    adapter_reader self = {
        {.prefix = "adapter", .json_file = "adapter_config.json", .error = &failure},
        base,
        changes,
        number,
        source.scale};
    store *files = self.source.files = store_open(source.path, error);
    if (!files)
        return false;
    if (store_read_json(files, self.source.json_file, &self.source.json, &failure))
        (settings_are_gguf(&self.source) ? read_gguf_settings : read_peft_settings)(&self);
    self.is_used = calloc(store_tensor_count(files) + 1, sizeof *self.is_used);
    if (!self.is_used) {
        error_no_memory(&failure);
    } else if (settings_ok(&self.source)) {
        read_matrices(&self);
        skip_idle_matrices(&self);
        check_all_used(&self);
    }
    free(self.is_used);
    json_object_put(self.source.json);
    store_close(files);
    if (failure.status == BRISK_OK)
        return true;
    if (error)
        *error = failure;
    return error_prefix(error, "%s", source.path);
}
