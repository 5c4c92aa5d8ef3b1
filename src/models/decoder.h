// The transformer that the families share: pre-norm layers of grouped attention and a gated FFN.
#pragma once

#include "models/rope_config.h"
#include "plan/plan.h"

enum { MAX_LAYERS = 1024, MAX_VOCABULARY = 1 << 22 };

typedef struct decoder_config {
    int layers;
    int width;
    int ffn_width;
    int heads;
    int kv_heads;
    int head_size;
    int vocabulary_size;
    int context; // as the files state it
    float norm_epsilon;
    rope_config rotation;
    rope_layout layout;
    int window; // of the layers that slide; 0 if none do
    bool slides[MAX_LAYERS];
    bool tied_output;    // the embedding table is the output matrix too
    bool needs_qkv_bias; // otherwise a bias is used where the files have one
    bool has_head_norms; // on each query and key head
} decoder_config;

// Reads what all families have in common.
void decoder_config_read(const model_settings *source, weight_list *weights, decoder_config *out);
// Gives a window to the layers from first_layer on, or to those that config.json's layer_types
// names if it has that list. For folders: GGUF files state their windows in one common way.
void decoder_config_slide(const model_settings *source, int first_layer, decoder_config *out);

// Fails through source->error. Either way, *out is the caller's to free.
void decoder_build(const model_settings *source, const decoder_config *config, weight_list *weights,
                   plan *out);
