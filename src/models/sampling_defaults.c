#include "models/sampling_defaults.h"

#include "base/log.h"
#include "models/settings.h"

static double read_advice(model_settings source, const char *gguf, const char *json, double least,
                          double most) {
    brisk_error ignored = {0};
    source.error = &ignored;
    double value = settings_number(&source, (setting){gguf, json}, least, most, -1);
    if (settings_ok(&source))
        return value;
    log_warning("ignoring one of the model's sampling defaults: %s", ignored.message);
    return -1;
}

static void read_banned(model_settings source, int32_t vocabulary_size, sampling_defaults *out) {
    static const setting BANNED = {"suppress_tokens", "suppress_tokens"};
    brisk_error ignored = {0};
    source.error = &ignored;
    source.prefix = "tokenizer.ggml";
    const meta_value *meta = settings_meta(&source, BANNED.gguf);
    json_object *json = settings_json(&source, BANNED.json);
    size_t count = json_object_is_type(json, json_type_array) ? json_object_array_length(json)
                   : meta                                     ? meta->count
                                                              : 0;
    if (count > MAX_BANNED_TOKENS)
        settings_fail(&source, "there are more than %d", MAX_BANNED_TOKENS);
    for (int i = 0; (size_t)i < count && settings_ok(&source); i++)
        out->banned[i] = (int32_t)settings_number_at(&source, BANNED, i, 0, vocabulary_size - 1, 0);
    if (settings_ok(&source))
        out->banned_count = (int32_t)count;
    else
        log_warning("ignoring the model's suppress_tokens: %s", ignored.message);
}

bool sampling_defaults_read(store *files, int32_t vocabulary_size, sampling_defaults *out,
                            brisk_error *error) {
    model_settings source = {
        .files = files, .prefix = "general.sampling", .json_file = "generation_config.json"};
    if (!store_read_json(files, source.json_file, &source.json, error))
        return false;
    *out = (sampling_defaults){
        .temperature = (float)read_advice(source, "temp", "temperature", 0, 100),
        .top_k = (int32_t)read_advice(source, "top_k", "top_k", 0, INT32_MAX),
        .top_p = (float)read_advice(source, "top_p", "top_p", 1e-6, 1),
        .min_p = (float)read_advice(source, "min_p", "min_p", 0, 1),
        .repeat_penalty =
            (float)read_advice(source, "penalty_repeat", "repetition_penalty", 0.01, 100),
    };
    read_banned(source, vocabulary_size, out);
    json_object_put(source.json);
    return true;
}
