// Finding a vision tower's tensors, whichever format and vintage names them.
#include <inttypes.h>
#include <stdio.h>

#include "models/vision/parts.h"

// Each is a format that may take the layer. A folder's names follow a prefix.
static const struct {
    const char *gguf;
    const char *safetensors;
} NAMES[] = {
    [VISION_PATCHES] = {"v.patch_embd", "embeddings.patch_embedding"},
    [VISION_CLASS] = {"v.class_embd", "embeddings.class_embedding"},
    [VISION_POSITIONS] = {"v.position_embd", "embeddings.position_embedding"},
    [VISION_FIRST_NORM] = {"v.pre_ln", "pre_layrnorm"}, // as transformers spells it
    [VISION_LAST_NORM] = {"v.post_ln", "post_layernorm"},
    [VISION_ATTENTION_NORM] = {"v.blk.%d.ln1", "encoder.layers.%d.layer_norm1"},
    [VISION_QUERY] = {"v.blk.%d.attn_q", "encoder.layers.%d.self_attn.q_proj"},
    [VISION_KEY] = {"v.blk.%d.attn_k", "encoder.layers.%d.self_attn.k_proj"},
    [VISION_VALUE] = {"v.blk.%d.attn_v", "encoder.layers.%d.self_attn.v_proj"},
    [VISION_ATTENTION_OUTPUT] = {"v.blk.%d.attn_out", "encoder.layers.%d.self_attn.out_proj"},
    [VISION_FFN_NORM] = {"v.blk.%d.ln2", "encoder.layers.%d.layer_norm2"},
    [VISION_UP] = {"v.blk.%d.ffn_up", "encoder.layers.%d.mlp.fc1"},
    [VISION_DOWN] = {"v.blk.%d.ffn_down", "encoder.layers.%d.mlp.fc2"},
    [VISION_PROJECTOR_FIRST] = {"mm.0", "multi_modal_projector.linear_1"},
    [VISION_PROJECTOR_SECOND] = {"mm.2", "multi_modal_projector.linear_2"},
    [VISION_CONNECTOR] = {"mm.model.fc", "connector.modality_projection.proj"},
    [VISION_NEWLINE_ROW] = {"model.image_newline", "image_newline"},
};

static const char *const PREFIXES[] = {
    "",
    "model.",
    "model.vision_model.",
    "vision_tower.",
    "vision_tower.vision_model.",
    "model.vision_tower.",
    "model.vision_tower.vision_model.",
};

typedef struct tensor_name {
    char text[128];
} tensor_name;

static tensor_name name_of(const model_settings *source, const char *prefix, vision_weight id) {
    const char *stem = settings_are_gguf(source) ? NAMES[id.role].gguf : NAMES[id.role].safetensors;
    bool bare = id.role == VISION_CLASS || id.role == VISION_NEWLINE_ROW;
    tensor_name name;
    size_t length = (size_t)snprintf(name.text, sizeof name.text, "%s", prefix);
    length += (size_t)snprintf(name.text + length, sizeof name.text - length, stem, id.layer);
    snprintf(name.text + length, sizeof name.text - length, "%s",
             id.bias ? ".bias"
             : bare  ? ""
                     : ".weight");
    return name;
}

const tensor *vision_weight_find(const model_settings *source, vision_weight id) {
    const tensor *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(PREFIXES); i++)
        found = store_tensor(source->files, name_of(source, PREFIXES[i], id).text);
    return found;
}

const tensor *vision_weight_take(const model_settings *source, vision_weight id, int columns,
                                 int rows) {
    const tensor *found = vision_weight_find(source, id);
    if (!found) {
        settings_fail(source, "tensor %s is missing; download or convert the model again",
                      name_of(source, "", id).text);
        return NULL;
    }
    bool kernel = id.role == VISION_PATCHES && !id.bias; // [x][y][channel][row]
    int64_t found_rows = kernel ? found->dims[3] : tensor_row_count(found);
    int64_t found_columns = found->dims[0] * (kernel ? found->dims[1] * found->dims[2] : 1);
    if (found_columns != columns || (rows ? found_rows != rows : found_rows > 1 << 20))
        settings_fail(source,
                      "tensor %s is %" PRId64 " x %" PRId64 ", which does not suit the vision "
                      "tower's settings; download or convert the model again",
                      found->name, found_rows, found_columns);
    return settings_ok(source) ? found : NULL;
}
