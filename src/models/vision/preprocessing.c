// Reading how a model's images are scaled, cut and coloured.
#include <math.h>

#include "models/vision/parts.h"

enum {
    MAX_TILES_A_SIDE = 8,
    USUAL_TILES_A_SIDE = 4, // SmolVLM's, which early mmproj files do not state
    // Of a Qwen image. Its processor allows 16,384, but attention's cost grows with the square.
    USUAL_LEAST_TOKENS = 64,
    USUAL_MOST_TOKENS = 1024,
};

static const float HALVES[IMAGE_CHANNELS] = {0.5F, 0.5F, 0.5F};
static const float CLIP_MEAN[IMAGE_CHANNELS] = {0.48145466F, 0.4578275F, 0.40821073F};
static const float CLIP_DEVIATION[IMAGE_CHANNELS] = {0.26862954F, 0.26130258F, 0.27577711F};

// What transformers supplies when a setting is left out.
static const struct processor_defaults {
    image_filter filter;
    const float *mean;
    const float *deviation;
} DEFAULTS[] = {
    [VISION_LLAVA] = {FILTER_BICUBIC, CLIP_MEAN, CLIP_DEVIATION},
    [VISION_SMOLVLM] = {FILTER_LANCZOS, HALVES, HALVES},
    [VISION_GEMMA] = {FILTER_BILINEAR, HALVES, HALVES},
    [VISION_QWEN] = {FILTER_BICUBIC, CLIP_MEAN, CLIP_DEVIATION},
};

static bool is_given(const model_settings *source, setting name) {
    return settings_meta(source, name.gguf) || settings_json(source, name.json);
}

static void read_colours(const model_settings *source, setting name, const float *usual,
                         float least, float *out) {
    for (size_t c = 0; c < IMAGE_CHANNELS; c++) {
        out[c] = is_given(source, name) ? (float)vision_number_at(source, name, c) : usual[c];
        if (!(out[c] >= least && out[c] <= 1))
            settings_fail(source, "%s must be three numbers from %g to 1", name.json, least);
    }
}

// GGUF lists widths first, and a folder heights. Some old files end the list with zeros.
static void read_grids(const model_settings *source, tiling_rule *out) {
    static const setting GRIDS = {"image_grid_pinpoints", "image_grid_pinpoints"};
    size_t width_at = !settings_are_gguf(source);
    for (size_t at = 0; vision_number_at(source, GRIDS, at) > 0 && settings_ok(source); at += 2) {
        double columns = vision_number_at(source, GRIDS, at + width_at) / out->tile_size;
        double rows = vision_number_at(source, GRIDS, at + !width_at) / out->tile_size;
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
    model_settings size = vision_section(source, source->prefix, "size");
    int most = MAX_TILES_A_SIDE * least;
    if (json_object_is_type(size.json, json_type_object))
        return settings_int(&size, (setting){.json = member}, least, most, fallback);
    return settings_int(source, (setting){"preproc_image_size", "size"}, least, most, fallback);
}

static void read_llava_tiling(const model_settings *source, vision_config *out) {
    tiling_rule *rule = &out->tiling;
    rule->edge = read_edge(source, "shortest_edge", rule->tile_size, rule->tile_size);
    read_grids(source, rule);
    bool pads = settings_flag(source, (setting){.json = "do_pad"}, settings_are_gguf(source));
    rule->kind = rule->grid_count > 0 ? TILING_GRID : pads ? TILING_PAD : TILING_CROP;
    const char *merge = settings_text(source, (setting){.gguf = "mm_patch_merge_type"}, "");
    out->unpads = rule->grid_count > 0 && strcmp(merge, "flat") != 0;
}

static void read_smolvlm_tiling(const model_settings *source, tiling_rule *rule) {
    rule->kind = TILING_SPLIT;
    rule->edge =
        read_edge(source, "longest_edge", rule->tile_size, USUAL_TILES_A_SIDE * rule->tile_size);
    rule->whole_only = !settings_flag(source, (setting){.json = "do_image_splitting"}, true);
}

// Qwen's processor keeps areas in "size", under the names of edges, or else beside it.
static double read_area(const model_settings *source, setting name, const char *member,
                        double fallback) {
    model_settings size = vision_section(source, source->prefix, "size");
    fallback = settings_number(&size, (setting){.json = member}, 1, 1e12, fallback);
    return settings_number(source, name, 1, 1e12, fallback);
}

static void read_qwen_tiling(const model_settings *source, int most_tokens, tiling_rule *rule) {
    double token = rule->tile_size * rule->tile_size;
    double limit = fmin(most_tokens * token, IMAGE_MAX_PIXELS);
    double most =
        read_area(source, (setting){"image_max_pixels", "max_pixels"}, "longest_edge", limit);
    double least = read_area(source, (setting){"image_min_pixels", "min_pixels"}, "shortest_edge",
                             USUAL_LEAST_TOKENS * token);
    rule->kind = TILING_AREA;
    rule->most_area = (int)fmax(fmin(most, limit), token);
    rule->least_area = (int)fmin(least, rule->most_area);
}

static void read_preprocessing(const model_settings *source, vision_config *out) {
    const struct processor_defaults *usual = &DEFAULTS[out->family];
    tiling_rule *rule = &out->tiling;
    read_colours(source, (setting){"image_mean", "image_mean"}, usual->mean, 0, rule->mean);
    read_colours(source, (setting){"image_std", "image_std"}, usual->deviation, 1e-3F,
                 out->deviation);
    rule->filter = (image_filter)settings_int(source, (setting){.json = "resample"}, FILTER_LANCZOS,
                                              FILTER_BICUBIC, (int)usual->filter);
    switch (out->family) {
    case VISION_LLAVA:
        read_llava_tiling(source, out);
        break;
    case VISION_SMOLVLM:
        read_smolvlm_tiling(source, rule);
        break;
    case VISION_GEMMA:
        rule->kind = TILING_SQUARE;
        break;
    case VISION_QWEN:
        read_qwen_tiling(source, out->most_tokens ? out->most_tokens : USUAL_MOST_TOKENS, rule);
        break;
    }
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

void vision_preprocessing_read(const model_settings *source, vision_config *out) {
    model_settings vision = vision_section(source, "clip.vision", NULL);
    if (settings_are_gguf(source))
        read_preprocessing(&vision, out);
    else
        read_folder_preprocessing(source, out);
}
