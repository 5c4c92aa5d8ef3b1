// Finding a model's projector, and checking that the two belong together.
#include <stdlib.h>

#include "base/log.h"
#include "models/vision/parts.h"
#include "store/projectors.h"

void vision_close(vision_model *eyes) {
    if (!eyes)
        return;
    plan_free(&eyes->tower);
    free(eyes->positions);
    free(eyes->output_rows);
    free((void *)eyes->patch_matrix.data);
    free((void *)eyes->position_table.data);
    free(eyes->newline);
    if (eyes->own_files)
        store_close(eyes->own_files);
    free(eyes);
}

const char *vision_name(const vision_model *eyes) {
    if (eyes->config.family == VISION_SMOLVLM)
        return "SmolVLM";
    return eyes->config.tiling.kind == TILING_GRID ? "LLaVA 1.6" : "LLaVA 1.5";
}

static bool has_token(const tokenizer *vocabulary, const char *spelling) {
    token_list tokens = {0};
    bool whole = tokenizer_encode(vocabulary, spelling, strlen(spelling),
                                  BRISK_TOKENIZE_PARSE_CONTROL, &tokens, NULL) &&
                 tokens.count == 1;
    free(tokens.ids);
    return whole;
}

static void check_match(const model_settings *source, const vision_model *eyes,
                        const vision_partner *partner) {
    if (eyes->tower.vocabulary_size != partner->forward->buffer_widths[PLAN_INPUT_BUFFER])
        settings_fail(source,
                      "this projector is for a model of width %d, and this model's is %d; use the "
                      "mmproj file that was published with the model",
                      eyes->tower.vocabulary_size,
                      partner->forward->buffer_widths[PLAN_INPUT_BUFFER]);
    if (eyes->config.family == VISION_SMOLVLM && !has_token(partner->vocabulary, VISION_TILE_TOKEN))
        settings_fail(source, "this projector is SmolVLM's, and the model lacks its image tokens; "
                              "use the mmproj file that was published with the model");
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
    vision_config_read(&source, &eyes->config);
    if (settings_ok(&source))
        vision_tower_build(&source, eyes);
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

// A folder of downloads may hold other models' projectors, which are no reason not to start.
static bool open_beside(const vision_partner *partner, vision_model **out, brisk_error *error) {
    name_list paths = {0};
    bool listed = projectors_beside(store_path(partner->files), &paths, error);
    brisk_error first_failure;
    for (size_t i = 0; listed && !*out && i < paths.count; i++)
        *out = open_file(paths.names[i], partner, i == 0 ? &first_failure : NULL);
    if (listed && !*out && paths.count > 0)
        log_warning("the model will not see images, since %s", first_failure.message);
    name_list_free(&paths);
    return listed;
}

static bool open_within(const vision_partner *partner, vision_model **out, brisk_error *error) {
    json_object *config;
    if (!store_read_json(partner->files, "config.json", &config, error))
        return false;
    bool sees = json_object_object_get(config, "vision_config");
    if (sees)
        *out = read_vision(partner->files, config, partner, error);
    json_object_put(config);
    return !sees || *out;
}

bool vision_open(const vision_partner *partner, const char *wanted, vision_model **out,
                 brisk_error *error) {
    *out = NULL;
    if (wanted)
        return strcmp(wanted, "none") == 0 || (*out = open_file(wanted, partner, error));
    return store_format_of(partner->files) == STORE_GGUF ? open_beside(partner, out, error)
                                                         : open_within(partner, out, error);
}
