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
    out->original_context = settings_int(source, ORIGINAL_CONTEXT, 1, MAX_CONTEXT_TOKENS, context);
    out->factor = read_positive(source, FACTOR, (double)context / out->original_context);
    out->yarn.beta_fast =
        read_positive(source, (setting){"rope.scaling.yarn_beta_fast", "beta_fast"}, 32);
    out->yarn.beta_slow =
        read_positive(source, (setting){"rope.scaling.yarn_beta_slow", "beta_slow"}, 1);
    out->yarn.truncate =
        settings_flag(source, (setting){"rope.scaling.yarn_truncate", "truncate"}, true);

    double above = settings_number(source, (setting){.json = "mscale"}, 0, 100, 0);
    double below = settings_number(source, (setting){.json = "mscale_all_dim"}, 0, 100, 0);
    double magnitude = above > 0 && below > 0
                           ? yarn_magnitude(out->factor, above) / yarn_magnitude(out->factor, below)
                           : rope_config_usual_magnitude(out);
    out->magnitude = read_positive(
        source, (setting){"rope.scaling.yarn_attn_factor", "attention_factor"}, magnitude);
}

static float *make_divisors(weight_reader from, weight_role role, const rope_config *config,
                            const tensor **out) {
    return weights_make(from, (weight_id){role}, (weight_shape){config->dims / 2, 1}, out);
}

static const tensor *take_divisors(weight_reader from, weight_role role,
                                   const rope_config *config) {
    const tensor *divisors =
        weights_take(from, (weight_id){role}, (weight_shape){config->dims / 2, 1});
    float values[MAX_HEAD_SIZE / 2];
    if (divisors)
        tensor_decode_row(divisors, 0, values);
    for (int pair = 0; divisors && pair < config->dims / 2; pair++)
        if (!(values[pair] > 0))
            settings_fail(from.source,
                          "tensor %s holds a value that is not positive; download or "
                          "convert the model again",
                          divisors->name);
    return divisors;
}

// Pairs that turn often within the original context keep their speed, those that turn seldom are
// slowed by the factor, and those between are blended.
static void read_llama3(weight_reader from, int context, rope_config *out) {
    const model_settings *source = from.source;
    double factor = read_positive(source, FACTOR, SETTING_REQUIRED);
    double seldom = read_positive(source, (setting){.json = "low_freq_factor"}, 1);
    double often = read_positive(source, (setting){.json = "high_freq_factor"}, 4);
    int original = settings_int(source, ORIGINAL_CONTEXT, 1, MAX_CONTEXT_TOKENS, context);
    float *divisors = make_divisors(from, WEIGHT_ROPE_DIVISORS, out, &out->divisors);
    for (int pair = 0; divisors && pair < out->dims / 2; pair++) {
        double turns = original * unscaled_frequency(out, pair) / TURN;
        double kept = turns <= seldom  ? 0
                      : turns >= often ? 1
                                       : (turns - seldom) / (often - seldom);
        divisors[pair] = (float)(1 / (kept + (1 - kept) / factor));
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

// Only the first pairs turn, at the speeds that they would have if all did.
static void read_proportional(weight_reader from, double share, rope_config *out) {
    static const float STOPPED = 1e30F;
    float factor = read_positive(from.source, FACTOR, 1);
    float *divisors = make_divisors(from, WEIGHT_ROPE_DIVISORS, out, &out->divisors);
    for (int pair = 0; divisors && pair < out->dims / 2; pair++)
        divisors[pair] = pair < (int)(share * out->dims / 2) ? factor : STOPPED;
}

static const tensor *read_factors(weight_reader from, weight_role role, const char *key,
                                  const rope_config *config) {
    if (settings_are_gguf(from.source))
        return take_divisors(from, role, config);
    const tensor *made;
    float *divisors = make_divisors(from, role, config, &made);
    for (int pair = 0; divisors && pair < config->dims / 2; pair++)
        divisors[pair] = (float)settings_number_at(from.source, (setting){.json = key}, pair,
                                                   1 / MOST_FACTOR, MOST_FACTOR, SETTING_REQUIRED);
    return made;
}

// transformers changes factors once a sequence passes the original context, which would void its
// cache. Here the context that was asked for decides.
static void read_long(weight_reader from, rope_demand demand, int original, rope_config *out) {
    out->scaling = ROPE_LONG;
    out->original_context = original;
    const tensor *near = read_factors(from, WEIGHT_ROPE_SHORT_DIVISORS, "short_factor", out);
    const tensor *far = read_factors(from, WEIGHT_ROPE_LONG_DIVISORS, "long_factor", out);
    int context = demand.asked_context ? demand.asked_context : demand.context;
    out->divisors = context > original ? far : near;
    if (settings_are_gguf(from.source))
        return;
    double factor = read_positive(from.source, FACTOR, (double)demand.context / original);
    out->magnitude = read_positive(from.source, (setting){.json = "attention_factor"},
                                   factor > 1 ? sqrt(1 + log(factor) / log(original)) : 1);
}

// The object that holds the scaling: rope_scaling, or rope_parameters from transformers 5 on.
static model_settings scaling_section(const model_settings *source) {
    const char *key = settings_json(source, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    model_settings section = settings_section(source, key);
    if (section.json && !json_object_is_type(section.json, json_type_object))
        settings_fail(source, "\"%s\" in config.json must be an object", key);
    model_settings unwindowed = settings_section(&section, "full_attention");
    return unwindowed.json ? unwindowed : section;
}

// The newer form moves settings from the top of config.json into rope_parameters.
static double read_movable(const model_settings *source, setting name, double least, double most,
                           double fallback) {
    model_settings inner = settings_section(source, "rope_parameters");
    model_settings section = scaling_section(source);
    fallback = settings_number(&inner, name, least, most, fallback);
    fallback = settings_number(source, name, least, most, fallback);
    return settings_number(&section, name, least, most, fallback);
}

static const char *scaling_type(const model_settings *section) {
    bool gguf = settings_are_gguf(section);
    if (gguf ? weight_find(section->files, (weight_id){WEIGHT_ROPE_LONG_DIVISORS}) != NULL
             : settings_json(section, "long_factor") != NULL)
        return "longrope"; // which Phi-3's first folders call "su" or "yarn"
    const char *type = settings_text(section, (setting){.json = "type"}, gguf ? "linear" : "none");
    type = settings_text(section, (setting){"rope.scaling.type", "rope_type"}, type);
    return strcmp(type, "default") == 0 ? "none" : type;
}

void rope_config_read(weight_reader from, rope_demand demand, rope_config *out) {
    const model_settings *source = from.source;
    model_settings section = scaling_section(source);
    weight_reader scaling = {&section, from.list};
    bool gguf = settings_are_gguf(source);
    const char *type = scaling_type(&section);
    bool proportional = strcmp(type, "proportional") == 0 && !gguf;
    double share = read_movable(source, (setting){.json = "partial_rotary_factor"}, 0, 1, 1);
    *out = (rope_config){.magnitude = 1, .factor = 1};
    out->base =
        (float)read_movable(source, (setting){"rope.freq_base", "rope_theta"}, 2, 1e15, 1e4);
    out->dims = settings_int(source, (setting){.gguf = "rope.dimension_count"}, 2, demand.head_size,
                             (int)(demand.head_size * (proportional ? 1 : share)));
    if (out->dims == 0 || out->dims % 2)
        settings_fail(source, "RoPE cannot turn %d dimensions of a head in pairs", out->dims);

    if (strcmp(type, "linear") == 0)
        read_linear(&section, out);
    else if (strcmp(type, "yarn") == 0)
        read_yarn(&section, demand.context, out);
    else if (strcmp(type, "llama3") == 0 && !gguf)
        read_llama3(scaling, demand.context, out);
    else if (strcmp(type, "longrope") == 0)
        read_long(scaling, demand,
                  (int)read_movable(source, ORIGINAL_CONTEXT, 2, MAX_CONTEXT_TOKENS,
                                    MAX(demand.context, 2)),
                  out);
    else if (proportional)
        read_proportional(scaling, share, out);
    else if (strcmp(type, "none") != 0)
        settings_fail(source,
                      "RoPE scaling \"%.40s\" is not supported; linear, llama3, yarn, longrope and "
                      "proportional are",
                      type);
    out->magnitude *= read_positive(source, (setting){.gguf = "rope.scaling.attn_factor"}, 1);
    if (gguf && weight_find(source->files, (weight_id){WEIGHT_ROPE_DIVISORS}))
        out->divisors = take_divisors(from, WEIGHT_ROPE_DIVISORS, out);
}

void rope_config_read_sections(const model_settings *source, const int usual[ROPE_AXES],
                               rope_config *out) {
    model_settings section = scaling_section(source);
    for (int axis = 0; axis < ROPE_AXES; axis++)
        out->sections[axis] =
            (int)settings_number_at(&section, (setting){"rope.dimension_sections", "mrope_section"},
                                    axis, 0, MAX_HEAD_SIZE, usual[axis]);
}

// The pair, with a fraction, that turns so many times within the original context.
static double yarn_pair(const rope_config *config, double turns) {
    return config->dims / 2.0 * log(config->original_context / (turns * TURN)) /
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

// The axes take pairs in turn, and the first takes those that the others have no more use for.
rope rope_config_rotation(const rope_config *config, rope_layout layout, rope_table *table) {
    float divisors[MAX_HEAD_SIZE / 2];
    if (config->divisors)
        tensor_decode_row(config->divisors, 0, divisors);
    for (int pair = 0; pair < config->dims / 2; pair++) {
        double slowed = slowed_share(config, pair);
        table->frequencies[pair] =
            unscaled_frequency(config, pair) * (1 - slowed + slowed / config->factor);
        if (config->divisors)
            table->frequencies[pair] /= divisors[pair];
        int axis = pair % ROPE_AXES;
        table->axes[pair] = (uint8_t)(pair / ROPE_AXES < config->sections[axis] ? axis : 0);
    }
    return (rope){layout, config->dims, table->frequencies, config->magnitude,
                  config->sections[0] ? table->axes : NULL};
}
