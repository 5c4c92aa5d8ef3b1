// Reading a vision tower's settings. The limits keep every product of sizes inside an int.
#include <math.h>

#include "models/vision/parts.h"

enum {
    MAX_WIDTH = 1 << 14,
    MAX_VISION_LAYERS = 256,
    MAX_TILE_SIZE = 2048,
    MAX_PATCHES_A_SIDE = 128,
    MAX_TILES_A_SIDE = 8,
    USUAL_TILES_A_SIDE = 4, // SmolVLM's, which early mmproj files do not state
};

// What transformers supplies when a setting is left out, which published configs rely on.
static const struct tower_defaults {
    int width;
    int heads;
    double epsilon;
    const char *activation;
    image_filter filter;
    float mean[IMAGE_CHANNELS];
    float deviation[IMAGE_CHANNELS];
} DEFAULTS[] = {
    [VISION_LLAVA] = {768,
                      12,
                      1e-5,
                      "quick_gelu",
                      FILTER_BICUBIC,
                      {0.48145466F, 0.4578275F, 0.40821073F},
                      {0.26862954F, 0.26130258F, 0.27577711F}},
    [VISION_SMOLVLM] = {1152,
                        16,
                        1e-6,
                        "gelu_pytorch_tanh",
                        FILTER_LANCZOS,
                        {0.5F, 0.5F, 0.5F},
                        {0.5F, 0.5F, 0.5F}},
};

static model_settings section_of(const model_settings *source, const char *prefix,
                                 const char *json_key) {
    model_settings section = *source;
    section.prefix = prefix;
    section.json = settings_json(source, json_key);
    return section;
}

// A list's numbers in order, those of a list of pairs too. NaN past its end.
static double number_at(const model_settings *source, setting name, size_t index) {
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

static bool is_given(const model_settings *source, setting name) {
    return settings_meta(source, name.gguf) || settings_json(source, name.json);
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

// ---- The tower ----

static vision_family read_family(const model_settings *source) {
    model_settings clip = *source, vision = section_of(source, "clip.vision", "vision_config");
    clip.prefix = "clip";
    const char *type = settings_text(&vision, (setting){.gguf = "projector_type"}, "mlp");
    type = settings_text(&clip, (setting){"projector_type", "model_type"}, type);
    if (strcmp(type, "idefics3") == 0 || strcmp(type, "smolvlm") == 0)
        return VISION_SMOLVLM;
    if (strcmp(type, "mlp") != 0 && strcmp(type, "llava") != 0 && strcmp(type, "llava_next") != 0)
        settings_fail(source, "\"%.40s\" projectors are not supported; LLaVA's and SmolVLM's are",
                      type);
    else if (!vision_weight_find(source, (vision_weight){VISION_CLASS}) ||
             store_tensor(source->files, "mm.3.weight"))
        settings_fail(source,
                      "this variant of LLaVA is not supported; 1.5 and 1.6, with CLIP, are");
    return VISION_LLAVA;
}

// A folder has CLIP's last layers, which LLaVA does not use. An mmproj file has lost them.
static int read_llava_layers(const model_settings *source, const model_settings *vision, int all) {
    setting chosen = {"feature_layer", "vision_feature_layer"};
    const model_settings *holder = settings_are_gguf(source) ? vision : source;
    const char *strategy =
        settings_text(source, (setting){.json = "vision_feature_select_strategy"}, "default");
    if (!isnan(number_at(holder, chosen, 1)) || strcmp(strategy, "default") != 0)
        settings_fail(source, "this variant of LLaVA picks its features in an unsupported way");
    int layers = settings_int(holder, chosen, -all, all, settings_are_gguf(source) ? all : -2);
    return layers < 0 ? all + 1 + layers : layers;
}

static void read_tower(const model_settings *source, vision_config *out) {
    const struct tower_defaults *usual = &DEFAULTS[out->family];
    model_settings vision = section_of(source, "clip.vision", "vision_config"), clip = *source;
    clip.prefix = "clip";
    out->width = settings_int(&vision, (setting){"embedding_length", "hidden_size"}, 1, MAX_WIDTH,
                              usual->width);
    out->heads = settings_int(&vision, (setting){"attention.head_count", "num_attention_heads"}, 1,
                              MAX_WIDTH, usual->heads);
    out->layers = settings_int(&vision, (setting){"block_count", "num_hidden_layers"}, 1,
                               MAX_VISION_LAYERS, 12);
    out->epsilon = (float)settings_number(
        &vision, (setting){"attention.layer_norm_epsilon", "layer_norm_eps"}, 0, 1, usual->epsilon);
    out->tiling.tile_size =
        settings_int(&vision, (setting){"image_size", "image_size"}, 1, MAX_TILE_SIZE, 224);
    out->patch_size = settings_int(&vision, (setting){"patch_size", "patch_size"}, 1, 64, 32);
    out->curve = read_activation(&vision, "hidden_act", usual->activation);
    out->shuffle = 1;
    if (out->family == VISION_SMOLVLM) {
        vision.json = source->json;
        out->shuffle =
            settings_int(&vision, (setting){"projector.scale_factor", "scale_factor"}, 1, 8, 2);
    } else {
        out->layers = read_llava_layers(source, &vision, out->layers);
        out->projector_curve = read_activation(source, "projector_hidden_act", "gelu");
        if (settings_flag(&clip, (setting){.gguf = "use_gelu"}, false))
            out->curve = ACTIVATION_GELU;
    }
    int side = out->tiling.tile_size / out->patch_size;
    if (out->width % out->heads || out->width / out->heads > MAX_HEAD_SIZE || out->layers < 1 ||
        side < 1 || side > MAX_PATCHES_A_SIDE || side % out->shuffle)
        settings_fail(source, "the vision tower's sizes do not fit together; download or convert "
                              "the model again");
}

// ---- Preprocessing ----

static void read_colours(const model_settings *source, setting name, const float *usual,
                         float least, float *out) {
    for (size_t c = 0; c < IMAGE_CHANNELS; c++) {
        out[c] = is_given(source, name) ? (float)number_at(source, name, c) : usual[c];
        if (!(out[c] >= least && out[c] <= 1))
            settings_fail(source, "%s must be three numbers from %g to 1", name.json, least);
    }
}

// GGUF lists widths first, and a folder heights. Some old files end the list with zeros.
static void read_grids(const model_settings *source, tiling_rule *out) {
    static const setting GRIDS = {"image_grid_pinpoints", "image_grid_pinpoints"};
    size_t width_at = !settings_are_gguf(source);
    for (size_t at = 0; number_at(source, GRIDS, at) > 0 && settings_ok(source); at += 2) {
        double columns = number_at(source, GRIDS, at + width_at) / out->tile_size;
        double rows = number_at(source, GRIDS, at + !width_at) / out->tile_size;
        bool whole = columns == floor(columns) && rows == floor(rows) && MIN(columns, rows) >= 1;
        if (!whole || columns * rows > MAX_TILES_A_SIDE * MAX_TILES_A_SIDE ||
            out->grid_count == TILING_MAX_GRIDS)
            settings_fail(source, "image_grid_pinpoints must be a few pairs of small multiples of "
                                  "the image size");
        else
            out->grids[out->grid_count++] =
                (image_size){(int)columns * out->tile_size, (int)rows * out->tile_size};
    }
}

// A folder's "size" is a number, or an object with this member.
static int read_edge(const model_settings *source, const char *member, int least, int fallback) {
    model_settings size = section_of(source, source->prefix, "size");
    int most = MAX_TILES_A_SIDE * least;
    if (json_object_is_type(size.json, json_type_object))
        return settings_int(&size, (setting){.json = member}, least, most, fallback);
    return settings_int(source, (setting){"preproc_image_size", "size"}, least, most, fallback);
}

static void read_preprocessing(const model_settings *source, vision_config *out) {
    const struct tower_defaults *usual = &DEFAULTS[out->family];
    tiling_rule *rule = &out->tiling;
    read_colours(source, (setting){"image_mean", "image_mean"}, usual->mean, 0, rule->mean);
    read_colours(source, (setting){"image_std", "image_std"}, usual->deviation, 1e-3F,
                 out->deviation);
    rule->filter = (image_filter)settings_int(source, (setting){.json = "resample"}, FILTER_LANCZOS,
                                              FILTER_BICUBIC, (int)usual->filter);
    if (out->family == VISION_SMOLVLM) {
        rule->kind = TILING_SPLIT;
        rule->edge = read_edge(source, "longest_edge", rule->tile_size,
                               USUAL_TILES_A_SIDE * rule->tile_size);
        rule->whole_only = !settings_flag(source, (setting){.json = "do_image_splitting"}, true);
        return;
    }
    rule->edge = read_edge(source, "shortest_edge", rule->tile_size, rule->tile_size);
    read_grids(source, rule);
    bool pads = settings_flag(source, (setting){.json = "do_pad"}, settings_are_gguf(source));
    rule->kind = rule->grid_count > 0 ? TILING_GRID : pads ? TILING_PAD : TILING_CROP;
    const char *merge = settings_text(source, (setting){.gguf = "mm_patch_merge_type"}, "");
    out->unpads = rule->grid_count > 0 && strcmp(merge, "flat") != 0;
}

// transformers 5 keeps the image processor's settings inside the processor's.
static void read_folder_preprocessing(const model_settings *source, vision_config *out) {
    model_settings file = {.files = source->files, .error = source->error};
    json_object *whole = NULL;
    file.json_file = "processor_config.json";
    if (store_read_json(source->files, file.json_file, &whole, source->error) &&
        !(file.json = json_object_object_get(whole, "image_processor"))) {
        json_object_put(whole);
        whole = NULL;
        file.json_file = "preprocessor_config.json";
        store_read_json(source->files, file.json_file, &whole, source->error);
        file.json = whole;
    }
    if (!file.json)
        settings_fail(source,
                      "preprocessor_config.json is missing; download the whole model again");
    read_preprocessing(&file, out);
    json_object_put(whole);
}

void vision_config_read(const model_settings *source, vision_config *out) {
    out->family = read_family(source);
    read_tower(source, out);
    model_settings vision = section_of(source, "clip.vision", NULL);
    if (settings_are_gguf(source))
        read_preprocessing(&vision, out);
    else if (settings_ok(source))
        read_folder_preprocessing(source, out);
}
