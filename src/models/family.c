#include "models/family.h"

#include <json-c/json_tokener.h>
#include <json-c/linkhash.h>

#include "base/buffer.h"

// Of families that share a GGUF architecture, the first reads it.
static const model_family *const FAMILIES[] = {
    &llama_family,          &mistral_family,     &mixtral_family,  &qwen2_family,
    &qwen3_family,          &qwen3_moe_family,   &qwen3_vl_family, &qwen3_vl_moe_family,
    &qwen3_5_family,        &qwen3_5_moe_family, &gemma3_family,   &gemma4_family,
    &gemma4_unified_family, &gpt_oss_family,     &phi3_family};

enum { FAMILY_COUNT = COUNT_OF(FAMILIES) };

static const char *name_in_files(const model_settings *source, const model_family *family) {
    return settings_are_gguf(source) ? family->architecture : family->name;
}

static bool is_named(const model_settings *source, const model_family *family, const char *name) {
    const char *own = name_in_files(source, family);
    size_t length = strlen(own);
    if (strncmp(name, own, length) != 0)
        return false;
    return !name[length] || (!settings_are_gguf(source) && strcmp(name + length, "_text") == 0);
}

// The first with that name, or FAMILY_COUNT.
static size_t find_family(const model_settings *source, const char *name) {
    size_t index = 0;
    while (index < FAMILY_COUNT && !is_named(source, FAMILIES[index], name))
        index++;
    return index;
}

static void refuse_unknown(const model_settings *source, const char *name) {
    buffer known = {0};
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        if (find_family(source, name_in_files(source, FAMILIES[i])) == i)
            buffer_printf(&known, "%s%s", i ? ", " : "", name_in_files(source, FAMILIES[i]));
    settings_fail(
        source,
        "the architecture \"%.60s\" is not supported; these are: %s, and bert for embeddings", name,
        known.failed ? "(out of memory)" : known.data);
    buffer_free(&known);
}

static void refuse_prequantised(const model_settings *source) {
    model_settings section = settings_section(source, "quantization_config");
    const char *method = settings_text(&section, (setting){.json = "quant_method"}, "another tool");
    if (section.json && strcmp(method, "mxfp4") != 0)
        settings_fail(source,
                      "weights quantised with %.40s are not supported; use a GGUF file of this "
                      "model, or its original weights with --quant",
                      method);
}

static bool wraps_language_model(const char *name) {
    static const char *const WRAPPERS[] = {"llava", "llava_next", "idefics3", "smolvlm"};
    bool wraps = false;
    for (size_t i = 0; i < COUNT_OF(WRAPPERS); i++)
        wraps |= strcmp(name, WRAPPERS[i]) == 0;
    return wraps;
}

static void add_defaults(const model_settings *source, const char *text) {
    if (!text || !source->json)
        return;
    json_object *defaults = json_tokener_parse(text);
    if (!defaults) {
        error_no_memory(source->error);
        return;
    }
    json_object_iter entry;
    json_object_object_foreachC(defaults, entry) {
        if (!json_object_object_get_ex(source->json, entry.key, NULL))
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
    if ((wraps_language_model(name) || find_family(source, name) < FAMILY_COUNT) &&
        json_object_is_type(inner, json_type_object)) {
        source->outer = source->json;
        source->json = inner;
        name = settings_text(source, (setting){.json = "model_type"},
                             wraps_language_model(name) ? "llama" : name);
    }
    source->prefix = name;
    size_t index = find_family(source, name);
    if (index == FAMILY_COUNT)
        refuse_unknown(source, name);
    if (index == FAMILY_COUNT || !settings_ok(source))
        return NULL;
    const model_family *family = FAMILIES[index];
    add_defaults(source, family->defaults);
    if (source->outer)
        add_defaults(source, family->default_sizes);
    return family;
}

void family_read_config(const model_family *family, weight_reader from, decoder_config *config) {
    const model_settings *source = from.source;
    config->layout = family->layout;
    decoder_config_read(from, family->habits, config);
    if (family->configure && settings_ok(source))
        family->configure(source, config);
    rope_demand demand = {config->global.size, config->context, config->asked_context};
    if (settings_ok(source))
        rope_config_read(from, demand, &config->global.rotation);
    if (family->configure_rope && settings_ok(source))
        family->configure_rope(source, config);
}
