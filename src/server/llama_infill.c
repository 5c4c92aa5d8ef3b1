// POST /infill, which is /completion with a prompt that asks for the text between two others.
#include <stdio.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "server/llama.h"
#include "server/prompts.h"

typedef enum marker { PREFIX, SUFFIX, MIDDLE, REPOSITORY, FILE_START, MARKER_COUNT } marker;

// Files from before the fim_ keys have the second. The spellings are Qwen's, StarCoder's,
// DeepSeek's and Code Llama's.
static const struct {
    const char *keys[2];
    const char *spellings[5];
} marker_names[MARKER_COUNT] = {
    [PREFIX] = {{"fim_pre", "prefix"},
                {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "▁<PRE>"}},
    [SUFFIX] = {{"fim_suf", "suffix"},
                {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "▁<SUF>"}},
    [MIDDLE] = {{"fim_mid", "middle"},
                {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "▁<MID>"}},
    [REPOSITORY] = {{"fim_rep"}, {"<|repo_name|>", "<repo_name>"}},
    [FILE_START] = {{"fim_sep"}, {"<|file_sep|>", "<file_sep>"}},
};

typedef struct infill {
    const model *loaded;
    int32_t markers[MARKER_COUNT]; // -1 for those that the model lacks
    json_object *ids;              // the prompt so far
    brisk_error *error;
} infill;

// ---- Finding the markers ----

static int32_t token_of_key(const model *loaded, const char *name) {
    char key[64];
    snprintf(key, sizeof key, "tokenizer.ggml.%s_token_id", name);
    int64_t id;
    bool found = store_int(loaded->files, key, &id);
    return found && id >= 0 && id < tokenizer_size(loaded->vocabulary) ? (int32_t)id : -1;
}

// Leaves *out alone unless the spelling is a control token's.
static bool find_spelling(const infill *self, const char *spelling, int32_t *out) {
    const tokenizer *vocabulary = self->loaded->vocabulary;
    token_list tokens = {0};
    bool encoded = tokenizer_encode(vocabulary, spelling, strlen(spelling),
                                    BRISK_TOKENIZE_PARSE_CONTROL, &tokens, self->error);
    if (encoded && tokens.count == 1 && tokenizer_is_control(vocabulary, tokens.ids[0]))
        *out = tokens.ids[0];
    free(tokens.ids);
    return encoded;
}

static bool find_marker(infill *self, marker wanted) {
    const char *const *keys = marker_names[wanted].keys;
    const char *const *spellings = marker_names[wanted].spellings;
    int32_t token = -1;
    for (size_t i = 0; token < 0 && i < COUNT_OF(marker_names->keys) && keys[i]; i++)
        token = token_of_key(self->loaded, keys[i]);
    for (size_t i = 0; token < 0 && i < COUNT_OF(marker_names->spellings) && spellings[i]; i++)
        if (!find_spelling(self, spellings[i], &token))
            return false;
    self->markers[wanted] = token;
    return true;
}

static bool find_markers(infill *self) {
    for (marker each = 0; each < MARKER_COUNT; each++)
        if (!find_marker(self, each))
            return false;
    return (self->markers[PREFIX] >= 0 && self->markers[SUFFIX] >= 0 &&
            self->markers[MIDDLE] >= 0) ||
           error_set(self->error, BRISK_BAD_MODEL,
                     "this model has no fill-in-the-middle tokens; serve a code model, such as "
                     "Qwen2.5-Coder, or use /completion");
}

// ---- Building the prompt ----

static bool add_token(infill *self, int32_t token) {
    if (json_object_array_length(self->ids) == MAX_JSON_VALUES) // as for a body's own array
        return error_field(self->error, "", "the texts come to over %d tokens", MAX_JSON_VALUES);
    return json_append(self->ids, json_object_new_int(token)) || error_no_memory(self->error);
}

static bool is_marker(const infill *self, int32_t token) {
    for (marker each = 0; each < MARKER_COUNT; each++)
        if (self->markers[each] == token)
            return true;
    return false;
}

// A file may name a marker that is no control token, which text can then match. That is spelled
// out in two pieces.
static bool add_text(infill *self, const char *text, size_t length) {
    const tokenizer *vocabulary = self->loaded->vocabulary;
    token_list tokens = {0};
    bool added = tokenizer_encode(vocabulary, text, length, 0, &tokens, self->error);
    for (size_t i = 0; added && i < tokens.count; i++) {
        text_view bytes = tokenizer_bytes(vocabulary, tokens.ids[i]);
        if (is_marker(self, tokens.ids[i]) && bytes.length > 1 && bytes.length <= length)
            added = add_text(self, bytes.data, bytes.length - 1) &&
                    add_text(self, bytes.data + bytes.length - 1, 1);
        else
            added = add_token(self, tokens.ids[i]);
    }
    free(tokens.ids);
    return added;
}

static bool add_field(infill *self, field text) {
    if (!text.value)
        return true;
    return field_expect(&text, json_type_string) &&
           add_text(self, json_object_get_string(text.value), field_length(&text));
}

// A marker and a name on one line, if the model has the marker.
static bool add_heading(infill *self, marker kind, const char *name) {
    if (self->markers[kind] < 0)
        return true;
    buffer line = {0};
    buffer_printf(&line, "%s\n", name);
    bool added = line.failed ? error_no_memory(self->error)
                             : add_token(self, self->markers[kind]) &&
                                   add_text(self, line.data, line.length);
    buffer_free(&line);
    return added;
}

static bool add_extra_file(infill *self, const field *file) {
    field text = field_member(file, "text");
    const char *name = "other";
    return field_expect(file, json_type_object) && field_require(&text) &&
           field_string(field_member(file, "filename"), &name) &&
           add_heading(self, FILE_START, name) && add_field(self, text) &&
           (self->markers[FILE_START] >= 0 || add_text(self, "\n\n", 2));
}

// Models that know of several files were trained on a repository's name, then each file under its
// own, with the one to fill in last.
static bool add_extra_files(infill *self, field files) {
    if (field_count(&files) == 0)
        return field_expect(&files, json_type_array);
    if (!add_heading(self, REPOSITORY, "project"))
        return false;
    for (size_t i = 0; i < field_count(&files); i++) {
        field file = field_item(&files, i);
        if (!add_extra_file(self, &file))
            return false;
    }
    return add_heading(self, FILE_START, "current");
}

// `prompt` is the start of the cursor's line, so it ends the prefix.
static bool build_prompt(infill *self, const field *body) {
    const tokenizer *vocabulary = self->loaded->vocabulary;
    field prefix = field_member(body, "input_prefix"), suffix = field_member(body, "input_suffix");
    return field_require(&prefix) && field_require(&suffix) &&
           (!tokenizer_adds_bos(vocabulary) || add_token(self, tokenizer_bos(vocabulary))) &&
           add_extra_files(self, field_member(body, "input_extra")) &&
           add_token(self, self->markers[PREFIX]) && add_field(self, prefix) &&
           add_field(self, field_member(body, "prompt")) &&
           add_token(self, self->markers[SUFFIX]) && add_field(self, suffix) &&
           add_token(self, self->markers[MIDDLE]);
}

bool llama_serve_infill(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    infill self = {.loaded = call->engine->loaded, .ids = json_object_new_array(), .error = error};
    if (!self.ids)
        return error_no_memory(error);
    if (!find_markers(&self) || !build_prompt(&self, &body) ||
        !(json_object_object_add(call->json, "prompt", self.ids) == 0 || error_no_memory(error))) {
        json_object_put(self.ids);
        return false;
    }
    // Editors always send these, and without them a suggestion is only longer.
    json_object_object_del(call->json, "n_indent");
    json_object_object_del(call->json, "t_max_predict_ms");
    return llama_serve_completion(call, error);
}
