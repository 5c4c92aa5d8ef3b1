// From JSON fields to a brisk_request.
#include "server/sampling.h"

#include <json-c/json_object_iterator.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_CHOICES = 128, MAX_BIAS = 100 };

// Other servers' fields that would change the output. Clients send many of them unasked, set to the
// value that turns them off, and that much brisk can honour.
static const struct {
    const char *key;
    const char *off; // as JSON, or NULL if there is no such value
} unsupported[] = {
    {"grammar", "\"\""},
    {"json_schema", NULL},
    {"guided_json", NULL},
    {"guided_regex", NULL},
    {"guided_choice", NULL},
    {"guided_grammar", NULL},
    {"min_tokens", "0"},
    {"structured_outputs", NULL},
    {"stop_token_ids", "[]"},
    {"typical_p", "1"},
    {"mirostat", "0"},
    {"mirostat_mode", "0"},
    {"dry_multiplier", "0"},
    {"xtc_probability", "0"},
    {"dynatemp_range", "0"},
    {"best_of", "1"},
    {"use_beam_search", "false"},
    {"prompt_logprobs", NULL},
    {"cache_salt", NULL},
    {"truncation", "\"disabled\""},
    {"lora", "[]"},
};

static bool is_off(const field *at, const char *off) {
    if (field_is(at, json_type_double) && (*off == '0' || *off == '1'))
        return json_object_get_double(at->value) == *off - '0';
    const char *text = field_json(at);
    return text && strcmp(text, off) == 0;
}

static bool refuse_unsupported(const field *body) {
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        field at = field_member(body, unsupported[i].key);
        const char *off = unsupported[i].off;
        if (at.value && !(off && is_off(&at, off)))
            return field_fail(&at, "is not supported; leave it out%s%s",
                              off ? " or set it to " : "", off ? off : "");
    }
    field format = field_member(body, "response_format");
    field type = field_member(&format, "type");
    return !format.value || field_equals(&type, "text") ||
           field_fail(&format, "supports only {\"type\": \"text\"}; ask for JSON in the prompt");
}

static bool add_stop(field at, sampling *out) {
    const char *text = "";
    if (!field_string(at, &text))
        return false;
    if (*text)
        out->stop[out->request.stop_count++] = text;
    return true;
}

static bool read_stop(field stop, sampling *out) {
    out->request.stop = out->stop;
    if (!field_is(&stop, json_type_array))
        return add_stop(stop, out);
    if (field_count(&stop) > MAX_STOP_STRINGS)
        return field_fail(&stop, "takes at most %d strings", MAX_STOP_STRINGS);
    for (size_t i = 0; i < field_count(&stop); i++)
        if (!add_stop(field_item(&stop, i), out))
            return false;
    return true;
}

static bool read_seed(field seed, uint64_t *out) {
    // Some clients write every number with a point. Past 2^53, a double may not be what was sent.
    double number = field_is(&seed, json_type_double) ? json_object_get_double(seed.value) : NAN;
    bool is_whole = fabs(number) < 0x1p53 && number == floor(number);
    if (!is_whole && !field_expect(&seed, json_type_int))
        return false;
    int64_t value = seed.value ? json_object_get_int64(seed.value) : -1;
    if (value != -1) // which asks for a random one
        *out = value < 0 ? (uint64_t)value : json_object_get_uint64(seed.value);
    return true;
}

static bool add_bias(int32_t token, field value, sampling *out) {
    float bias = -INFINITY;
    bool bans = field_is(&value, json_type_boolean) && !json_object_get_boolean(value.value);
    if (!bans && !(field_require(&value) && field_float(value, -MAX_BIAS, MAX_BIAS, &bias)))
        return false;
    out->bias_tokens[out->request.bias_count] = token;
    out->bias_values[out->request.bias_count++] = bias;
    return true;
}

// OpenAI's form: {"id": bias}.
static bool read_bias_map(const field *map, int32_t vocabulary_size, sampling *out) {
    struct json_object_iterator end = json_object_iter_end(map->value);
    for (struct json_object_iterator at = json_object_iter_begin(map->value);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        const char *key = json_object_iter_peek_name(&at);
        char *rest;
        long token = strtol(key, &rest, 10);
        if (rest == key || *rest || token < 0 || token >= vocabulary_size)
            return field_fail(map, "has the key '%.40s', which is not a token id from 0 to %d", key,
                              vocabulary_size - 1);
        if (!add_bias((int32_t)token, field_member(map, key), out))
            return false;
    }
    return true;
}

// llama-server's form: [[id, bias]].
static bool read_bias_pairs(const field *pairs, int32_t vocabulary_size, sampling *out) {
    for (size_t i = 0; i < field_count(pairs); i++) {
        field pair = field_item(pairs, i);
        field id = field_item(&pair, 0);
        int32_t token = 0;
        if (field_count(&pair) != 2 || !id.value)
            return field_fail(&pair, "must be a token id and a bias");
        if (!field_int(id, 0, vocabulary_size - 1, &token) ||
            !add_bias(token, field_item(&pair, 1), out))
            return false;
    }
    return true;
}

static bool read_biases(field biases, int32_t vocabulary_size, sampling *out) {
    bool is_map = field_is(&biases, json_type_object);
    if (!is_map && !field_is(&biases, json_type_array))
        return field_expect(&biases, json_type_object);
    size_t count = is_map ? (size_t)json_object_object_length(biases.value) : field_count(&biases);
    if (count == 0)
        return true;
    out->request.bias_tokens = out->bias_tokens = calloc(count, sizeof *out->bias_tokens);
    out->request.bias_values = out->bias_values = calloc(count, sizeof *out->bias_values);
    if (!out->bias_tokens || !out->bias_values)
        return error_no_memory(biases.error);
    return is_map ? read_bias_map(&biases, vocabulary_size, out)
                  : read_bias_pairs(&biases, vocabulary_size, out);
}

static bool read_lengths(const field *body, brisk_request *out) {
    return field_int(field_member(body, "n_predict"), -1, INT32_MAX, &out->max_tokens) &&
           field_int(field_member(body, "max_tokens"), -1, INT32_MAX, &out->max_tokens) &&
           field_int(field_member(body, "max_completion_tokens"), -1, INT32_MAX,
                     &out->max_tokens) &&
           field_int(field_member(body, "n"), 1, MAX_CHOICES, &out->choices) &&
           field_bool(field_member(body, "ignore_eos"), &out->ignore_eos);
}

static bool read_samplers(const field *body, brisk_request *out) {
    bool valid =
        read_seed(field_member(body, "seed"), &out->seed) &&
        field_float(field_member(body, "temperature"), 0, 100, &out->temperature) &&
        field_int(field_member(body, "top_k"), -1, INT32_MAX, &out->top_k) &&
        field_float(field_member(body, "top_p"), 0, 1, &out->top_p) &&
        field_float(field_member(body, "min_p"), 0, 1, &out->min_p) &&
        field_float(field_member(body, "repetition_penalty"), 0.01, 100, &out->repeat_penalty) &&
        field_float(field_member(body, "repeat_penalty"), 0.01, 100, &out->repeat_penalty) &&
        field_int(field_member(body, "repeat_last_n"), -1, INT32_MAX, &out->repeat_last_n) &&
        field_float(field_member(body, "presence_penalty"), -2, 2, &out->presence_penalty) &&
        field_float(field_member(body, "frequency_penalty"), -2, 2, &out->frequency_penalty);
    out->top_k = MAX(out->top_k, 0); // vLLM's clients say "off" with -1
    return valid;
}

bool sampling_read(const field *body, const brisk_engine *engine, sampling *out) {
    *out = (sampling){0};
    brisk_request_init(engine, &out->request, sizeof out->request);
    int32_t vocabulary_size = brisk_engine_info(engine)->vocabulary_size;
    return refuse_unsupported(body) && read_lengths(body, &out->request) &&
           read_samplers(body, &out->request) && read_stop(field_member(body, "stop"), out) &&
           read_biases(field_member(body, "logit_bias"), vocabulary_size, out);
}

void sampling_free(sampling *chosen) {
    free(chosen->bias_tokens);
    free(chosen->bias_values);
}
