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

bool sampling_defaults_read(store *files, sampling_defaults *out, brisk_error *error) {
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
    json_object_put(source.json);
    return true;
}
