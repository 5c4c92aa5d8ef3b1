// A tiny Llama with seeded weights, whose tokens are single bytes, for tests that open an engine.
#pragma once

#include "base/util.h"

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
