// The steps that open an embedding model. They fail through source->error.
#pragma once

#include "models/embedding.h"

// What a model's files say about how it is used.
typedef struct recipe {
    bool is_bert;
    pooling_kind pooling; // POOLING_NONE if they do not say
    int32_t usual_tokens; // or 0
    bool squashes;        // a reranker's scores
} recipe;

recipe recipe_read(const model_settings *source);

// Builds out->body's plan, and finds the tables.
void bert_build(const model_settings *source, embedding_model *out);
// role is such as "cls" in GGUF and "pooler.dense" in a folder. NULL if the files lack it.
tensor *bert_find(const model_settings *source, setting role, int layer, bool bias);
// The same for one that must be there, with this shape. With 0 rows, any number will do.
tensor *bert_take(const model_settings *source, setting role, int layer, bool bias, int columns,
                  int rows);

// Reads a reranker's head, and sets the tokens around and between its two texts.
void reranker_prepare(const model_settings *source, embedding_model *out);
