// Telling an embedding model from its files, and opening it.
#include <stdlib.h>

#include "base/buffer.h"
#include "models/embedding/parts.h"

static const char *const POOLING_NAMES[] = {
    [POOLING_NONE] = "none", [POOLING_MEAN] = "mean", [POOLING_FIRST] = "cls",
    [POOLING_LAST] = "last", [POOLING_RANK] = "rank",
};

const char *pooling_name(pooling_kind pooling) {
    return POOLING_NAMES[pooling];
}

static bool parse_pooling(const char *name, pooling_kind *out, brisk_error *error) {
    *out = POOLING_NONE;
    for (pooling_kind kind = POOLING_MEAN; name && kind <= POOLING_RANK; kind++)
        if (strcmp(name, POOLING_NAMES[kind]) == 0)
            *out = kind;
    return !name || *out != POOLING_NONE ||
           error_field(error, "pooling", "pooling must be mean, cls, last or rank");
}

// The caller releases its json.
static model_settings open_settings(store *files, brisk_error *error) {
    model_settings source = {
        .files = files, .prefix = "general", .json_file = "config.json", .error = error};
    store_read_json(files, source.json_file, &source.json, error);
    source.prefix = settings_text(&source, (setting){"architecture", "model_type"}, "");
    return source;
}

// A recipe that cannot be followed still marks its model as one of these.
bool embedding_model_is_at(const char *path) {
    store *files = store_open(path, NULL);
    if (!files)
        return false;
    brisk_error failure = {0};
    model_settings source = open_settings(files, &failure);
    bool embeds = settings_ok(&source) &&
                  (recipe_read(&source).pooling != POOLING_NONE || !settings_ok(&source));
    json_object_put(source.json);
    store_close(files);
    return embeds;
}

static void open_encoder(const model_settings *source, const char *quant, embedding_model *out) {
    model *body = out->body;
    bert_build(source, out);
    if (settings_ok(source) && quant && (body->mix = quant_mix_find(quant, source->error)))
        quant_mix_apply(body->mix, &body->config, &body->weights, source->error);
    if (settings_ok(source))
        body->vocabulary = tokenizer_open(body->files, source->error);
    if (body->vocabulary && tokenizer_size(body->vocabulary) > tensor_row_count(out->words))
        settings_fail(source, "the tokenizer has more tokens than the weights; use the tokenizer "
                              "that the model was trained with");
}

static void check_decoder(const model_settings *source, embedding_model *out) {
    out->width = out->body->forward.vocabulary_size;
    out->most_tokens = INT32_MAX;
    json_object *both_ways = settings_json(source, "use_bidirectional_attention"); // or a word
    if (!settings_flag(source, (setting){"attention.causal", "is_causal"}, true) ||
        (json_object_is_type(both_ways, json_type_boolean) && json_object_get_boolean(both_ways)))
        settings_fail(source, "a decoder whose attention looks both ways is not supported");
}

static void append_token(const model_settings *source, token_list *list, int32_t token) {
    if (!ARRAY_RESERVE(list->ids, list->capacity, list->count + 1))
        error_no_memory(source->error);
    else if (token >= 0)
        list->ids[list->count++] = token;
}

static void finish(const model_settings *source, const recipe *usage, embedding_model *out) {
    model *body = out->body;
    int32_t trained = usage->is_bert ? out->most_tokens : body->trained_context_tokens;
    body->trained_context_tokens =
        usage->usual_tokens ? MIN(usage->usual_tokens, trained) : trained;
    tokenizer *vocabulary = body->vocabulary;
    tokenizer_use_closer(vocabulary);
    append_token(source, &out->opening,
                 tokenizer_adds_bos(vocabulary) ? tokenizer_bos(vocabulary) : -1);
    append_token(source, &out->middle, tokenizer_closer(vocabulary));
    append_token(source, &out->closing, tokenizer_closer(vocabulary));
    out->head.squashes = usage->squashes;
    if (out->pooling == POOLING_RANK)
        reranker_prepare(source, out);
}

// An encoder's body keeps the files, and a decoder's opens its own. Returns whether it kept them.
static bool open_body(const model_settings *source, const recipe *usage,
                      const model_options *options, embedding_model *out) {
    if (!usage->is_bert) {
        model_options wanted = *options;
        wanted.chat_template = "chatml"; // its own is not used, and need not work
        wanted.embeds = true;
        out->body = model_open(store_path(source->files), &wanted, source->error);
        if (out->body)
            check_decoder(source, out);
        return false;
    }
    out->body = calloc(1, sizeof *out->body);
    if (!out->body)
        return error_no_memory(source->error);
    out->body->files = source->files;
    open_encoder(source, options->quant, out);
    return true;
}

static bool read_model(store *files, const model_options *options, embedding_model *out,
                       brisk_error *error) {
    brisk_error failure = {0};
    model_settings source = open_settings(files, &failure);
    recipe usage = recipe_read(&source);
    if (out->pooling == POOLING_NONE)
        out->pooling = usage.pooling == POOLING_NONE ? POOLING_LAST : usage.pooling;
    bool kept_files = settings_ok(&source) && open_body(&source, &usage, options, out);
    if (out->body && settings_ok(&source))
        finish(&source, &usage, out);
    json_object_put(source.json);
    bool opened = settings_ok(&source);
    if (!opened && !strstr(failure.message, store_path(files)))
        error_prefix(&failure, "%s", store_path(files));
    if (!opened && error)
        *error = failure;
    if (!kept_files)
        store_close(files);
    return opened;
}

embedding_model *embedding_open(const char *path, const model_options *options, const char *pooling,
                                brisk_error *error) {
    embedding_model *self = calloc(1, sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    store *files = parse_pooling(pooling, &self->pooling, error) ? store_open(path, error) : NULL;
    if (files && read_model(files, options, self, error))
        return self;
    embedding_close(self);
    return NULL;
}

void embedding_close(embedding_model *self) {
    if (!self)
        return;
    model_close(self->body);
    free(self->opening.ids);
    free(self->middle.ids);
    free(self->closing.ids);
    free(self->head.pooler);
    free(self->head.pooler_biases);
    free(self->head.weights);
    free(self);
}
