// Finds the chat templates and the special tokens' spellings in a model's files.
#include <json-c/json_object_iterator.h>
#include <stdlib.h>

#include "text/chat.h"

// Everything in it is owned, and NULL until found.
typedef struct findings {
    char *source;
    char *tool_source;
    json_object *special_tokens;
} findings;

// The first source found stays, and an empty one counts as none.
static bool keep_source(char **slot, const char *source, brisk_error *error) {
    if (*slot || !source || !*source)
        return true;
    *slot = strdup(source);
    return *slot || error_no_memory(error);
}

static bool keep_token(findings *found, const char *name, text_view spelling, brisk_error *error) {
    if (spelling.length == 0 || json_object_object_get(found->special_tokens, name))
        return true;
    json_object *text = json_object_new_string_len(spelling.data, (int)spelling.length);
    if (text && json_object_object_add(found->special_tokens, name, text) == 0)
        return true;
    json_object_put(text);
    return error_no_memory(error);
}

static bool keep_token_id(findings *found, const char *name, const tokenizer *vocabulary,
                          int64_t id, brisk_error *error) {
    return id < 0 || id >= tokenizer_size(vocabulary) ||
           keep_token(found, name, tokenizer_bytes(vocabulary, (int32_t)id), error);
}

static bool search_gguf(findings *found, const store *files, const tokenizer *vocabulary,
                        brisk_error *error) {
    static const char *const tokens[][2] = {
        {"unk_token", "tokenizer.ggml.unknown_token_id"},
        {"pad_token", "tokenizer.ggml.padding_token_id"},
        {"sep_token", "tokenizer.ggml.seperator_token_id"}, // as GGUF spells it
        {"mask_token", "tokenizer.ggml.mask_token_id"},
    };
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        int64_t id;
        if (store_int(files, tokens[i][1], &id) &&
            !keep_token_id(found, tokens[i][0], vocabulary, id, error))
            return false;
    }
    return keep_source(&found->source, store_string(files, "tokenizer.chat_template"), error) &&
           keep_source(&found->tool_source, store_string(files, "tokenizer.chat_template.tool_use"),
                       error);
}

static const char *string_of(json_object *json) {
    return json_object_is_type(json, json_type_string) ? json_object_get_string(json) : NULL;
}

static json_object *member_of(json_object *json, const char *key) {
    return json_object_is_type(json, json_type_object) ? json_object_object_get(json, key) : NULL;
}

// "chat_template" is a string, or a list of templates with names.
static bool keep_config_sources(findings *found, json_object *config, brisk_error *error) {
    json_object *given = member_of(config, "chat_template");
    if (!json_object_is_type(given, json_type_array))
        return keep_source(&found->source, string_of(given), error);
    for (size_t i = 0; i < json_object_array_length(given); i++) {
        json_object *entry = json_object_array_get_idx(given, i);
        const char *name = string_of(member_of(entry, "name"));
        const char *source = string_of(member_of(entry, "template"));
        if (name && strcmp(name, "default") == 0 && !keep_source(&found->source, source, error))
            return false;
        if (name && strcmp(name, "tool_use") == 0 &&
            !keep_source(&found->tool_source, source, error))
            return false;
    }
    return true;
}

// A special token is a key that ends in "_token", with a string or an object that has "content".
static bool keep_config_tokens(findings *found, json_object *config, brisk_error *error) {
    if (!json_object_is_type(config, json_type_object))
        return true;
    struct json_object_iterator end = json_object_iter_end(config);
    for (struct json_object_iterator at = json_object_iter_begin(config);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        const char *name = json_object_iter_peek_name(&at);
        const char *suffix = strrchr(name, '_');
        json_object *token = json_object_iter_peek_value(&at);
        json_object *content = member_of(token, "content");
        const char *spelling = string_of(content ? content : token);
        if (suffix && strcmp(suffix, "_token") == 0 && spelling &&
            !keep_token(found, name, (text_view){spelling, strlen(spelling)}, error))
            return false;
    }
    return true;
}

static bool search_text_file(char **slot, const store *files, const char *name,
                             brisk_error *error) {
    char *source = NULL;
    size_t length;
    bool ok =
        store_read_file(files, name, &source, &length, error) && keep_source(slot, source, error);
    free(source);
    return ok;
}

static bool search_config(findings *found, const store *files, const char *name,
                          brisk_error *error) {
    json_object *config = NULL;
    bool ok = store_read_json(files, name, &config, error) &&
              keep_config_sources(found, config, error) && keep_config_tokens(found, config, error);
    json_object_put(config);
    return ok;
}

static bool search_folder(findings *found, const store *files, brisk_error *error) {
    return search_text_file(&found->source, files, "chat_template.jinja", error) &&
           search_text_file(&found->tool_source, files, "additional_chat_templates/tool_use.jinja",
                            error) &&
           search_config(found, files, "chat_template.json", error) &&
           search_config(found, files, "tokenizer_config.json", error) &&
           search_config(found, files, "special_tokens_map.json", error);
}

static bool search(findings *found, const store *files, const tokenizer *vocabulary,
                   brisk_error *error) {
    if (!found->special_tokens)
        return error_no_memory(error);
    bool ok = store_format_of(files) == STORE_GGUF ? search_gguf(found, files, vocabulary, error)
                                                   : search_folder(found, files, error);
    return ok && keep_token_id(found, "bos_token", vocabulary, tokenizer_bos(vocabulary), error) &&
           keep_token_id(found, "eos_token", vocabulary, tokenizer_eos(vocabulary), error);
}

// A folder's tokenizer adds no BOS to a chat, so a named format spells it out if the model uses
// one.
static chat_template *open_chosen(chat_format chosen, const tokenizer *vocabulary,
                                  json_object *special_tokens, brisk_error *error) {
    bool needs_bos = chosen.names[0] && tokenizer_adds_bos(vocabulary);
    buffer source = {0};
    buffer_printf(&source, "%s%s", needs_bos ? "{{ bos_token }}" : "", chosen.source);
    chosen.source = source.data;
    chat_template *format = NULL;
    if (source.failed)
        error_no_memory(error);
    else
        format = chat_template_from_format(&chosen, special_tokens, error);
    buffer_free(&source);
    return format;
}

chat_template *chat_template_open(const store *files, const tokenizer *vocabulary,
                                  const char *choice, brisk_error *error) {
    chat_format chosen;
    if (!chat_format_choose(choice, &chosen, error))
        return NULL;
    findings found = {.special_tokens = json_object_new_object()};
    chat_template *format = NULL;
    if (search(&found, files, vocabulary, error)) {
        const char *own = found.source ? found.source : found.tool_source;
        format = chosen.source && !(chosen.yields && own)
                     ? open_chosen(chosen, vocabulary, found.special_tokens, error)
                     : chat_template_new(own, found.tool_source, found.special_tokens, error);
    }
    free(found.source);
    free(found.tool_source);
    json_object_put(found.special_tokens);
    return format;
}
