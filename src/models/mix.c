#include "models/mix.h"

#include <strings.h>

#include "base/buffer.h"

static const quant_mix MIXES[] = {
    {"Q4_0", 2, QUANT_Q4_0, QUANT_Q6_K, QUANT_Q4_0},
    {"Q4_1", 3, QUANT_Q4_1, QUANT_Q6_K, QUANT_Q4_1},
    {"Q4_K_M", 15, QUANT_Q4_K, QUANT_Q6_K, QUANT_Q6_K},
    {"Q5_0", 8, QUANT_Q5_0, QUANT_Q6_K, QUANT_Q5_0},
    {"Q5_1", 9, QUANT_Q5_1, QUANT_Q6_K, QUANT_Q5_1},
    {"Q5_K_M", 17, QUANT_Q5_K, QUANT_Q6_K, QUANT_Q6_K},
    {"Q6_K", 18, QUANT_Q6_K, QUANT_Q6_K, QUANT_Q6_K},
    {"Q8_0", 7, QUANT_Q8_0, QUANT_Q8_0, QUANT_Q8_0},
    {"F16", 1, QUANT_F16, QUANT_F16, QUANT_F16},
    {"BF16", 32, QUANT_BF16, QUANT_BF16, QUANT_BF16},
};

const quant_mix *quant_mix_find(const char *name, brisk_error *error) {
    for (size_t i = 0; i < COUNT_OF(MIXES); i++)
        if (strcasecmp(name, MIXES[i].name) == 0)
            return &MIXES[i];
    buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(MIXES); i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", MIXES[i].name);
    if (known.failed)
        error_no_memory(error);
    else
        error_field(error, "quant", "cannot quantise to \"%.40s\"; choose from %s", name,
                    known.data);
    buffer_free(&known);
    return NULL;
}

// The first and last eighth of the layers, and every third one between.
static bool is_sensitive_layer(int layer, int layers) {
    int middle_start = layers / 8;
    int middle_end = layers * 7 / 8;
    return layer < middle_start || layer >= middle_end || (layer - middle_start) % 3 == 2;
}

// Small, and a rounded score would change which experts are chosen.
static bool stays_exact(weight_id id) {
    return id.kind == WEIGHT_BIAS || id.role == WEIGHT_ROUTER ||
           id.role == WEIGHT_RECUR_CONVOLUTION;
}

static quant_type wanted_type(const quant_mix *mix, const decoder_config *config, weight_id id) {
    if (stays_exact(id))
        return QUANT_F32;
    if (id.role == WEIGHT_RECUR_STRENGTH || id.role == WEIGHT_RECUR_PACE)
        return quant_format_of(mix->usual)->coding.bits ? QUANT_Q8_0 : mix->usual;
    if (id.role == (config->tied_output ? WEIGHT_EMBEDDING : WEIGHT_OUTPUT))
        return mix->output;
    bool sensitive =
        id.role == WEIGHT_VALUE || id.role == WEIGHT_DOWN || id.role == WEIGHT_EXPERT_DOWNS;
    return sensitive && is_sensitive_layer(id.layer, config->layers) ? mix->sensitive : mix->usual;
}

// A row is a whole number of blocks. Where it cannot be, a type with smaller blocks stands in, and
// one that is no less accurate.
static quant_type fitting_type(quant_type wanted, int64_t columns) {
    if (columns % quant_format_of(wanted)->block_values == 0)
        return wanted;
    if (columns % quant_format_of(QUANT_Q8_0)->block_values)
        return QUANT_F16;
    return wanted == QUANT_Q4_K ? QUANT_Q5_0 : wanted == QUANT_Q5_K ? QUANT_Q5_1 : QUANT_Q8_0;
}

bool quant_mix_apply(const quant_mix *mix, const decoder_config *config, const weight_list *weights,
                     brisk_error *error) {
    for (size_t i = 0; i < weights->count; i++) {
        tensor *source = weights->items[i].source;
        const quant_format *stored = quant_format_of(source->stored_type);
        if (weights->items[i].whole) {
            source->type = weights->items[i].whole->type;
            continue;
        }
        if (source->stored_type == QUANT_MXFP4) // as it was trained
            continue;
        if (stored->coding.bits)
            return error_field(error, "quant",
                               "tensor %s is %s already, and quantising twice loses accuracy; use "
                               "the model as it is, or start from 16- or 32-bit weights",
                               source->name, stored->name);
        if (tensor_row_count(source) > 1)
            source->type = fitting_type(wanted_type(mix, config, weights->items[i].id),
                                        tensor_columns(source));
    }
    return true;
}
