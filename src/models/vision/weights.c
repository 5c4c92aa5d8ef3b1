// Finding a vision tower's tensors, whichever format and vintage names them.
#include <inttypes.h>
#include <stdio.h>

#include "models/vision/parts.h"

// Each is a format that may take the layer, or NULL. A folder's names follow a prefix.
enum { IN_GGUF, IN_FOLDER, IN_QWEN_FOLDER, NAMINGS };
static const char *const NAMES[][NAMINGS] = {
    [VISION_PATCHES] = {"v.patch_embd", "embeddings.patch_embedding", "patch_embed.proj"},
    [VISION_LATER_PATCHES] = {"v.patch_embd.weight.1"},
    [VISION_CLASS] = {"v.class_embd", "embeddings.class_embedding"},
    [VISION_POSITIONS] = {"v.position_embd", "embeddings.position_embedding", "pos_embed"},
    [VISION_FIRST_NORM] = {"v.pre_ln", "pre_layrnorm"}, // as transformers spells it
    [VISION_LAST_NORM] = {"v.post_ln", "post_layernorm", "merger.norm"},
    [VISION_ATTENTION_NORM] = {"v.blk.%d.ln1", "encoder.layers.%d.layer_norm1", "blocks.%d.norm1"},
    [VISION_QUERY] = {"v.blk.%d.attn_q", "encoder.layers.%d.self_attn.q_proj"},
    [VISION_KEY] = {"v.blk.%d.attn_k", "encoder.layers.%d.self_attn.k_proj"},
    [VISION_VALUE] = {"v.blk.%d.attn_v", "encoder.layers.%d.self_attn.v_proj"},
    [VISION_QUERY_KEY_VALUE] = {"v.blk.%d.attn_qkv", NULL, "blocks.%d.attn.qkv"},
    [VISION_ATTENTION_OUTPUT] = {"v.blk.%d.attn_out", "encoder.layers.%d.self_attn.out_proj",
                                 "blocks.%d.attn.proj"},
    [VISION_FFN_NORM] = {"v.blk.%d.ln2", "encoder.layers.%d.layer_norm2", "blocks.%d.norm2"},
    [VISION_UP] = {"v.blk.%d.ffn_up", "encoder.layers.%d.mlp.fc1", "blocks.%d.mlp.linear_fc1"},
    [VISION_DOWN] = {"v.blk.%d.ffn_down", "encoder.layers.%d.mlp.fc2", "blocks.%d.mlp.linear_fc2"},
    [VISION_PROJECTOR_FIRST] = {"mm.0", "multi_modal_projector.linear_1", "merger.linear_fc1"},
    [VISION_PROJECTOR_SECOND] = {"mm.2", "multi_modal_projector.linear_2", "merger.linear_fc2"},
    [VISION_TAP_NORM] = {"v.deepstack.%d.norm", NULL, "deepstack_merger_list.%d.norm"},
    [VISION_TAP_FIRST] = {"v.deepstack.%d.fc1", NULL, "deepstack_merger_list.%d.linear_fc1"},
    [VISION_TAP_SECOND] = {"v.deepstack.%d.fc2", NULL, "deepstack_merger_list.%d.linear_fc2"},
    [VISION_CONNECTOR] = {"mm.model.fc", "connector.modality_projection.proj"},
    [VISION_POOLED_NORM] = {"mm.soft_emb_norm", "multi_modal_projector.mm_soft_emb_norm"},
    [VISION_POOLED_PROJECTION] = {"mm.input_projection.weight",
                                  "multi_modal_projector.mm_input_projection_weight"},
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
    "visual.",
    "model.visual.",
};

typedef struct tensor_name {
    char text[128];
} tensor_name;

static int naming_of(const model_settings *source) {
    if (settings_are_gguf(source))
        return IN_GGUF;
    const char *type = settings_text(source, (setting){.json = "model_type"}, "");
    return strncmp(type, "qwen", strlen("qwen")) == 0 ? IN_QWEN_FOLDER : IN_FOLDER;
}

static tensor_name name_of(const char *prefix, const char *stem, vision_weight id) {
    bool bare = id.role == VISION_CLASS || id.role == VISION_NEWLINE_ROW || strstr(stem, "weight");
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
    const char *stem = NAMES[id.role][naming_of(source)];
    const tensor *found = NULL;
    for (size_t i = 0; stem && !found && i < COUNT_OF(PREFIXES); i++)
        found = store_tensor(source->files, name_of(PREFIXES[i], stem, id).text);
    return found;
}

const tensor *vision_weight_take(const model_settings *source, vision_weight id, int columns,
                                 int rows) {
    const tensor *found = vision_weight_find(source, id);
    if (!found) {
        settings_fail(source, "tensor %s is missing; download or convert the model again",
                      name_of("", NAMES[id.role][naming_of(source)], id).text);
        return NULL;
    }
    bool kernel = id.role <= VISION_LATER_PATCHES && !id.bias; // [x][y][channel][row]
    int64_t found_rows = kernel ? found->dims[3] : tensor_row_count(found);
    int64_t found_columns = found->dims[0] * (kernel ? found->dims[1] * found->dims[2] : 1);
    if (found_columns != columns || found_rows < MAX(rows, 1) ||
        found_rows > (rows ? rows : VISION_MAX_ROWS))
        settings_fail(source,
                      "tensor %s is %" PRId64 " x %" PRId64 ", which does not suit the vision "
                      "tower's settings; download or convert the model again",
                      found->name, found_rows, found_columns);
    return settings_ok(source) ? found : NULL;
}
