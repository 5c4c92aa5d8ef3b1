// A tiny Llama with seeded weights, whose tokens are single bytes, for tests that open an engine.
#pragma once

#include "quant/quant.h"

enum {
    BYTE_MODEL_BOS = 1,
    BYTE_MODEL_EOS = 2,
    BYTE_MODEL_FIRST_BYTE = 3,
    BYTE_MODEL_SPACE = BYTE_MODEL_FIRST_BYTE + 256, // the word marker
    BYTE_MODEL_VOCABULARY,
    BYTE_MODEL_CONTEXT = 2048,
};

// Writes it as a GGUF file. Its chat template joins the messages' contents.
bool byte_model_write(const char *path);

typedef struct byte_model_shape {
    int width;
    int hidden;
    int heads;
    int kv_heads;
    int layers;
    int vocabulary; // numbers fill it up
    int context;
    bool untied;
    float weight_limit;
    quant_type type;
    quant_type fine_type; // for as many tensors as Q4_K_M gives more bits
} byte_model_shape;

// The same, of any size.
bool byte_model_write_shaped(const char *path, const byte_model_shape *shape);
