// Reading a vision tower's settings. The limits keep every product of sizes inside an int.
#include <math.h>

#include "models/vision/parts.h"

enum {
    MAX_WIDTH = 1 << 14,
    MAX_VISION_LAYERS = 256,
    MAX_TILE_SIZE = 2048,
    MAX_PATCHES_A_SIDE = 128,
    MAX_SHUFFLE = 8,
};

// What transformers supplies when a setting is left out, which published configs rely on.
static const struct tower_defaults {
    int width;
    int heads;
    int layers;
    int patch_size;
    double epsilon;
    const char *activation;
} DEFAULTS[] = {
    [VISION_LLAVA] = {768, 12, 12, 32, 1e-5, "quick_gelu"},
    [VISION_SMOLVLM] = {1152, 16, 12, 32, 1e-6, "gelu_pytorch_tanh"},
    [VISION_GEMMA] = {768, 12, 12, 16, 1e-6, "gelu_pytorch_tanh"},
    [VISION_QWEN] = {1152, 16, 27, 16, 1e-6, "gelu_pytorch_tanh"},
};

// By GGUF's projector type, or a folder's model type.
static const struct {
    const char *type;
    vision_family family;
} TYPES[] = {
    {"mlp", VISION_LLAVA},           {"llava", VISION_LLAVA},      {"llava_next", VISION_LLAVA},
    {"idefics3", VISION_SMOLVLM},    {"smolvlm", VISION_SMOLVLM},  {"gemma3", VISION_GEMMA},
    {"qwen3vl_merger", VISION_QWEN}, {"qwen3_vl", VISION_QWEN},    {"qwen3_vl_moe", VISION_QWEN},
    {"qwen3_5", VISION_QWEN},        {"qwen3_5_moe", VISION_QWEN},
};

model_settings vision_section(const model_settings *source, const char *prefix,
                              const char *json_key) {
    model_settings section = *source;
    section.prefix = prefix;
    section.json = settings_json(source, json_key);
    return section;
}

double vision_number_at(const model_settings *source, setting name, size_t index) {
    const meta_value *meta = settings_meta(source, name.gguf);
    json_object *item = settings_json(source, name.json);
    double value = NAN;
    if (meta)
        return meta_float_at(meta, index, &value) ? value : NAN;
    if (!json_object_is_type(item, json_type_array))
        return NAN;
    bool pairs = json_object_is_type(json_object_array_get_idx(item, 0), json_type_array);
    item = json_object_array_get_idx(item, pairs ? index / 2 : index);
    if (pairs && json_object_is_type(item, json_type_array))
        item = json_object_array_get_idx(item, index % 2);
    bool is_number =
        json_object_is_type(item, json_type_int) || json_object_is_type(item, json_type_double);
    return is_number ? json_object_get_double(item) : NAN;
}

static activation read_activation(const model_settings *source, const char *key,
                                  const char *fallback) {
    static const char *const names[] = {
        [ACTIVATION_GELU] = "gelu",
        [ACTIVATION_GELU_TANH] = "gelu_pytorch_tanh",
        [ACTIVATION_GELU_QUICK] = "quick_gelu",
    };
    const char *name = settings_text(source, (setting){.json = key}, fallback);
    for (activation curve = ACTIVATION_GELU; curve < COUNT_OF(names); curve++)
        if (strcmp(name, names[curve]) == 0)
            return curve;
    settings_fail(source, "the vision activation \"%.40s\" is not supported", name);
    return ACTIVATION_GELU;
}

static vision_family read_family(const model_settings *source) {
    model_settings clip = *source, vision = vision_section(source, "clip.vision", "vision_config");
    clip.prefix = "clip";
    const char *type = settings_text(&vision, (setting){.gguf = "projector_type"}, "mlp");
    type = settings_text(&clip, (setting){"projector_type", "model_type"}, type);
    size_t at = 0;
    while (at < COUNT_OF(TYPES) && strcmp(type, TYPES[at].type) != 0)
        at++;
    if (at == COUNT_OF(TYPES)) {
        settings_fail(
            source, "\"%.40s\" projectors are not supported; those of " VISION_FAMILY_NAMES " are",
            type);
        return VISION_LLAVA;
    }
    if (TYPES[at].family == VISION_LLAVA &&
        (!vision_weight_find(source, (vision_weight){VISION_CLASS}) ||
         store_tensor(source->files, "mm.3.weight")))
        settings_fail(source,
                      "this variant of LLaVA is not supported; 1.5 and 1.6, with CLIP, are");
    return TYPES[at].family;
}

// A folder has CLIP's last layers, which LLaVA does not use. An mmproj file has lost them.
static int read_llava_layers(const model_settings *source, const model_settings *vision, int all) {
    setting chosen = {"feature_layer", "vision_feature_layer"};
    const model_settings *holder = settings_are_gguf(source) ? vision : source;
    const char *strategy =
        settings_text(source, (setting){.json = "vision_feature_select_strategy"}, "default");
    if (!isnan(vision_number_at(holder, chosen, 1)) || strcmp(strategy, "default") != 0)
        settings_fail(source, "this variant of LLaVA picks its features in an unsupported way");
    int layers = settings_int(holder, chosen, -all, all, settings_are_gguf(source) ? all : -2);
    return layers < 0 ? all + 1 + layers : layers;
}

static void read_llava(const model_settings *source, const model_settings *vision,
                       vision_config *out) {
    model_settings clip = vision_section(source, "clip", NULL);
    out->shuffle = 1;
    out->layers = read_llava_layers(source, vision, out->layers);
    out->projector_curve = read_activation(source, "projector_hidden_act", "gelu");
    if (settings_flag(&clip, (setting){.gguf = "use_gelu"}, false))
        out->curve = ACTIVATION_GELU;
}

// SmolVLM lays so many patches a side next to each other, and Gemma averages them.
static int read_shuffle(const model_settings *source, const vision_config *config) {
    model_settings outer = *source;
    outer.prefix = "clip.vision";
    bool is_gemma = config->family == VISION_GEMMA;
    if (!is_gemma || settings_are_gguf(source))
        return settings_int(&outer, (setting){"projector.scale_factor", "scale_factor"}, 1,
                            MAX_SHUFFLE, is_gemma ? 4 : 2);
    int tokens = settings_int(source, (setting){.json = "mm_tokens_per_image"}, 1,
                              MAX_PATCHES_A_SIDE * MAX_PATCHES_A_SIDE, 256);
    return config->tiling.tile_size / config->patch_size / (int)sqrt(tokens);
}

static bool is_tapped(const model_settings *source, const model_settings *vision, int layer,
                      int taps_before) {
    if (settings_are_gguf(source))
        return vision_weight_find(source, (vision_weight){VISION_TAP_FIRST, layer});
    return vision_number_at(vision, (setting){.json = "deepstack_visual_indexes"},
                            (size_t)taps_before) == layer;
}

static void read_qwen(const model_settings *source, const model_settings *vision,
                      vision_config *out) {
    model_settings turning = vision_section(vision, vision->prefix, "rope_parameters");
    out->rope_base = settings_number(&turning, (setting){.json = "rope_theta"}, 1, 1e12, 1e4);
    out->epsilon = (float)DEFAULTS[VISION_QWEN].epsilon; // an mmproj file states the text model's
    out->projector_curve = ACTIVATION_GELU;
    out->shuffle = settings_int(vision, (setting){"spatial_merge_size", "spatial_merge_size"}, 1,
                                MAX_SHUFFLE, 2);
    out->frames = settings_int(vision, (setting){.json = "temporal_patch_size"}, 1, 8, 2);
    int positions = settings_int(vision, (setting){.json = "num_position_embeddings"}, 1,
                                 MAX_PATCHES_A_SIDE * MAX_PATCHES_A_SIDE, 2304);
    out->table_side =
        settings_are_gguf(source) ? out->tiling.tile_size / out->patch_size : (int)sqrt(positions);
    out->tiling.tile_size = out->patch_size * out->shuffle;
    for (int layer = 0; layer < out->layers && out->tap_count < VISION_MAX_TAPS; layer++)
        if (is_tapped(source, vision, layer, out->tap_count))
            out->taps[out->tap_count++] = layer;
}

static bool sizes_fit(const vision_config *config) {
    int head_size = config->width / config->heads;
    int side = config->tiling.tile_size / config->patch_size;
    if (config->family == VISION_QWEN && (head_size % 4 || config->table_side < 1))
        return false;
    return config->width % config->heads == 0 && head_size <= MAX_HEAD_SIZE &&
           config->layers >= 1 && side >= 1 && side <= MAX_PATCHES_A_SIDE && config->shuffle >= 1 &&
           config->shuffle <= MAX_SHUFFLE && side % config->shuffle == 0;
}

static void read_tower(const model_settings *source, vision_config *out) {
    const struct tower_defaults *usual = &DEFAULTS[out->family];
    model_settings vision = vision_section(source, "clip.vision", "vision_config");
    bool is_qwen = out->family == VISION_QWEN;
    setting heads = {"attention.head_count", is_qwen ? "num_heads" : "num_attention_heads"};
    setting layers = {"block_count", is_qwen ? "depth" : "num_hidden_layers"};
    out->width = settings_int(&vision, (setting){"embedding_length", "hidden_size"}, 1, MAX_WIDTH,
                              usual->width);
    out->heads = settings_int(&vision, heads, 1, MAX_WIDTH, usual->heads);
    out->layers = settings_int(&vision, layers, 1, MAX_VISION_LAYERS, usual->layers);
    out->epsilon = (float)settings_number(
        &vision, (setting){"attention.layer_norm_epsilon", "layer_norm_eps"}, 0, 1, usual->epsilon);
    out->tiling.tile_size =
        settings_int(&vision, (setting){"image_size", "image_size"}, 1, MAX_TILE_SIZE, 224);
    out->patch_size = settings_int(&vision, (setting){"patch_size", "patch_size"}, 1,
                                   VISION_MAX_PATCH_SIZE, usual->patch_size);
    out->curve = read_activation(&vision, "hidden_act", usual->activation);
    if (out->family == VISION_LLAVA)
        read_llava(source, &vision, out);
    else if (is_qwen)
        read_qwen(source, &vision, out);
    else
        out->shuffle = read_shuffle(source, out);
    if (!sizes_fit(out))
        settings_fail(source, "the vision tower's sizes do not fit together; download or convert "
                              "the model again");
}

void vision_config_read(const model_settings *source, vision_config *out) {
    out->family = read_family(source);
    read_tower(source, out);
    if (settings_ok(source))
        vision_preprocessing_read(source, out);
}
