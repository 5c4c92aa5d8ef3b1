// Reading how a model pools and how long its texts may be, from GGUF's keys or from the files that
// sentence-transformers keeps beside the weights.
#include <json-c/json_tokener.h>
#include <stdio.h>
#include <stdlib.h>

#include "models/embedding/parts.h"

// The same settings, read from another of the folder's files. The caller releases its json.
static model_settings other_file(const model_settings *source, const char *name) {
    model_settings other = *source;
    other.json_file = name;
    other.json = NULL;
    if (settings_ok(source))
        store_read_json(source->files, name, &other.json, source->error);
    return other;
}

static const char *json_text(json_object *object, const char *key) {
    json_object *value = json_object_object_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static pooling_kind read_pooling(const model_settings *source, const char *folder) {
    static const struct {
        const char *name;
        const char *old_flag;
        pooling_kind kind;
    } MODES[] = {
        {"mean", "pooling_mode_mean_tokens", POOLING_MEAN},
        {"cls", "pooling_mode_cls_token", POOLING_FIRST},
        {"lasttoken", "pooling_mode_lasttoken", POOLING_LAST},
        {"max", "pooling_mode_max_tokens", POOLING_NONE},
        {"weightedmean", "pooling_mode_weightedmean_tokens", POOLING_NONE},
        {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", POOLING_NONE},
    };
    if (folder && strstr(folder, ".."))
        settings_fail(source, "modules.json names a folder outside the model's");
    char name[128];
    snprintf(name, sizeof name, "%.100s/config.json", folder && *folder ? folder : ".");
    model_settings file = other_file(source, name);
    if (!file.json)
        settings_fail(source, "%s is missing; download the whole model again", name);
    const char *mode = json_text(file.json, "pooling_mode");
    pooling_kind found = POOLING_NONE;
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(MODES); i++) {
        if (mode ? strcmp(mode, MODES[i].name) == 0
                 : settings_flag(&file, (setting){.json = MODES[i].old_flag}, false)) {
            found = MODES[i].kind;
            count++;
        }
    }
    json_object_put(file.json);
    if (count != 1 || found == POOLING_NONE)
        settings_fail(source,
                      "%s asks for a pooling that is not supported; mean, cls and lasttoken are",
                      name);
    return found;
}

static void read_module(const model_settings *source, json_object *module, recipe *out) {
    const char *type = json_text(module, "type");
    const char *kind = !type ? "" : strrchr(type, '.') ? strrchr(type, '.') + 1 : type;
    if (strcmp(kind, "Pooling") == 0)
        out->pooling = read_pooling(source, json_text(module, "path"));
    else if (strcmp(kind, "LogitScore") == 0)
        out->pooling = POOLING_RANK;
    else if (strcmp(kind, "Transformer") != 0 && strcmp(kind, "Normalize") != 0)
        settings_fail(source, "modules.json has a \"%.60s\" module, which is not supported", kind);
}

static void read_modules(const model_settings *source, recipe *out) {
    char *text = NULL;
    if (!settings_ok(source) ||
        !store_read_file(source->files, "modules.json", &text, NULL, source->error) || !text)
        return;
    json_object *modules = json_tokener_parse(text);
    if (!json_object_is_type(modules, json_type_array))
        settings_fail(source, "modules.json is not a list; download the model again");
    for (size_t i = 0; settings_ok(source) && i < json_object_array_length(modules); i++)
        read_module(source, json_object_array_get_idx(modules, i), out);
    json_object_put(modules);
    free(text);
}

// Newer folders leave it to the tokenizer, whose way of saying "no limit" is a huge number.
static int32_t read_usual_tokens(const model_settings *source) {
    static const char *const PLACES[][2] = {{"sentence_bert_config.json", "max_seq_length"},
                                            {"tokenizer_config.json", "model_max_length"}};
    double length = 0;
    for (size_t i = 0; length == 0 && i < COUNT_OF(PLACES); i++) {
        model_settings file = other_file(source, PLACES[i][0]);
        length = json_object_get_double(settings_json(&file, PLACES[i][1]));
        json_object_put(file.json);
    }
    return length >= 1 && length <= INT32_MAX ? (int32_t)length : 0;
}

// The place of the setting has moved twice. A sigmoid is the default.
static bool read_squashing(const model_settings *source) {
    model_settings file = other_file(source, "config_sentence_transformers.json");
    const char *curve = json_text(file.json, "activation_fn");
    if (!curve)
        curve = json_text(settings_json(source, "sentence_transformers"), "activation_fn");
    if (!curve)
        curve = json_text(source->json, "sbert_ce_default_activation_function");
    bool squashes = !curve || !path_has_suffix(curve, "Identity");
    json_object_put(file.json);
    return squashes;
}

recipe recipe_read(const model_settings *source) {
    recipe out = {.is_bert = strcmp(source->prefix, "bert") == 0};
    // Some chat models have the key too, as 0 or as -1 in either sign.
    double stated = settings_number(source, (setting){.gguf = "pooling_type"}, -1, UINT32_MAX, 0);
    out.pooling = stated > 0 && stated <= POOLING_RANK ? (pooling_kind)stated : POOLING_NONE;
    read_modules(source, &out);
    if (out.is_bert && out.pooling == POOLING_NONE)
        out.pooling = bert_find(source, (setting){"cls.output", "classifier"}, 0, false)
                          ? POOLING_RANK
                          : POOLING_MEAN;
    if (out.pooling != POOLING_NONE && !settings_are_gguf(source)) {
        out.usual_tokens = read_usual_tokens(source);
        out.squashes = read_squashing(source);
    }
    return out;
}
