// From JSON fields to a brisk_request.
#include "server/sampling.h"

#include <math.h>

#include "engine/request.h"
#include "server/presets.h"
#include "server/served_models.h"

// Other servers' fields that would change the output. Clients send many of them unasked, set to the
// value that turns them off, and that much brisk can honour.
static const struct {
    const char *key;
    const char *off; // as JSON, or NULL if there is no such value
} unsupported[] = {
    {"guided_json", NULL},     {"guided_regex", NULL},  {"guided_choice", NULL},
    {"guided_grammar", NULL},  {"min_tokens", "0"},     {"structured_outputs", NULL},
    {"stop_token_ids", "[]"},  {"typical_p", "1"},      {"mirostat", "0"},
    {"mirostat_mode", "0"},    {"dry_multiplier", "0"}, {"xtc_probability", "0"},
    {"dynatemp_range", "0"},   {"best_of", "1"},        {"use_beam_search", "false"},
    {"prompt_logprobs", NULL}, {"n_indent", "0"},       {"lora", "[]"},
};

static bool is_off(const field *at, const char *off) {
    if (strcmp(off, "[]") == 0)
        return field_is(at, json_type_array) && field_count(at) == 0;
    if (strcmp(off, "false") == 0)
        return field_is(at, json_type_boolean) && !json_object_get_boolean(at->value);
    return (field_is(at, json_type_int) || field_is(at, json_type_double)) &&
           json_object_get_double(at->value) == *off - '0';
}

static bool refuse_unsupported(const field *body) {
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        field at = field_member(body, unsupported[i].key);
        const char *off = unsupported[i].off;
        if (at.value && !(off && is_off(&at, off)))
            return field_fail(&at, "is not supported; leave it out%s%s",
                              off ? " or set it to " : "", off ? off : "");
    }
    static const char *const off_unless_positive[] = {"top_n_sigma", "t_max_predict_ms"};
    for (size_t i = 0; i < COUNT_OF(off_unless_positive); i++) {
        field at = field_member(body, off_unless_positive[i]);
        if (json_object_get_double(at.value) > 0)
            return field_fail(&at, "is not supported; leave it out or set it to -1");
    }
    return true;
}

static bool read_structure(const field *body, sampling *out) {
    brisk_request *request = &out->request;
    field rules = field_member(body, "grammar");
    if (!field_string(rules, &request->grammar) || !response_format_read(body, &out->format))
        return false;
    if (field_equals(&rules, ""))
        request->grammar = NULL;
    if (!out->format.schema)
        return true;
    if (!field_json(&(field){out->format.schema, body->error}, &out->schema_text))
        return false;
    request->json_schema = out->schema_text.data;
    return !request->grammar || field_fail(&rules, "cannot go with a request for JSON");
}

static bool add_stop(field at, sampling *out) {
    const char *text = "";
    if (!field_string(at, &text))
        return false;
    if (*text)
        out->stop[out->request.stop_count++] = text;
    return true;
}

bool sampling_add_stops(field stop, sampling *out) {
    bool is_list = field_is(&stop, json_type_array);
    size_t count = is_list ? field_count(&stop) : stop.value != NULL;
    if (out->request.stop_count + count > MAX_STOP_STRINGS)
        return field_fail(&stop, "takes at most %d strings", MAX_STOP_STRINGS);
    for (size_t i = 0; i < count; i++)
        if (!add_stop(is_list ? field_item(&stop, i) : stop, out))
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

static bool read_lengths(const field *body, brisk_request *out) {
    return field_int(field_member(body, "n_predict"), -1, INT32_MAX, &out->max_tokens) &&
           field_int(field_member(body, "max_tokens"), -1, INT32_MAX, &out->max_tokens) &&
           field_int(field_member(body, "max_completion_tokens"), -1, INT32_MAX,
                     &out->max_tokens) &&
           field_int(field_member(body, "n"), 1, REQUEST_MAX_CHOICES, &out->choices) &&
           field_int(field_member(body, "n_cmpl"), 1, REQUEST_MAX_CHOICES, &out->choices) &&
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

static bool read_sliding(const field *body, const brisk_engine *engine, brisk_request *out) {
    field truncation = field_member(body, "truncation");
    field truncate = field_member(body, "n_truncate");
    if (!field_int(field_member(body, "n_keep"), -1, INT32_MAX, &out->keep_tokens) ||
        !field_int(field_member(body, "n_discard"), 0, INT32_MAX, &out->discard_tokens) ||
        !field_int(truncate, 0, INT32_MAX, &out->truncate_tokens))
        return false;
    if (out->keep_tokens > 0 && out->keep_tokens < INT32_MAX)
        out->keep_tokens += brisk_adds_bos(engine); // which n_keep does not count
    if (field_equals(&truncation, "disabled")) {
        out->slide = false;
        return out->truncate_tokens == 0 ||
               field_fail(&truncate, "cannot go with 'truncation': \"disabled\"");
    }
    if (truncation.value && !field_equals(&truncation, "auto"))
        return field_fail(&truncation, "must be \"auto\" or \"disabled\"");
    out->slide |= truncation.value || out->truncate_tokens > 0;
    return true;
}

static bool read_caching(const field *body, brisk_request *out) {
    field salt = field_member(body, "cache_salt");
    bool reuses = !out->recompute;
    bool valid =
        field_bool(field_member(body, "cache_prompt"), &reuses) &&
        field_int(field_member(body, "n_cache_reuse"), 0, INT32_MAX, &out->min_moved_tokens) &&
        field_string(salt, &out->cache_salt);
    out->recompute = !reuses;
    // An empty salt is most often an unset variable, which must not put tenants together.
    return valid && (!field_equals(&salt, "") || field_fail(&salt, "must not be empty"));
}

// llama-server takes the name with its dot, and as an object.
static bool read_speculation(const field *body, brisk_request *out) {
    field group = field_member(body, "speculative");
    return field_int(field_member(&group, "n_max"), -1, INT32_MAX, &out->max_draft_tokens) &&
           field_int(field_member(body, "speculative.n_max"), -1, INT32_MAX,
                     &out->max_draft_tokens);
}

bool sampling_read(const field *body, const brisk_engine *engine, sampling *out) {
    *out = (sampling){0};
    brisk_request *request = &out->request;
    presets_init_request(engine, request);
    request->stop = out->stop;
    request->adapter = served_adapter(engine, body->value);
    bool valid = refuse_unsupported(body) && read_lengths(body, request) &&
                 read_samplers(body, request) && read_sliding(body, engine, request) &&
                 read_caching(body, request) && read_speculation(body, request) &&
                 read_structure(body, out) && sampling_add_stops(field_member(body, "stop"), out) &&
                 biases_read(body, engine, &out->biases);
    request->bias_tokens = out->biases.tokens;
    request->bias_values = out->biases.values;
    request->bias_count = out->biases.count;
    return valid;
}

void sampling_free(sampling *chosen) {
    biases_free(&chosen->biases);
    json_object_put(chosen->format.schema);
    buffer_free(&chosen->schema_text);
}
