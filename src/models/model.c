#include "models/model.h"

#include <stdlib.h>

#include "store/loading.h"

// YaRN's users often add it to config.json and leave the stated context as it was.
static int32_t trained_context(const decoder_config *config) {
    const rope_config *rotation = &config->rotation;
    double stretched = rotation->scaling == ROPE_YARN
                           ? (double)rotation->factor * rotation->yarn.original_context
                           : 0;
    return MAX(config->context, (int32_t)MIN(stretched, MAX_CONTEXT_TOKENS));
}

static void pair_rows(model *loaded, tensor *shown) {
    bool is_vector = tensor_row_count(shown) == 1;
    int count = (int)shown->dims[!is_vector], dims = loaded->config.rotation.dims;
    struct {
        tensor_view view;
        tensor stored;
        const tensor *source;
        int32_t order[];
    } *made = store_allocate(loaded->files, sizeof *made + count * sizeof(int32_t), NULL);
    if (!made)
        return;
    for (int i = 0; i < count; i++) {
        int within = i % loaded->config.head_size;
        made->order[i] = within < dims ? i - within + within / 2 + within % 2 * (dims / 2) : i;
    }
    made->stored = *shown;
    made->source = &made->stored;
    made->view = (tensor_view){&made->source, 1, is_vector ? NULL : made->order,
                               is_vector ? made->order : NULL};
    shown->view = &made->view;
}

// A folder's queries and keys are read in GGUF's order, so that a model sums in the same order, and
// gives the same bits, in both formats.
static void pair_rope_rows(model *loaded) {
    for (size_t i = 0; i < loaded->weights.count; i++) {
        const weight *used = &loaded->weights.items[i];
        if (used->id.role == WEIGHT_QUERY || used->id.role == WEIGHT_KEY)
            pair_rows(loaded, used->source);
    }
}

static void build_plan(model *loaded, model_settings *source) {
    const model_family *family = family_identify(source);
    if (!family)
        return;
    loaded->definition = family;
    loaded->family = family->name;
    decoder_config *config = &loaded->config;
    config->layout = family->layout;
    decoder_config_read(source, &loaded->weights, config);
    if (family->configure)
        family->configure(source, config);
    if (settings_ok(source))
        decoder_build(source, config, &loaded->weights, &loaded->forward);
    if (family->layout == ROPE_ADJACENT && !settings_are_gguf(source))
        pair_rope_rows(loaded);
}

static bool read_weights(model *loaded, brisk_error *error) {
    brisk_error failure = {0};
    model_settings source = {.files = loaded->files, .json_file = "config.json", .error = &failure};
    if (!store_read_json(loaded->files, source.json_file, &source.json, error))
        return false;
    if (!source.json && !settings_are_gguf(&source))
        settings_fail(&source, "config.json is missing; download the whole model again");
    json_object *whole = source.json;
    build_plan(loaded, &source);
    loaded->has_processor = source.json != whole;
    json_object_put(whole);
    if (settings_ok(&source) && loaded->mix)
        quant_mix_apply(loaded->mix, &loaded->config, &loaded->weights, &failure);
    if (!settings_ok(&source)) {
        if (error)
            *error = failure;
        return error_prefix(error, "%s", store_path(loaded->files));
    }
    weights_warn_of_unused(&loaded->weights, loaded->files);
    loaded->trained_context_tokens = trained_context(&loaded->config);
    for (size_t i = 0; i < loaded->weights.count; i++) {
        const tensor *used = loaded->weights.items[i].source;
        loaded->parameter_count += tensor_columns(used) * tensor_row_count(used);
    }
    return true;
}

model *model_open_weights(const char *path, const char *quant, brisk_error *error) {
    const quant_mix *mix = quant ? quant_mix_find(quant, error) : NULL;
    if (quant && !mix)
        return NULL;
    model *loaded = calloc(1, sizeof *loaded);
    if (!loaded) {
        error_no_memory(error);
        return NULL;
    }
    loaded->mix = mix;
    loaded->files = store_open(path, error);
    if (loaded->files && read_weights(loaded, error) &&
        sampling_defaults_read(loaded->files, &loaded->sampling, error))
        return loaded;
    model_close(loaded);
    return NULL;
}

static bool read_text_parts(model *loaded, const model_options *options, brisk_error *error) {
    loaded->vocabulary = tokenizer_open(loaded->files, error);
    if (!loaded->vocabulary)
        return false;
    if (tokenizer_size(loaded->vocabulary) > loaded->forward.vocabulary_size)
        return error_set(error, BRISK_BAD_MODEL,
                         "%s: the tokenizer has %d tokens but the weights have only %d; use the "
                         "tokenizer that the model was trained with",
                         store_path(loaded->files), tokenizer_size(loaded->vocabulary),
                         loaded->forward.vocabulary_size);
    vision_partner partner = {loaded->files, loaded->vocabulary, &loaded->forward};
    if (options->sees && !vision_open(&partner, options->projector, &loaded->eyes, error))
        return false;
    // The first LLaVA files have no template, and this format gives way to one that is there.
    bool is_llava = loaded->eyes && loaded->eyes->config.family == VISION_LLAVA;
    const char *choice = options->chat_template ? options->chat_template
                         : is_llava             ? "llava-1-6"
                                                : NULL;
    loaded->chat = chat_template_open(loaded->files, loaded->vocabulary, choice, error);
    return loaded->chat != NULL;
}

model *model_open(const char *path, const model_options *options, brisk_error *error) {
    model *loaded = model_open_weights(path, options->quant, error);
    if (loaded && !read_text_parts(loaded, options, error)) {
        model_close(loaded);
        return NULL;
    }
    return loaded;
}

void model_close(model *loaded) {
    if (!loaded)
        return;
    vision_close(loaded->eyes);
    if (loaded->chat)
        chat_template_close(loaded->chat);
    if (loaded->vocabulary)
        tokenizer_close(loaded->vocabulary);
    plan_free(&loaded->forward);
    free(loaded->weights.items);
    if (loaded->files)
        store_close(loaded->files);
    free(loaded);
}
