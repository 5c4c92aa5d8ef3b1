// Loads a tokenizer from a Hugging Face folder: tokenizer.json, and the configs that name its
// special tokens.
#include <json-c/json.h>
#include <stdlib.h>

#include "base/json_parse.h"
#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/parts.h"

enum { MAX_UNUSED_IDS = 1 << 16 };

// Any but the first may be NULL.
typedef struct folder {
    json_object *tokenizer_json;
    json_object *tokenizer_config;
    json_object *generation_config;
    json_object *config;
} folder;

static bool damaged(brisk_error *error, const char *fault) {
    return error_set(error, BRISK_BAD_MODEL, "%s; download the model again", fault);
}

// Moves value into object, or releases it.
static bool put_field(json_object *object, const char *key, json_object *value) {
    if (value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

// transformers also takes added tokens from tokenizer_config.json, and some are only there.
static bool adopt_configured_tokens(const folder *json) {
    json_object *configured = field(json->tokenizer_config, "added_tokens_decoder");
    json_object *added = field(json->tokenizer_json, "added_tokens");
    if (!json_object_is_type(configured, json_type_object) ||
        !json_object_is_type(added, json_type_array))
        return true;
    for (size_t i = 0; i < item_count(added); i++) {
        const char *id = json_object_get_string(field(item_at(added, i), "id"));
        if (id)
            json_object_object_del(configured, id);
    }
    json_object_iter item;
    json_object_object_foreachC(configured, item) {
        if (!json_object_is_type(item.val, json_type_object))
            continue;
        if (!put_field(item.val, "id", json_object_new_int64(strtoll(item.key, NULL, 10))) ||
            json_object_array_add(added, item.val) != 0)
            return false;
        json_object_get(item.val);
    }
    return true;
}

// A text model may share its tokenizer with one that sees, and lack the rows for images' tokens.
static void drop_surplus_tokens(const folder *json) {
    int32_t rows = id_of(field(json->config, "vocab_size"), INT32_MAX);
    json_object *added = field(json->tokenizer_json, "added_tokens");
    for (size_t i = item_count(added); rows > 0 && i-- > 0;)
        if (id_of(field(item_at(added, i), "id"), INT32_MAX) >= rows &&
            flag_field(item_at(added, i), "special", false))
            json_object_array_del_idx(added, i, 1);
}

static bool read_tokens(token_draft *draft, json_object *root, brisk_error *error) {
    json_object *model = field(root, "model");
    json_object *vocab = field(model, "vocab"), *added = field(root, "added_tokens");
    if (field(model, "type") && !field_is(model, "type", "BPE") && !is_wordpiece(model))
        return refuse_component(error, "tokenizer model", model);
    if (!json_object_is_type(vocab, json_type_object) || json_object_object_length(vocab) == 0)
        return damaged(error, "model.vocab is not a table of tokens");
    size_t listed = (size_t)json_object_object_length(vocab) + item_count(added);
    int32_t limit = (int32_t)MIN(listed + MAX_UNUSED_IDS, MAX_TOKEN_COUNT);
    draft->entries = calloc((size_t)limit, sizeof *draft->entries);
    if (!draft->entries)
        return error_no_memory(error);
    json_object_iter item;
    json_object_object_foreachC(vocab, item) {
        int32_t token = id_of(item.val, limit);
        if (token < 0)
            return damaged(error, "model.vocab has a token with a bad id");
        draft->entries[token] = (token_entry){{item.key, strlen(item.key)}, TOKEN_MERGED};
        draft->count = MAX(draft->count, token + 1);
    }
    for (size_t i = 0; i < item_count(added); i++) {
        int32_t token = id_of(field(item_at(added, i), "id"), limit);
        draft->count = MAX(draft->count, token + 1);
    }
    return true;
}

// NULL unless that item of a template is a special token.
static json_object *template_ids(json_object *step, json_object *item) {
    json_object *special = field(item, "SpecialToken");
    return special ? field(field(field(step, "special_tokens"), text_field(special, "id")), "ids")
                   : NULL;
}

// Finds the tokens that go before and after a text.
static bool read_post_processor(tokenizer *out, const token_draft *draft, json_object *step,
                                brisk_error *error) {
    if (field_is(step, "type", "Sequence")) {
        json_object *steps = field(step, "processors");
        for (size_t i = 0; i < item_count(steps); i++)
            if (!read_post_processor(out, draft, item_at(steps, i), error))
                return false;
        return true;
    }
    if (!step || field_is(step, "type", "ByteLevel"))
        return true;
    if (field_is(step, "type", "BertProcessing")) { // each is a spelling and an id
        out->bos = id_of(item_at(field(step, "cls"), 1), draft->count);
        out->closer = id_of(item_at(field(step, "sep"), 1), draft->count);
        out->adds_bos = true;
        return (out->bos >= 0 && out->closer >= 0) ||
               refuse_component(error, "post-processor", step);
    }
    json_object *single = field(step, "single");
    if (!field_is(step, "type", "TemplateProcessing"))
        return refuse_component(error, "post-processor", step);
    json_object *last_ids = template_ids(step, item_at(single, item_count(single) - 1));
    out->closer = id_of(item_at(last_ids, 0), draft->count);
    if (!field(item_at(single, 0), "SpecialToken"))
        return true;
    json_object *ids = template_ids(step, item_at(single, 0));
    out->bos = id_of(item_at(ids, 0), draft->count);
    out->adds_bos = true;
    if (out->bos < 0 || item_count(ids) > 1 || !field(item_at(single, 1), "Sequence"))
        return refuse_component(error, "post-processor", step);
    return true;
}

// A config names a token by its spelling, or by an object that holds it.
static int32_t named_token(const token_draft *draft, json_object *name) {
    text_view spelling = view_of(field(name, "content") ? field(name, "content") : name);
    return spelling.length > 0 ? token_draft_find(draft, spelling.data) : -1;
}

static void add_end(tokenizer *out, token_draft *draft, int32_t token) {
    token_draft_mark_end(draft, token);
    if (out->eos < 0)
        out->eos = token;
}

static void read_special_ids(tokenizer *out, token_draft *draft, const folder *json) {
    json_object *bos_name = NULL;
    bool names_bos = json_object_object_get_ex(json->tokenizer_config, "bos_token", &bos_name);
    if (out->bos < 0)
        out->bos = named_token(draft, bos_name);
    out->adds_bos |= flag_field(json->tokenizer_config, "add_bos_token", false);
    add_end(out, draft, named_token(draft, field(json->tokenizer_config, "eos_token")));
    if (out->closer < 0 && flag_field(json->tokenizer_config, "add_eos_token", false))
        out->closer = out->eos;

    json_object *configs[] = {json->generation_config, json->config,
                              field(json->config, "text_config")};
    for (size_t i = 0; i < COUNT_OF(configs); i++) {
        if (out->bos < 0 && !names_bos)
            out->bos = id_of(field(configs[i], "bos_token_id"), draft->count);
        json_object *ends = field(configs[i], "eos_token_id"); // an id or a list
        add_end(out, draft, id_of(ends, draft->count));
        for (size_t j = 0; j < item_count(ends); j++)
            add_end(out, draft, id_of(item_at(ends, j), draft->count));
    }
}

static bool read_pair(json_object *merge, text_view *left, text_view *right) {
    if (item_count(merge) != 2)
        return merge_split(view_of(merge), left, right);
    *left = view_of(item_at(merge, 0));
    *right = view_of(item_at(merge, 1));
    return left->length > 0 && right->length > 0;
}

static bool read_merges(token_table *table, json_object *merges, brisk_error *error) {
    buffer scratch = {0};
    size_t rank = 0;
    for (text_view left, right; read_pair(item_at(merges, rank), &left, &right);)
        token_table_add_merge(table, left, right, rank++, &scratch);
    bool had_memory = !scratch.failed;
    buffer_free(&scratch);
    if (!json_object_is_type(merges, json_type_array) || rank < item_count(merges))
        return damaged(error, "model.merges is not a list of pairs");
    return had_memory || error_no_memory(error);
}

static bool keep_pipeline(tokenizer *out, json_object *root, brisk_error *error) {
    json_object_object_del(field(root, "model"), "vocab");
    json_object_object_del(field(root, "model"), "merges");
    const char *text = json_text(root, JSON_C_TO_STRING_PLAIN, NULL);
    out->pipeline = text ? strdup(text) : NULL;
    return out->pipeline || error_no_memory(error);
}

static bool read_tokenizer(tokenizer *out, token_draft *draft, const folder *json,
                           brisk_error *error) {
    json_object *root = json->tokenizer_json;
    if (!root)
        return error_set(error, BRISK_BAD_MODEL,
                         "the file is missing, and brisk does not read tokenizer.model or "
                         "vocab.json; use a GGUF file of the model, or convert those: in that "
                         "folder, run `pip install transformers sentencepiece protobuf` and "
                         "`python -c \"import transformers as t; t.AutoTokenizer."
                         "from_pretrained('.').backend_tokenizer.save('tokenizer.json')\"`");
    if (!adopt_configured_tokens(json))
        return error_no_memory(error);
    drop_surplus_tokens(json);
    if (!read_tokens(draft, root, error) || !tokenizer_read_pipeline(out, draft, root, error) ||
        !read_post_processor(out, draft, field(root, "post_processor"), error))
        return false;
    read_special_ids(out, draft, json);
    return tokenizer_assemble(out, draft, error) &&
           (out->longest_word ||
            read_merges(&out->table, field(field(root, "model"), "merges"), error)) &&
           keep_pipeline(out, root, error);
}

bool tokenizer_read_folder(tokenizer *out, const store *files, brisk_error *error) {
    folder json = {0};
    token_draft draft = {0};
    bool ok = store_read_json(files, "tokenizer.json", &json.tokenizer_json, error) &&
              store_read_json(files, "tokenizer_config.json", &json.tokenizer_config, error) &&
              store_read_json(files, "generation_config.json", &json.generation_config, error) &&
              store_read_json(files, "config.json", &json.config, error) &&
              (read_tokenizer(out, &draft, &json, error) ||
               error_prefix(error, "%s/tokenizer.json", store_path(files)));
    free(draft.entries);
    json_object_put(json.tokenizer_json);
    json_object_put(json.tokenizer_config);
    json_object_put(json.generation_config);
    json_object_put(json.config);
    return ok;
}
