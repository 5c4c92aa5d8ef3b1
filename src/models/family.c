#include "models/family.h"

#include <json-c/json_tokener.h>
#include <json-c/linkhash.h>

#include "base/buffer.h"

// Of families that share a GGUF architecture, the first reads it.
static const model_family *const FAMILIES[] = {&llama_family, &mistral_family, &qwen2_family,
                                               &qwen3_family};

static void refuse_unknown(const model_settings *source, const char *name) {
    buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", FAMILIES[i]->name);
    settings_fail(source, "the architecture \"%.60s\" is not supported; these are: %s", name,
                  known.failed ? "(out of memory)" : known.data);
    buffer_free(&known);
}

static void refuse_experts(const model_settings *source, const char *name) {
    static const setting COUNTS[] = {{"expert_count", "num_local_experts"},
                                     {.json = "num_experts"},
                                     {.json = "n_routed_experts"}};
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++)
        if (settings_int(source, COUNTS[i], 0, INT32_MAX, 0) > 1)
            settings_fail(source,
                          "this %.60s model is a mixture of experts, which is not "
                          "supported; choose a dense model",
                          name);
}

static void refuse_prequantised(const model_settings *source) {
    model_settings section = *source;
    section.json = settings_json(source, "quantization_config");
    if (section.json)
        settings_fail(source,
                      "weights quantised with %.40s are not supported; use a GGUF file of this "
                      "model, or its original weights with --quant",
                      settings_text(&section, (setting){.json = "quant_method"}, "another tool"));
}

static bool wraps_language_model(const char *name) {
    static const char *const WRAPPERS[] = {"llava", "llava_next", "idefics3", "smolvlm"};
    bool wraps = false;
    for (size_t i = 0; i < COUNT_OF(WRAPPERS); i++)
        wraps |= strcmp(name, WRAPPERS[i]) == 0;
    return wraps;
}

static void add_defaults(const model_settings *source, const model_family *family) {
    json_object *defaults = family->defaults ? json_tokener_parse(family->defaults) : NULL;
    if (!defaults)
        return;
    json_object_iter entry;
    json_object_object_foreachC(defaults, entry) {
        if (!settings_json(source, entry.key))
            json_object_object_add(source->json, entry.key, json_object_get(entry.val));
    }
    json_object_put(defaults);
}

const model_family *family_identify(model_settings *source) {
    bool gguf = settings_are_gguf(source);
    source->prefix = "general";
    const char *name = settings_text(source, (setting){"architecture", "model_type"}, NULL);
    if (!name) {
        settings_fail(source, "%s is missing, so this is not a language model that brisk can read",
                      gguf ? "general.architecture" : "\"model_type\" in config.json");
        return NULL;
    }
    refuse_prequantised(source);
    json_object *inner = settings_json(source, "text_config");
    bool wrapped = wraps_language_model(name) && json_object_is_type(inner, json_type_object);
    if (wrapped) {
        source->json = inner;
        name = settings_text(source, (setting){.json = "model_type"}, "llama");
    }
    source->prefix = name;
    refuse_experts(source, name);
    for (size_t i = 0; i < COUNT_OF(FAMILIES) && settings_ok(source); i++) {
        if (strcmp(name, gguf ? FAMILIES[i]->architecture : FAMILIES[i]->name) != 0)
            continue;
        if (wrapped)
            add_defaults(source, FAMILIES[i]);
        return FAMILIES[i];
    }
    refuse_unknown(source, name);
    return NULL;
}
