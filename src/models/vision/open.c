// Finding a model's projector, and checking that the two belong together.
#include <stdlib.h>

#include "base/log.h"
#include "models/vision/parts.h"
#include "store/projectors.h"

void vision_close(vision_model *eyes) {
    if (!eyes)
        return;
    plan_free(&eyes->tower);
    if (eyes->own_files)
        store_close(eyes->own_files);
    free(eyes);
}

const char *vision_name(const vision_model *eyes) {
    static const char *const NAMES[] = {
        [VISION_LLAVA] = "LLaVA 1.5",
        [VISION_SMOLVLM] = "SmolVLM",
        [VISION_GEMMA] = "Gemma 3",
        [VISION_QWEN] = "Qwen3.5",
    };
    if (eyes->config.tap_count > 0)
        return "Qwen3-VL";
    return eyes->config.tiling.kind == TILING_GRID ? "LLaVA 1.6" : NAMES[eyes->config.family];
}

static bool has_token(const tokenizer *vocabulary, const char *spelling) {
    token_list tokens = {0};
    bool whole = tokenizer_encode(vocabulary, spelling, strlen(spelling),
                                  BRISK_TOKENIZE_PARSE_CONTROL, &tokens, NULL) &&
                 tokens.count == 1;
    free(tokens.ids);
    return whole;
}

static bool turns_on_several_axes(const plan *forward) {
    for (const op *step = forward->ops; step < forward->ops + forward->op_count; step++)
        if (step->kind == OP_ATTEND && step->attend.rotation.axes)
            return true;
    return false;
}

#define USE_ITS_OWN "; use the mmproj file that was published with the model"

static void check_match(const model_settings *source, const vision_model *eyes,
                        const vision_partner *partner) {
    int taps = eyes->config.tap_count, made = eyes->tower.vocabulary_size / (1 + taps);
    int width = partner->forward->buffer_widths[PLAN_INPUT_BUFFER];
    int taken = vision_input_width(partner->forward) / width - 1;
    const char *token = vision_telling_token(eyes->config.family);
    if (made != width)
        settings_fail(
            source, "this projector is for a model of width %d, and this model's is %d" USE_ITS_OWN,
            made, width);
    if (token && !has_token(partner->vocabulary, token))
        settings_fail(source,
                      "this projector is %s's, and the model lacks its image tokens" USE_ITS_OWN,
                      vision_name(eyes));
    if (turns_on_several_axes(partner->forward) != (eyes->config.family == VISION_QWEN))
        settings_fail(
            source,
            "this projector is %s's, and the model gives images other positions" USE_ITS_OWN,
            vision_name(eyes));
    if (taps != taken)
        settings_fail(source,
                      "this projector has %d deepstack layers, and the model takes %d" USE_ITS_OWN,
                      taps, taken);
}

// config is a folder's config.json. With none, it takes over the files.
static vision_model *read_vision(store *files, json_object *config, const vision_partner *partner,
                                 brisk_error *error) {
    brisk_error failure = {0};
    model_settings source = {files, "general", config, "config.json", &failure};
    const char *kind = settings_text(&source, (setting){.gguf = "architecture"}, "");
    vision_model *eyes = calloc(1, sizeof *eyes);
    if (!eyes) {
        error_no_memory(error);
        if (!config)
            store_close(files);
        return NULL;
    }
    eyes->files = files;
    eyes->own_files = config ? NULL : files;
    if (!config && strcmp(kind, "clip") != 0)
        settings_fail(&source, "this is not a vision projector; give the model's mmproj GGUF file");
    eyes->config.most_tokens = partner->most_tokens;
    vision_config_read(&source, &eyes->config);
    if (settings_ok(&source))
        (eyes->config.family == VISION_QWEN ? vision_build_qwen : vision_build_clip)(&source, eyes);
    if (settings_ok(&source))
        check_match(&source, eyes, partner);
    if (settings_ok(&source))
        return eyes;
    if (error)
        *error = failure;
    error_prefix(error, "%s", store_path(files));
    vision_close(eyes);
    return NULL;
}

static vision_model *open_file(const char *path, const vision_partner *partner,
                               brisk_error *error) {
    store *files = store_open(path, error);
    return files ? read_vision(files, NULL, partner, error) : NULL;
}

// A tower that brisk cannot run is no reason not to serve text.
static bool go_without(const brisk_error *failure, brisk_error *error) {
    if (failure->status == BRISK_INVALID_ARGUMENT || failure->status == BRISK_OUT_OF_MEMORY)
        return error_set(error, failure->status, "%s", failure->message);
    log_warning("the model will not see images, since %s", failure->message);
    return true;
}

// A folder of downloads may hold other models' projectors.
static bool open_beside(const vision_partner *partner, vision_model **out, brisk_error *error) {
    name_list paths = {0};
    bool ok = projectors_beside(store_path(partner->files), &paths, error);
    brisk_error first_failure = {0};
    for (size_t i = 0; ok && !*out && i < paths.count; i++)
        *out = open_file(paths.names[i], partner, i == 0 ? &first_failure : NULL);
    ok = ok && (*out || paths.count == 0 || go_without(&first_failure, error));
    name_list_free(&paths);
    return ok;
}

static bool open_within(const vision_partner *partner, vision_model **out, brisk_error *error) {
    json_object *config;
    if (!store_read_json(partner->files, "config.json", &config, error))
        return false;
    brisk_error failure = {0};
    bool sees = json_object_object_get(config, "vision_config");
    if (sees)
        *out = read_vision(partner->files, config, partner, &failure);
    json_object_put(config);
    return !sees || *out || go_without(&failure, error);
}

bool vision_open(const vision_partner *partner, const char *wanted, vision_model **out,
                 brisk_error *error) {
    *out = NULL;
    if (wanted)
        return strcmp(wanted, "none") == 0 || (*out = open_file(wanted, partner, error));
    return store_format_of(partner->files) == STORE_GGUF ? open_beside(partner, out, error)
                                                         : open_within(partner, out, error);
}
