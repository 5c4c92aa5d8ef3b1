// The settings of the transformer that the families share.
#pragma once

#include "models/rope_config.h"

enum { MAX_LAYERS = 1024, MAX_VOCABULARY = 1 << 22, MAX_WIDTH = 1 << 20, MAX_HEADS = 1024 };

typedef struct head_config {
    int kv_heads;
    int size;
    rope_config rotation;
    bool keys_are_values; // before their norms and rotation
} head_config;

typedef struct experts_config {
    int count; // 0 for none
    int chosen;
    int ffn_width;
    int shared_width; // of an FFN that every row goes through too; 0 for none
    bool weighs_all;
    float limit;
    bool interleaved; // a folder's gates and ups alternate, and are stored transposed if floats
} experts_config;

typedef struct recur_config {
    int key_heads;
    int value_heads;
    int key_size;
    int value_size;
} recur_config;

typedef struct decoder_config {
    // Given by the caller.
    int asked_context;
    bool embeds; // the plan ends with the final norm

    int layers;
    int width;
    int vocabulary_size;
    int context; // as the files state it
    float norm_epsilon;
    float norm_offset; // that a folder's norm weights lack
    weight_role ffn_norm;
    bool tied_output;      // the embedding table is the output matrix too
    float embedding_scale; // 0 for none, as for the next
    float logit_cap;

    int heads;
    head_config global;
    head_config local; // of the layers that slide, if its size is not 0
    rope_layout layout;
    float score_scale; // 0 for the usual
    int window;        // of the layers that slide; 0 if none do
    bool slides[MAX_LAYERS];
    int borrowing_layers; // the last so many use earlier layers' keys and values
    bool needs_qkv_bias;  // otherwise a bias is used where the files have one
    bool has_head_norms;  // on each query and key head
    bool norms_values;
    bool gates_attention; // each query head is followed by its output's gate
    bool has_sinks;

    bool recurs[MAX_LAYERS];
    recur_config recurrence;

    int ffn_widths[MAX_LAYERS];
    activation curve;
    experts_config experts;
    int layer_input_width; // of Gemma 4's embedding for each layer
    int image_layers;      // after each of the first so many, an image's rows get more of the image
} decoder_config;

// What varies among families before their own settings are read.
typedef struct config_habits {
    int window_period; // unless the files say otherwise, the last of every so many layers is global
    bool varies_layers; // a GGUF file may give each layer its own sizes
    activation curve;
} config_habits;

// Reads what all families have in common.
void decoder_config_read(weight_reader from, config_habits habits, decoder_config *out);
// Gives a window to the layers from first_layer on, or to those that config.json's layer_types
// names if it has that list. For folders: GGUF files state their windows in one common way.
void decoder_config_slide(const model_settings *source, int first_layer, int usual_window,
                          decoder_config *out);
// Flags the layers of a type, or those that a GGUF list flags. With neither list, it flags all but
// the last of every `period`.
void decoder_config_flag_layers(const model_settings *source, setting name, const char *type,
                                int period, int layers, bool *flags);
void decoder_config_read_experts(const model_settings *source, decoder_config *out);
int decoder_config_size(const model_settings *source, setting name, int most, int fallback);

static inline const head_config *decoder_heads(const decoder_config *config, int layer) {
    return config->slides[layer] && config->local.size ? &config->local : &config->global;
}
