#include "models/weights.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"

// Each is a format that may take the layer.
static const struct {
    const char *gguf;
    const char *safetensors;
} NAMES[] = {
    [WEIGHT_EMBEDDING] = {"token_embd", "model.embed_tokens"},
    [WEIGHT_OUTPUT_NORM] = {"output_norm", "model.norm"},
    [WEIGHT_OUTPUT] = {"output", "lm_head"},
    [WEIGHT_ROPE_DIVISORS] = {"rope_freqs", "rope_freqs"},
    [WEIGHT_ATTENTION_NORM] = {"blk.%d.attn_norm", "model.layers.%d.input_layernorm"},
    [WEIGHT_QUERY] = {"blk.%d.attn_q", "model.layers.%d.self_attn.q_proj"},
    [WEIGHT_KEY] = {"blk.%d.attn_k", "model.layers.%d.self_attn.k_proj"},
    [WEIGHT_VALUE] = {"blk.%d.attn_v", "model.layers.%d.self_attn.v_proj"},
    [WEIGHT_QUERY_NORM] = {"blk.%d.attn_q_norm", "model.layers.%d.self_attn.q_norm"},
    [WEIGHT_KEY_NORM] = {"blk.%d.attn_k_norm", "model.layers.%d.self_attn.k_norm"},
    [WEIGHT_ATTENTION_OUTPUT] = {"blk.%d.attn_output", "model.layers.%d.self_attn.o_proj"},
    [WEIGHT_FFN_NORM] = {"blk.%d.ffn_norm", "model.layers.%d.post_attention_layernorm"},
    [WEIGHT_GATE] = {"blk.%d.ffn_gate", "model.layers.%d.mlp.gate_proj"},
    [WEIGHT_UP] = {"blk.%d.ffn_up", "model.layers.%d.mlp.up_proj"},
    [WEIGHT_DOWN] = {"blk.%d.ffn_down", "model.layers.%d.mlp.down_proj"},
};

weight_name weight_name_of(weight_id id, store_format format) {
    weight_name name;
    const char *stem = format == STORE_GGUF ? NAMES[id.role].gguf : NAMES[id.role].safetensors;
    int length = snprintf(name.text, sizeof name.text, stem, id.layer);
    snprintf(name.text + length, sizeof name.text - length, id.bias ? ".bias" : ".weight");
    return name;
}

tensor *weight_find(const model_settings *source, weight_id id) {
    weight_name name = weight_name_of(id, store_format_of(source->files));
    tensor *found = store_tensor(source->files, name.text);
    // A vision model's folder has the language model under one of these.
    static const char *const HOMES[][2] = {{"", "language_model."},
                                           {"model.", "model.language_model."},
                                           {"model.", "model.text_model."}};
    for (size_t i = 0; !found && i < COUNT_OF(HOMES); i++) {
        char moved[sizeof name.text + 32];
        size_t skipped = strlen(HOMES[i][0]);
        snprintf(moved, sizeof moved, "%s%s", HOMES[i][1], name.text + skipped);
        if (strncmp(name.text, HOMES[i][0], skipped) == 0)
            found = store_tensor(source->files, moved);
    }
    return found;
}

const tensor *weights_take(weight_list *list, const model_settings *source, weight_id id,
                           int columns, int rows) {
    tensor *found = weight_find(source, id);
    if (!found) {
        weight_name name = weight_name_of(id, store_format_of(source->files));
        settings_fail(source, "tensor %s is missing; download or convert the model again",
                      name.text);
    } else if (tensor_columns(found) != columns || found->dims[1] != rows ||
               tensor_row_count(found) != rows) {
        settings_fail(source,
                      "tensor %s is %" PRId64 " x %" PRId64 ", but the model's settings call for "
                      "%d x %d; download or convert the model again",
                      found->name, tensor_row_count(found), tensor_columns(found), rows, columns);
    }
    if (!settings_ok(source))
        return NULL;
    if (!ARRAY_RESERVE(list->items, list->capacity, list->count + 1)) {
        error_no_memory(source->error);
        return NULL;
    }
    list->items[list->count++] = (weight){id, found};
    return found;
}

static int compare_addresses(const void *left, const void *right) {
    uintptr_t first = *(const uintptr_t *)left;
    uintptr_t second = *(const uintptr_t *)right;
    return (first > second) - (first < second);
}

// Checkpoints often carry a copy of a tied matrix, old ones their RoPE frequencies, and vision
// models their tower.
static bool is_expected(const tensor *unused) {
    static const char *const PARTS[] = {"lm_head.weight", ".inv_freq",  "vision_",
                                        "_projector.",    "connector.", "image_newline"};
    bool expected = false;
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        expected |= strstr(unused->name, PARTS[i]) != NULL;
    return expected;
}

void weights_warn_of_unused(const weight_list *list, store *files) {
    uintptr_t *used = malloc(list->count * sizeof *used);
    if (!used)
        return;
    for (size_t i = 0; i < list->count; i++)
        used[i] = (uintptr_t)list->items[i].source;
    qsort(used, list->count, sizeof *used, compare_addresses);
    for (size_t i = 0; i < store_tensor_count(files); i++) {
        const tensor *stored = store_tensor_at(files, i);
        uintptr_t address = (uintptr_t)stored;
        if (!is_expected(stored) &&
            !bsearch(&address, used, list->count, sizeof *used, compare_addresses)) {
            log_warning("%s: tensor %s has no place in this architecture, so replies may be wrong",
                        store_path(files), stored->name);
            break;
        }
    }
    free(used);
}
