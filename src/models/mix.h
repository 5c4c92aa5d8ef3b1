// Mixes: the names, such as Q4_K_M, that say which type each tensor of a model is quantised to.
#pragma once

#include "models/decoder.h"

typedef struct quant_mix {
    const char *name;
    int gguf_file_type;
    quant_type usual;
    quant_type output;    // of the output matrix, and of the embedding table if it is that too
    quant_type sensitive; // of the value and down matrices, in half of the layers
} quant_mix;

// Ignores case.
const quant_mix *quant_mix_find(const char *name, brisk_error *error);
// Sets the type that each matrix is read as. Norms and biases keep theirs.
bool quant_mix_apply(const quant_mix *mix, const decoder_config *config, const weight_list *weights,
                     brisk_error *error);
