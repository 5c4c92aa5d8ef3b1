#include "models/rope_config.h"

#include <math.h>

static const double TURN = 2 * M_PI;
static const double MOST_FACTOR = 1e6;
static const setting FACTOR = {"rope.scaling.factor", "factor"};
static const setting ORIGINAL_CONTEXT = {"rope.scaling.original_context_length",
                                         "original_max_position_embeddings"};

static double unscaled_frequency(const rope_config *config, int pair) {
    return pow(config->base, -2.0 * pair / config->dims);
}

static double yarn_magnitude(double factor, double strength) {
    return factor > 1 ? 1 + 0.1 * strength * log(factor) : 1;
}

float rope_config_usual_magnitude(const rope_config *config) {
    return config->scaling == ROPE_YARN ? (float)yarn_magnitude(config->factor, 1) : 1;
}

static float read_positive(const model_settings *source, setting name, double fallback) {
    return (float)settings_number(source, name, 1 / MOST_FACTOR, MOST_FACTOR, fallback);
}

static void read_yarn(const model_settings *source, int context, rope_config *out) {
    out->scaling = ROPE_YARN;
    out->yarn.original_context =
        settings_int(source, ORIGINAL_CONTEXT, 1, MAX_CONTEXT_TOKENS, context);
    out->factor = read_positive(source, FACTOR, (double)context / out->yarn.original_context);
    out->yarn.beta_fast =
        read_positive(source, (setting){"rope.scaling.yarn_beta_fast", "beta_fast"}, 32);
    out->yarn.beta_slow =
        read_positive(source, (setting){"rope.scaling.yarn_beta_slow", "beta_slow"}, 1);
    out->yarn.truncate = settings_flag(source, (setting){.json = "truncate"}, true);

    double above = settings_number(source, (setting){.json = "mscale"}, 0, 100, 0);
    double below = settings_number(source, (setting){.json = "mscale_all_dim"}, 0, 100, 0);
    double magnitude = above > 0 && below > 0
                           ? yarn_magnitude(out->factor, above) / yarn_magnitude(out->factor, below)
                           : rope_config_usual_magnitude(out);
    out->magnitude = read_positive(
        source, (setting){"rope.scaling.yarn_attn_factor", "attention_factor"}, magnitude);
}

// Pairs that turn often within the original context keep their speed, those that turn seldom are
// slowed by the factor, and those between are blended.
static void read_llama3(const model_settings *source, int context, rope_config *out) {
    double factor = read_positive(source, FACTOR, SETTING_REQUIRED);
    double seldom = read_positive(source, (setting){.json = "low_freq_factor"}, 1);
    double often = read_positive(source, (setting){.json = "high_freq_factor"}, 4);
    int original = settings_int(source, ORIGINAL_CONTEXT, 1, MAX_CONTEXT_TOKENS, context);
    out->has_divisors = true;
    for (int pair = 0; pair < out->dims / 2; pair++) {
        double turns = original * unscaled_frequency(out, pair) / TURN;
        double kept = turns <= seldom  ? 0
                      : turns >= often ? 1
                                       : (turns - seldom) / (often - seldom);
        out->divisors[pair] = (float)(1 / (kept + (1 - kept) / factor));
    }
}

static void read_linear(const model_settings *source, rope_config *out) {
    // A GGUF file may name no type, use an older key, or hold 0 for no scaling.
    double older =
        settings_number(source, (setting){.gguf = "rope.scale_linear"}, 0, MOST_FACTOR, 0);
    double factor = settings_number(source, FACTOR, 0, MOST_FACTOR,
                                    settings_are_gguf(source) ? older : SETTING_REQUIRED);
    if (factor >= 1 / MOST_FACTOR && factor != 1) {
        out->scaling = ROPE_LINEAR;
        out->factor = (float)factor;
    }
}

static void read_scaling(const model_settings *source, int context, rope_config *out) {
    bool gguf = settings_are_gguf(source);
    const char *type = settings_text(source, (setting){.json = "type"}, gguf ? "linear" : "none");
    type = settings_text(source, (setting){"rope.scaling.type", "rope_type"}, type);
    if (strcmp(type, "linear") == 0)
        read_linear(source, out);
    else if (strcmp(type, "yarn") == 0)
        read_yarn(source, context, out);
    else if (strcmp(type, "llama3") == 0 && !gguf)
        read_llama3(source, context, out);
    else if (strcmp(type, "none") != 0 && strcmp(type, "default") != 0)
        settings_fail(source,
                      "RoPE scaling \"%.40s\" is not supported; linear, llama3 and yarn are", type);
    out->magnitude *= read_positive(source, (setting){.gguf = "rope.scaling.attn_factor"}, 1);
}

static void read_divisors(const model_settings *source, weight_list *weights, rope_config *out) {
    weight_id id = {.role = WEIGHT_ROPE_DIVISORS};
    if (!settings_are_gguf(source) || !weight_find(source, id))
        return;
    const tensor *divisors = weights_take(weights, source, id, out->dims / 2, 1);
    if (!divisors)
        return;
    out->has_divisors = true;
    tensor_decode_row(divisors, 0, out->divisors);
    for (int pair = 0; pair < out->dims / 2; pair++)
        if (!(out->divisors[pair] > 0))
            settings_fail(source,
                          "tensor %s holds a value that is not positive; download or "
                          "convert the model again",
                          divisors->name);
}

// The object that holds the scaling: rope_scaling, or rope_parameters from transformers 5 on.
static model_settings scaling_section(const model_settings *source) {
    model_settings section = *source;
    const char *key = settings_json(source, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    section.json = settings_json(source, key);
    if (section.json && !json_object_is_type(section.json, json_type_object))
        settings_fail(source, "\"%s\" in config.json must be an object", key);
    return section;
}

// The newer form moves settings from the top of config.json into rope_parameters.
static double read_movable(const model_settings *source, setting name, double least, double most,
                           double fallback) {
    model_settings inner = *source;
    inner.json = settings_json(source, "rope_parameters");
    model_settings section = scaling_section(source);
    fallback = settings_number(&inner, name, least, most, fallback);
    fallback = settings_number(source, name, least, most, fallback);
    return settings_number(&section, name, least, most, fallback);
}

void rope_config_read(const model_settings *source, weight_list *weights, int head_size,
                      int context, rope_config *out) {
    *out = (rope_config){.magnitude = 1, .factor = 1};
    out->base =
        (float)read_movable(source, (setting){"rope.freq_base", "rope_theta"}, 2, 1e15, 1e4);
    double share = read_movable(source, (setting){.json = "partial_rotary_factor"}, 0, 1, 1);
    out->dims = settings_int(source, (setting){.gguf = "rope.dimension_count"}, 2, head_size,
                             (int)(head_size * share));
    if (out->dims == 0 || out->dims % 2)
        settings_fail(source, "RoPE cannot turn %d dimensions of a head in pairs", out->dims);
    model_settings section = scaling_section(source);
    read_scaling(&section, context, out);
    read_divisors(source, weights, out);
}

// The pair, with a fraction, that turns so many times within the original context.
static double yarn_pair(const rope_config *config, double turns) {
    return config->dims / 2.0 * log(config->yarn.original_context / (turns * TURN)) /
           log((double)config->base);
}

// From 0 for a pair that keeps its speed to 1 for one that is slowed by the whole factor.
static double slowed_share(const rope_config *config, int pair) {
    if (config->scaling != ROPE_YARN)
        return config->scaling == ROPE_LINEAR;
    double first = yarn_pair(config, config->yarn.beta_fast);
    double last = yarn_pair(config, config->yarn.beta_slow);
    first = fmax(config->yarn.truncate ? floor(first) : first, 0);
    last = fmin(config->yarn.truncate ? ceil(last) : last, config->dims - 1);
    return fmin(fmax((pair - first) / (last == first ? 0.001 : last - first), 0), 1);
}

void rope_config_frequencies(const rope_config *config, double *frequencies) {
    for (int pair = 0; pair < config->dims / 2; pair++) {
        double slowed = slowed_share(config, pair);
        frequencies[pair] =
            unscaled_frequency(config, pair) * (1 - slowed + slowed / config->factor);
        if (config->has_divisors)
            frequencies[pair] /= config->divisors[pair];
    }
}
