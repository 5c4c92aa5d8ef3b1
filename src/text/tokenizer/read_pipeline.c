// Reads the steps that a tokenizer.json describes. Any that brisk would not follow exactly is
// refused by name.
#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

typedef struct pipeline_reader {
    tokenizer *out;
    token_alphabet alphabet; // set by the step that rewrites text into it
    brisk_error *error;
} pipeline_reader;

typedef bool step_reader(pipeline_reader *reader, json_object *step);

// The JSON parser has bounded the nesting.
static bool read_steps(pipeline_reader *reader, json_object *step, const char *list_key,
                       step_reader *read_step) {
    if (!field_is(step, "type", "Sequence"))
        return !step || read_step(reader, step);
    json_object *list = field(step, list_key);
    for (size_t i = 0; i < item_count(list); i++)
        if (!read_steps(reader, item_at(list, i), list_key, read_step))
            return false;
    return true;
}

static bool read_normalizer(pipeline_reader *reader, json_object *step) {
    normalizer *rules = &reader->out->normalization;
    if (field_is(step, "type", "NFC"))
        rules->composes = true;
    else if (field_is(step, "type", "Prepend") && field_is(step, "prepend", SPACE_MARK) &&
             !rules->prepends_space)
        rules->prepends_space = true;
    else if (field_is(step, "type", "Replace") && field_is(field(step, "pattern"), "String", " ") &&
             field_is(step, "content", SPACE_MARK))
        reader->alphabet = ALPHABET_TEXT;
    else
        return refuse_component(reader->error, "normalizer", step);
    return true;
}

static bool refuse_pre_tokenizer(pipeline_reader *reader, json_object *step) {
    return refuse_component(reader->error, "pre-tokenizer", step);
}

static bool add_stage(pipeline_reader *reader, const char *pattern, bool drops_unmatched) {
    return splitter_add(&reader->out->words, pattern, drops_unmatched, reader->error);
}

static bool read_split(pipeline_reader *reader, json_object *step) {
    json_object *pattern = field(step, "pattern");
    bool inverts = flag_field(step, "invert", false);
    // Gemma splits at spaces when none are left.
    if (reader->alphabet == ALPHABET_TEXT && field_is(pattern, "String", " ") && !inverts)
        return true;
    bool drops_unmatched = inverts && field_is(step, "behavior", "Removed");
    if (reader->alphabet != ALPHABET_NONE || !*text_field(pattern, "Regex") ||
        !(drops_unmatched || field_is(step, "behavior", "Isolated")))
        return refuse_pre_tokenizer(reader, step);
    return add_stage(reader, text_field(pattern, "Regex"), drops_unmatched);
}

static bool read_byte_level(pipeline_reader *reader, json_object *step) {
    bool adds_space = flag_field(step, "add_prefix_space", true);
    if (reader->alphabet != ALPHABET_NONE || reader->out->normalization.prepends_space ||
        (adds_space && reader->out->words.count > 0))
        return refuse_pre_tokenizer(reader, step);
    reader->alphabet = ALPHABET_BYTES;
    reader->out->space = adds_space ? SPACE_ALWAYS : SPACE_NEVER;
    return !flag_field(step, "use_regex", true) || add_stage(reader, GPT2_PATTERN, false);
}

static bool read_metaspace(pipeline_reader *reader, json_object *step) {
    tokenizer *out = reader->out;
    if (!field_is(step, "replacement", SPACE_MARK) || out->words.count > 0)
        return refuse_pre_tokenizer(reader, step);
    reader->alphabet = ALPHABET_TEXT;
    if (field_is(step, "prepend_scheme", "never") || !flag_field(step, "add_prefix_space", true))
        out->space = SPACE_NEVER;
    else
        out->space = field_is(step, "prepend_scheme", "first") ? SPACE_FIRST : SPACE_ALWAYS;
    return !flag_field(step, "split", true) || add_stage(reader, METASPACE_PATTERN, false);
}

static bool read_pre_tokenizer(pipeline_reader *reader, json_object *step) {
    if (reader->alphabet == ALPHABET_BYTES) // a later step would see letters in place of bytes
        return refuse_pre_tokenizer(reader, step);
    if (field_is(step, "type", "Split"))
        return read_split(reader, step);
    if (field_is(step, "type", "ByteLevel"))
        return read_byte_level(reader, step);
    if (field_is(step, "type", "Metaspace"))
        return read_metaspace(reader, step);
    if (field_is(step, "type", "Digits"))
        return add_stage(
            reader, flag_field(step, "individual_digits", false) ? "\\p{N}" : "\\p{N}+", false);
    return refuse_pre_tokenizer(reader, step);
}

static bool read_model_options(tokenizer *out, token_draft *draft, json_object *model,
                               brisk_error *error) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++)
        if (*text_field(model, affixes[i]))
            return error_set(error, BRISK_BAD_MODEL,
                             "BPE with %s is not supported; use another model", affixes[i]);
    out->rules.keeps_whole_words = flag_field(model, "ignore_merges", false);
    out->rules.fuses_unknown = flag_field(model, "fuse_unk", false);
    if (*text_field(model, "unk_token"))
        out->rules.unknown = token_draft_find(draft, text_field(model, "unk_token"));
    if (draft->alphabet != ALPHABET_TEXT || !flag_field(model, "byte_fallback", false))
        return true;
    for (token_entry *entry = draft->entries; entry < draft->entries + draft->count; entry++)
        if (entry->spelling.length == strlen("<0x00>") &&
            memcmp(entry->spelling.data, "<0x", 3) == 0 && entry->spelling.data[5] == '>')
            entry->flags = TOKEN_BYTE;
    return true;
}

static bool read_added_token(token_draft *draft, json_object *added, brisk_error *error) {
    int32_t token = id_of(field(added, "id"), draft->count);
    text_view content = view_of(field(added, "content"));
    if (token < 0 || content.length == 0)
        return error_set(error, BRISK_BAD_MODEL,
                         "an added token has no content or a bad id; download the model again");
    token_entry *entry = &draft->entries[token];
    if (!text_view_is(entry->spelling, content.data))
        *entry = (token_entry){content, 0};
    bool is_special = flag_field(added, "special", false);
    entry->flags |= TOKEN_ADDED | (is_special ? TOKEN_CONTROL : 0) |
                    (flag_field(added, "lstrip", false) ? TOKEN_STRIPS_LEFT : 0) |
                    (flag_field(added, "rstrip", false) ? TOKEN_STRIPS_RIGHT : 0) |
                    (flag_field(added, "single_word", false) ? TOKEN_WHOLE_WORD : 0) |
                    (flag_field(added, "normalized", !is_special) ? TOKEN_NORMALIZED : 0);
    return true;
}

static bool read_added_tokens(token_draft *draft, json_object *root, brisk_error *error) {
    json_object *added = field(root, "added_tokens");
    for (size_t i = 0; i < item_count(added); i++)
        if (!read_added_token(draft, item_at(added, i), error))
            return false;
    return true;
}

static bool read_bert_normalizer(pipeline_reader *reader, json_object *step) {
    bool lowercases = flag_field(step, "lowercase", true);
    reader->out->normalization = (normalizer){
        .cleans = flag_field(step, "clean_text", true),
        .parts_ideographs = flag_field(step, "handle_chinese_chars", true),
        .strips_accents = flag_field(step, "strip_accents", lowercases),
        .lowercases = lowercases,
    };
    return field_is(step, "type", "BertNormalizer") ||
           refuse_component(reader->error, "normalizer", step);
}

static bool read_wordpiece(pipeline_reader *reader, token_draft *draft, json_object *root) {
    tokenizer *out = reader->out;
    json_object *model = field(root, "model"), *splitting = field(root, "pre_tokenizer");
    if (!field_is(splitting, "type", "BertPreTokenizer") ||
        !field_is(model, "continuing_subword_prefix", "##"))
        return refuse_component(reader->error, "tokenizer model", model);
    int32_t longest = id_of(field(model, "max_input_chars_per_word"), INT32_MAX);
    out->longest_word = longest > 0 ? (size_t)longest : WORDPIECE_USUAL_LONGEST_WORD;
    out->rules.unknown = token_draft_find(draft, text_field(model, "unk_token"));
    draft->alphabet = ALPHABET_PIECES;
    return read_steps(reader, field(root, "normalizer"), "normalizers", read_bert_normalizer) &&
           read_added_tokens(draft, root, reader->error);
}

bool tokenizer_read_pipeline(tokenizer *out, token_draft *draft, json_object *root,
                             brisk_error *error) {
    pipeline_reader reader = {.out = out, .error = error};
    if (is_wordpiece(field(root, "model")))
        return read_wordpiece(&reader, draft, root);
    if (!read_steps(&reader, field(root, "normalizer"), "normalizers", read_normalizer) ||
        !read_steps(&reader, field(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer))
        return false;
    if (reader.alphabet == ALPHABET_NONE)
        return error_set(error, BRISK_BAD_MODEL,
                         "BPE without a ByteLevel or Metaspace step is not supported; use another "
                         "model");
    draft->alphabet = reader.alphabet;
    return read_added_tokens(draft, root, error) &&
           read_model_options(out, draft, field(root, "model"), error);
}
