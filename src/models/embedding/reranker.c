// Rerankers: a BERT classifier with one label, or Qwen3 asked whether a document answers a query.
#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "models/embedding/parts.h"

// The prompt that Qwen3-Reranker was trained with, less the spaces that join the two texts to it.
static const char QWEN_OPENING[] =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
    "<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that "
    "answer the query\n<Query>:";
static const char QWEN_MIDDLE[] = "<Document>:";
static const char QWEN_CLOSING[] = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

// NULL without a table.
static float *copy_rows(const model_settings *source, const tensor *table, int64_t first,
                        int64_t count) {
    float *values = table ? calloc((size_t)(count * tensor_columns(table)), sizeof *values) : NULL;
    if (table && !values)
        error_no_memory(source->error);
    for (int64_t i = 0; values && i < count; i++)
        tensor_decode_row(table, first + i, values + i * tensor_columns(table));
    return values;
}

static float *copy_weights(const model_settings *source, setting role, bool bias, int columns,
                           int rows) {
    return copy_rows(source, bert_take(source, role, 0, bias, columns, rows), 0, rows);
}

static void read_classifier(const model_settings *source, int width, score_head *out) {
    static const setting POOLER = {"cls", "pooler.dense"}, LABELS = {"cls.output", "classifier"};
    const tensor *labels = bert_find(source, LABELS, 0, false);
    if (!labels || tensor_row_count(labels) != 1)
        settings_fail(source, "to rerank, it needs a classifier with one label, such as that of "
                              "cross-encoder/ms-marco-MiniLM-L6-v2");
    out->weights = copy_weights(source, LABELS, false, width, 1);
    const tensor *bias = bert_take(source, LABELS, 0, true, 1, 1);
    if (bias)
        tensor_decode_row(bias, 0, &out->bias);
    if (!settings_are_gguf(source) || bert_find(source, POOLER, 0, false)) {
        out->pooler = copy_weights(source, POOLER, false, width, width);
        out->pooler_biases = copy_weights(source, POOLER, true, width, 1);
    } else if (settings_ok(source)) {
        log_warning("%s has no pooler (cls.weight), which llama.cpp's converter drops from BERT "
                    "rerankers, so its scores are not the model's; serve its Hugging Face folder",
                    store_path(source->files));
    }
}

static void spell(const model_settings *source, const embedding_model *self, const char *text,
                  token_list *out) {
    out->count = 0;
    if (settings_ok(source))
        tokenizer_encode(self->body->vocabulary, text, strlen(text), BRISK_TOKENIZE_PARSE_CONTROL,
                         out, source->error);
}

// What gives the logit of "yes" or "no". A converted file has just those two rows.
static float *copy_answer(const model_settings *source, const embedding_model *self, bool yes) {
    static const setting ANSWERS = {"cls.output", "cls.output"};
    if (bert_find(source, ANSWERS, 0, false))
        return copy_rows(source, bert_take(source, ANSWERS, 0, false, self->width, 2), !yes, 1);
    weight_id output = {self->body->config.tied_output ? WEIGHT_EMBEDDING : WEIGHT_OUTPUT};
    const tensor *table = weight_find(source->files, output);
    token_list word = {0};
    spell(source, self, yes ? "yes" : "no", &word);
    int32_t token = word.count == 1 ? word.ids[0] : -1;
    free(word.ids);
    if (table && token >= 0 && token < tensor_row_count(table) &&
        tensor_columns(table) == self->width)
        return copy_rows(source, table, token, 1);
    settings_fail(source, "to rerank, it needs an output for each of the tokens yes and no");
    return NULL;
}

// The softmax of two logits is the sigmoid of their difference, which a classifier holds ready.
static float *copy_verdict(const model_settings *source, const embedding_model *self) {
    static const setting CLASSIFIER = {"score", "score"};
    if (bert_find(source, CLASSIFIER, 0, false))
        return copy_weights(source, CLASSIFIER, false, self->width, 1);
    float *yes = copy_answer(source, self, true), *no = copy_answer(source, self, false);
    for (int i = 0; yes && no && i < self->width; i++)
        yes[i] -= no[i];
    free(no);
    return yes;
}

static void prepare_qwen(const model_settings *source, embedding_model *out) {
    out->head = (score_head){.weights = copy_verdict(source, out), .squashes = true};
    spell(source, out, QWEN_OPENING, &out->opening);
    spell(source, out, QWEN_MIDDLE, &out->middle);
    spell(source, out, QWEN_CLOSING, &out->closing);
}

void reranker_prepare(const model_settings *source, embedding_model *out) {
    if (out->body->forward.is_encoder)
        read_classifier(source, out->width, &out->head);
    else if (strcmp(out->body->family, "qwen3") == 0)
        prepare_qwen(source, out);
    else
        settings_fail(source, "a %s model cannot rerank; BERT classifiers and Qwen3-Reranker can",
                      out->body->family);
}

bool embedding_encode(const embedding_model *self, text_view text, bool is_query, token_list *out,
                      brisk_error *error) {
    const tokenizer *vocabulary = self->body->vocabulary;
    if (self->pooling != POOLING_RANK || self->body->forward.is_encoder)
        return tokenizer_encode(vocabulary, text.data, text.length, BRISK_TOKENIZE_PARSE_CONTROL,
                                out, error);
    // Part of a prompt, so it is cut where words end anyway, and cannot spell a control token.
    buffer part = {0};
    buffer_append_char(&part, ' ');
    buffer_append(&part, text.data, text.length);
    buffer_append_text(&part, is_query ? "\n" : "");
    bool encoded = part.failed
                       ? error_no_memory(error)
                       : tokenizer_encode(vocabulary, part.data, part.length, 0, out, error);
    buffer_free(&part);
    return encoded;
}

// In lanes, which the compiler may then give to a vector.
static float dot(const float *left, const float *right, int count) {
    enum { LANES = 8 };
    float lanes[LANES] = {0}, sum = 0;
    int whole = count - count % LANES;
    for (int i = 0; i < whole; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += left[i + lane] * right[i + lane];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    for (int i = whole; i < count; i++)
        sum += left[i] * right[i];
    return sum;
}

float embedding_score(const embedding_model *self, const float *pooled) {
    const score_head *head = &self->head;
    int width = self->width;
    float score = head->bias + (head->pooler ? 0 : dot(head->weights, pooled, width));
    for (int i = 0; head->pooler && i < width; i++)
        score += head->weights[i] * tanhf(dot(head->pooler + (size_t)i * width, pooled, width) +
                                          head->pooler_biases[i]);
    return head->squashes ? 1 / (1 + expf(-score)) : score;
}
