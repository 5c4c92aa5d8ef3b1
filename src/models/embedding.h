// A model that turns a text into a vector, or a query and a document into a score: a BERT encoder,
// or a decoder without its output matrix. Immutable once it is open.
#pragma once

#include "models/model.h"

// How a text's rows become one. The values are GGUF's.
typedef enum pooling_kind {
    POOLING_NONE,
    POOLING_MEAN,
    POOLING_FIRST,
    POOLING_LAST,
    POOLING_RANK, // a reranker's: the first row of an encoder, or the last of a decoder
} pooling_kind;

// score = weights . x + bias, where x is the pooled row or, with a pooler, tanh(pooler x + biases).
typedef struct score_head {
    float *pooler; // [width][width], or NULL
    float *pooler_biases;
    float *weights;
    float bias;
    bool squashes; // into 0 to 1, with a sigmoid
} score_head;

typedef struct embedding_model {
    model *body; // its plan ends with the last norm
    pooling_kind pooling;
    int width;
    int32_t most_tokens; // that it has positions for; its authors may allow fewer
    // The tokens around a text, and those between a query and a document.
    token_list opening;
    token_list middle;
    token_list closing;
    // An encoder's tables, each [width, rows]. types may be NULL.
    const tensor *words;
    const tensor *positions;
    const tensor *types;
    score_head head; // of a reranker
} embedding_model;

// Whether the model at path is made for embedding or reranking. If it cannot be read, it is not.
bool embedding_model_is_at(const char *path);
// It takes a chat model too. pooling is "mean", "cls", "last" or "rank", or NULL for the model's
// own.
embedding_model *embedding_open(const char *path, const model_options *options, const char *pooling,
                                brisk_error *error);
void embedding_close(embedding_model *self);

const char *pooling_name(pooling_kind pooling);

// Appends a text's own tokens. A reranker's text is a query or a document.
bool embedding_encode(const embedding_model *self, text_view text, bool is_query, token_list *out,
                      brisk_error *error);
// An encoder's input row. segment is 1 for a document that follows its query. scratch is a row too.
void embedding_input_row(const embedding_model *self, int32_t token, int32_t position, int segment,
                         float *scratch, float *out);
float embedding_score(const embedding_model *self, const float *pooled);
