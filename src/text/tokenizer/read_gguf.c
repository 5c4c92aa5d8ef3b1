// Loads a tokenizer from the tokenizer.ggml keys of a GGUF file.
#include <json-c/json_tokener.h>
#include <stdlib.h>

#include "base/log.h"
#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

static bool bad_key(brisk_error *error, const char *key, const char *fault) {
    return error_set(error, BRISK_BAD_MODEL, "%s %s; download or convert the model again", key,
                     fault);
}

static bool read_flag(const store *files, const char *key, bool otherwise) {
    int64_t value;
    return store_int(files, key, &value) ? value != 0 : otherwise;
}

static uint16_t flags_of_type(int64_t type, token_alphabet alphabet) {
    switch (type) {
    case GGUF_TOKEN_UNKNOWN:
    case GGUF_TOKEN_CONTROL:
        return TOKEN_ADDED | TOKEN_CONTROL;
    case GGUF_TOKEN_USER_DEFINED: // plain text, even where the others are in the byte alphabet
        return alphabet == ALPHABET_TEXT ? TOKEN_ADDED | TOKEN_MERGED : TOKEN_ADDED;
    case GGUF_TOKEN_UNUSED:
        return 0;
    case GGUF_TOKEN_BYTE:
        return alphabet == ALPHABET_TEXT ? TOKEN_BYTE : TOKEN_MERGED;
    default:
        return TOKEN_MERGED;
    }
}

static bool read_tokens(token_draft *draft, const store *files, brisk_error *error) {
    const meta_value *tokens = store_meta(files, KEY("tokens"));
    if (!tokens || tokens->type != META_STRING || tokens->count == 0 ||
        tokens->count > MAX_TOKEN_COUNT)
        return bad_key(error, KEY("tokens"), "is not a list of tokens");
    draft->entries = malloc(tokens->count * sizeof *draft->entries);
    if (!draft->entries)
        return error_no_memory(error);
    const meta_value *types = store_meta(files, KEY("token_type"));
    const text_view *spellings = tokens->items;
    for (size_t i = 0; i < tokens->count; i++) {
        int64_t type = GGUF_TOKEN_NORMAL;
        if (types && !meta_int_at(types, i, &type))
            return bad_key(error, KEY("token_type"), "does not have a number for each token");
        draft->entries[i] = (token_entry){spellings[i], flags_of_type(type, draft->alphabet)};
    }
    draft->count = (int32_t)tokens->count;
    return true;
}

// Leaves *token alone if the key is absent. Some files write "none" as -1.
static bool read_id(const token_draft *draft, const store *files, const char *key, int32_t *token,
                    brisk_error *error) {
    int64_t id;
    if (!store_int(files, key, &id))
        return true;
    if (id == UINT32_MAX)
        id = -1;
    if (id < -1 || id >= draft->count)
        return bad_key(error, key, "is outside the vocabulary");
    *token = (int32_t)id;
    return true;
}

static bool read_special_ids(tokenizer *out, token_draft *draft, const store *files,
                             brisk_error *error) {
    static const char *const end_keys[] = {KEY("eot_token_id"), KEY("eom_token_id"),
                                           KEY("fim_pad_token_id"), KEY("fim_rep_token_id"),
                                           KEY("fim_sep_token_id")};
    if (!read_id(draft, files, KEY("bos_token_id"), &out->bos, error) ||
        !read_id(draft, files, KEY("eos_token_id"), &out->eos, error))
        return false;
    if (draft->alphabet == ALPHABET_TEXT &&
        !read_id(draft, files, KEY("unknown_token_id"), &out->rules.unknown, error))
        return false;
    token_draft_mark_end(draft, out->eos);
    for (size_t i = 0; i < COUNT_OF(end_keys); i++) {
        int32_t token = -1;
        if (!read_id(draft, files, end_keys[i], &token, error))
            return false;
        token_draft_mark_end(draft, token);
    }
    return true;
}

// No key says that Phi-3's markers take the white space after them.
static void mend_phi3(token_draft *draft, const store *files) {
    const char *name = store_string(files, "general.name");
    if (!name || !(strcasestr(name, "phi-3") || strcasestr(name, "phi3")))
        return;
    for (token_entry *entry = draft->entries; entry < draft->entries + draft->count; entry++)
        if (entry->flags & TOKEN_ADDED && !text_view_is(entry->spelling, "<unk>") &&
            !text_view_is(entry->spelling, "<s>") &&
            !text_view_is(entry->spelling, "<|endoftext|>"))
            entry->flags |= TOKEN_STRIPS_RIGHT;
}

static bool read_preset(tokenizer *out, const store *files, brisk_error *error) {
    const char *name = store_string(files, KEY("pre"));
    if (!name || !*name) {
        log_warning("%s names no pre-tokenizer, so replies may be worse; convert it again",
                    store_path(files));
        name = "default";
    }
    const split_preset *preset = split_preset_named(name);
    if (!preset)
        return error_set(error, BRISK_BAD_MODEL,
                         "the pre-tokenizer \"%.64s\" is not supported; update brisk, or load the "
                         "model's Hugging Face folder",
                         name);
    out->rules.keeps_whole_words = preset->keeps_whole_words;
    out->normalization.composes = preset->composes;
    out->adds_bos = preset->adds_bos;
    for (size_t i = 0; i < SPLIT_MAX_STAGES && preset->patterns[i]; i++)
        if (!splitter_add(&out->words, preset->patterns[i], false, error))
            return false;
    return true;
}

static bool read_standard_options(tokenizer *out, token_draft *draft, const store *files,
                                  bool is_sentencepiece, brisk_error *error) {
    mend_phi3(draft, files);
    if (draft->alphabet == ALPHABET_BYTES)
        return read_preset(out, files, error);
    out->normalization.prepends_space = read_flag(files, KEY("add_space_prefix"), is_sentencepiece);
    out->adds_bos = true;
    if (is_sentencepiece && draft->count > 2) {
        out->rules.unknown = 0;
        out->bos = 1;
        out->eos = 2;
    }
    return true;
}

static bool read_scores(token_table *table, const store *files, brisk_error *error) {
    const meta_value *scores = store_meta(files, KEY("scores"));
    for (int32_t token = 0; token < table->count; token++) {
        double score = 0;
        if (scores && !meta_float_at(scores, (size_t)token, &score))
            return bad_key(error, KEY("scores"), "does not have a number for each token");
        token_table_set_score(table, token, (float)score);
    }
    return true;
}

static bool read_merges(token_table *table, const store *files, brisk_error *error) {
    const meta_value *merges = store_meta(files, KEY("merges"));
    if (!merges || merges->type != META_STRING)
        return bad_key(error, KEY("merges"), "is not a list of merges");
    const text_view *pairs = merges->items;
    buffer scratch = {0};
    size_t rank = 0;
    for (text_view left, right; rank < merges->count && merge_split(pairs[rank], &left, &right);)
        token_table_add_merge(table, left, right, rank++, &scratch);
    bool had_memory = !scratch.failed;
    buffer_free(&scratch);
    if (rank < merges->count)
        return bad_key(error, KEY("merges"), "has an entry that is not a pair");
    return had_memory || error_no_memory(error);
}

// The converter has marked the pieces that start a word as SentencePiece would.
static bool read_wordpiece(tokenizer *out, token_draft *draft, const store *files,
                           brisk_error *error) {
    bool lowercases = read_flag(files, KEY("normalizer.lowercase"), true);
    out->normalization = (normalizer){
        .cleans = true,
        .parts_ideographs = true,
        .strips_accents = read_flag(files, KEY("normalizer.strip_accents"), lowercases),
        .lowercases = lowercases,
    };
    out->longest_word = WORDPIECE_USUAL_LONGEST_WORD;
    out->adds_bos = true;
    draft->alphabet = ALPHABET_TEXT;
    if (!read_tokens(draft, files, error))
        return false;
    out->bos = token_draft_find(draft, "[CLS]");
    out->closer = token_draft_find(draft, "[SEP]");
    out->rules.unknown = token_draft_find(draft, "[UNK]");
    return read_id(draft, files, KEY("cls_token_id"), &out->bos, error) &&
           read_id(draft, files, KEY("seperator_token_id"), &out->closer, error) && // sic
           read_special_ids(out, draft, files, error) && tokenizer_assemble(out, draft, error);
}

// *pipeline holds spellings that the draft points to.
static bool read_tokenizer(tokenizer *out, token_draft *draft, json_object **pipeline,
                           const store *files, brisk_error *error) {
    const char *model = store_string(files, KEY("model"));
    if (!model)
        return bad_key(error, KEY("model"), "is missing");
    if (strcmp(model, "bert") == 0)
        return read_wordpiece(out, draft, files, error);
    bool is_sentencepiece = strcmp(model, "llama") == 0, is_gemma4 = strcmp(model, "gemma4") == 0;
    if (!is_sentencepiece && !is_gemma4 && strcmp(model, "gpt2") != 0)
        return error_set(error, BRISK_BAD_MODEL,
                         "the tokenizer \"%.64s\" is not supported; use a model with a "
                         "SentencePiece, BPE or WordPiece tokenizer",
                         model);
    draft->alphabet = is_sentencepiece || is_gemma4 ? ALPHABET_TEXT : ALPHABET_BYTES;
    if (!read_tokens(draft, files, error))
        return false;

    const char *source = store_string(files, PIPELINE_KEY);
    if (source) {
        out->pipeline = strdup(source);
        if (!out->pipeline)
            return error_no_memory(error);
        *pipeline = json_tokener_parse(source);
        if (!*pipeline)
            return bad_key(error, PIPELINE_KEY, "is not JSON");
        if (is_wordpiece(field(*pipeline, "model")))
            return bad_key(error, PIPELINE_KEY, "does not describe BPE");
    }
    if (!(source ? tokenizer_read_pipeline(out, draft, *pipeline, error)
                 : read_standard_options(out, draft, files, is_sentencepiece, error)) ||
        !read_special_ids(out, draft, files, error))
        return false;
    // Gemma 4 needs BOS whatever the file says.
    out->adds_bos = is_gemma4 || read_flag(files, KEY("add_bos_token"), out->adds_bos);
    out->closer = read_flag(files, KEY("add_eos_token"), false) ? out->eos : -1;
    return tokenizer_assemble(out, draft, error) &&
           (is_sentencepiece && !source ? read_scores(&out->table, files, error)
                                        : read_merges(&out->table, files, error));
}

bool tokenizer_read_gguf(tokenizer *out, const store *files, brisk_error *error) {
    token_draft draft = {0};
    json_object *pipeline = NULL;
    bool ok = read_tokenizer(out, &draft, &pipeline, files, error);
    free(draft.entries);
    json_object_put(pipeline);
    return ok || error_prefix(error, "%s", store_path(files));
}
