#include "models/model.h"

#include <stdlib.h>

// YaRN's users often add it to config.json and leave the stated context as it was.
static int32_t trained_context(const decoder_config *config) {
    const rope_config *rotation = &config->global.rotation;
    double stretched =
        rotation->scaling == ROPE_YARN ? (double)rotation->factor * rotation->original_context : 0;
    return MAX(config->context, (int32_t)MIN(stretched, MAX_CONTEXT_TOKENS));
}

static void build_plan(model *loaded, model_settings *source) {
    const model_family *family = family_identify(source);
    if (!family)
        return;
    loaded->definition = family;
    loaded->family = family->name;
    weight_reader from = {source, &loaded->weights};
    family_read_config(family, from, &loaded->config);
    if (settings_ok(source))
        decoder_build(from, &loaded->config, family->hooks, &loaded->forward);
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
    loaded->has_processor = source.outer != NULL;
    json_object_put(whole);
    if (settings_ok(&source) && loaded->mix)
        quant_mix_apply(loaded->mix, &loaded->config, &loaded->weights, &failure);
    if (!settings_ok(&source)) {
        if (error)
            *error = failure;
        return error_prefix(error, "%s", store_path(loaded->files));
    }
    weights_warn_of_unused(&loaded->weights, loaded->files, loaded->config.layers);
    loaded->trained_context_tokens = trained_context(&loaded->config);
    for (size_t i = 0; i < loaded->weights.count; i++) {
        const tensor *used = loaded->weights.items[i].source;
        if (!loaded->weights.items[i].whole)
            loaded->parameter_count += tensor_columns(used) * tensor_row_count(used);
    }
    return true;
}

model *model_open_plan(const char *path, const model_options *options, brisk_error *error) {
    const char *quant = options->quant;
    const quant_mix *mix = quant ? quant_mix_find(quant, error) : NULL;
    if (quant && !mix)
        return NULL;
    model *loaded = calloc(1, sizeof *loaded);
    if (!loaded) {
        error_no_memory(error);
        return NULL;
    }
    loaded->mix = mix;
    loaded->config.asked_context = options->context_tokens;
    loaded->config.embeds = options->embeds;
    loaded->files = store_open(path, error);
    adapter_base base = {loaded->files, &loaded->weights, &loaded->forward};
    if (loaded->files && read_weights(loaded, error) &&
        adapters_apply(options->adapters, options->adapter_count, &base, error) &&
        sampling_defaults_read(loaded->files, loaded->config.vocabulary_size, &loaded->sampling,
                               error))
        return loaded;
    model_close(loaded);
    return NULL;
}

model *model_open_weights(const char *path, const char *quant, brisk_error *error) {
    return model_open_plan(path, &(model_options){.quant = quant}, error);
}

static bool read_text_parts(model *loaded, const model_options *options, brisk_error *error) {
    loaded->vocabulary = tokenizer_open(loaded->files, error);
    if (!loaded->vocabulary)
        return false;
    if (tokenizer_size(loaded->vocabulary) > loaded->config.vocabulary_size)
        return error_set(error, BRISK_BAD_MODEL,
                         "%s: the tokenizer has %d tokens but the weights have only %d; use the "
                         "tokenizer that the model was trained with",
                         store_path(loaded->files), tokenizer_size(loaded->vocabulary),
                         loaded->config.vocabulary_size);
    vision_partner partner = {loaded->files, loaded->vocabulary, &loaded->forward,
                              options->image_tokens};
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
    model *loaded = model_open_plan(path, options, error);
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
    weights_free(&loaded->weights);
    if (loaded->files)
        store_close(loaded->files);
    free(loaded);
}
