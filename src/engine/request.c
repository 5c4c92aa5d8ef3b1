// A request's defaults and limits. Errors name fields as OpenAI's API does.
#include "engine/request.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "engine/sized.h"

enum { MAX_CHOICES = 128, MAX_STOPS = 256, MAX_STOP_BYTES = 65536, MAX_BIASES = 1 << 20 };

static int32_t vocabulary_size(const request_rules *rules) {
    return rules->loaded->forward.vocabulary_size;
}

static bool token_list_add(token_list *list, const int32_t *tokens, size_t count,
                           brisk_error *error) {
    if (count == 0)
        return true;
    if (!ARRAY_RESERVE(list->ids, list->capacity, list->count + count))
        return error_no_memory(error);
    memcpy(list->ids + list->count, tokens, count * sizeof *tokens);
    list->count += count;
    return true;
}

bool request_rules_init(request_rules *rules, const model *loaded, int32_t context_tokens,
                        brisk_error *error) {
    *rules = (request_rules){.loaded = loaded, .context_tokens = context_tokens};
    int32_t size = MIN(vocabulary_size(rules), tokenizer_size(loaded->vocabulary));
    for (int32_t token = 0; token < size; token++)
        if (tokenizer_is_end(loaded->vocabulary, token) &&
            !token_list_add(&rules->end_tokens, &token, 1, error))
            return false;
    return true;
}

void request_rules_free(request_rules *rules) {
    free(rules->end_tokens.ids);
}

// A publisher's setting that a request could not have is passed over, like a missing one.
static float setting_or(float value, float least, float most, float fallback) {
    return value >= least && value <= most ? value : fallback;
}

brisk_request request_defaults(const request_rules *rules) {
    const sampling_defaults *published = &rules->loaded->sampling;
    return (brisk_request){
        .size = sizeof(brisk_request),
        .max_tokens = -1,
        .choices = 1,
        .seed = random_seed(),
        .temperature = setting_or(published->temperature, 0, FLT_MAX, 0.8F),
        .top_k = published->top_k >= 0 ? published->top_k : 40,
        .top_p = setting_or(published->top_p, 0, 1, 0.95F),
        .min_p = setting_or(published->min_p, 0, 1, 0.05F),
        .repeat_penalty = setting_or(published->repeat_penalty, FLT_MIN, FLT_MAX, 1),
        .repeat_last_n = 64,
    };
}

// ---- Settings ----

static bool check_numbers(const brisk_request *given, brisk_error *error) {
    const struct {
        const char *field;
        double value;
        double least;
        double most;
        const char *allowed;
    } ranges[] = {
        {"max_tokens", given->max_tokens, -1, INT32_MAX, "0 or more, or -1 for no limit"},
        {"n", given->choices, 1, MAX_CHOICES, "from 1 to 128"},
        {"top_logprobs", given->top_logprobs, 0, SAMPLER_MAX_TOP_LOGPROBS, "from 0 to 20"},
        {"temperature", given->temperature, 0, FLT_MAX, "0 or more"},
        {"top_k", given->top_k, 0, INT32_MAX, "0 or more"},
        {"top_p", given->top_p, 0, 1, "from 0 to 1"},
        {"min_p", given->min_p, 0, 1, "from 0 to 1"},
        {"repeat_penalty", given->repeat_penalty, FLT_MIN, FLT_MAX, "more than 0"},
        {"repeat_last_n", given->repeat_last_n, -1, INT32_MAX, "0 or more, or -1 for all"},
        {"presence_penalty", given->presence_penalty, -2, 2, "from -2 to 2"},
        {"frequency_penalty", given->frequency_penalty, -2, 2, "from -2 to 2"},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return error_field(error, ranges[i].field, "%s is %g, but must be %s", ranges[i].field,
                               ranges[i].value, ranges[i].allowed);
    if (given->top_logprobs > 0 && !given->logprobs)
        return error_field(error, "top_logprobs", "top_logprobs needs logprobs to be true");
    return true;
}

static bool check_stops(const brisk_request *given, brisk_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < MIN(given->stop_count, MAX_STOPS); i++) {
        if (!given->stop || !given->stop[i])
            return error_field(error, "stop", "stop string %zu is NULL", i);
        bytes += strlen(given->stop[i]);
    }
    if (given->stop_count > MAX_STOPS || bytes > MAX_STOP_BYTES)
        return error_field(error, "stop", "stop may have at most %d strings, of %d bytes in all",
                           MAX_STOPS, MAX_STOP_BYTES);
    return true;
}

static bool check_tokens(const request_rules *rules, const char *field, const int32_t *tokens,
                         size_t count, brisk_error *error) {
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= vocabulary_size(rules))
            return error_field(error, field, "%s has token %d, but the model's are from 0 to %d",
                               field, tokens[i], vocabulary_size(rules) - 1);
    return true;
}

static bool check_biases(const request_rules *rules, const brisk_request *given,
                         brisk_error *error) {
    if (given->bias_count > MAX_BIASES)
        return error_field(error, "logit_bias", "logit_bias may have at most %d entries",
                           MAX_BIASES);
    if (given->bias_count > 0 && (!given->bias_tokens || !given->bias_values))
        return error_field(error, "logit_bias", "logit_bias needs both tokens and values");
    for (size_t i = 0; i < given->bias_count; i++)
        if (!(given->bias_values[i] < INFINITY))
            return error_field(error, "logit_bias",
                               "logit_bias for token %d must be a finite number, or -infinity",
                               given->bias_tokens[i]);
    return check_tokens(rules, "logit_bias", given->bias_tokens, given->bias_count, error);
}

// ignore_eos bans the end tokens: text that goes on after one is seldom worth having.
static bool take_sampling(const request_rules *rules, checked_request *out, brisk_error *error) {
    const brisk_request *given = &out->given;
    size_t ban_count = given->ignore_eos ? rules->end_tokens.count : 0;
    out->biases = calloc(given->bias_count + ban_count + 1, sizeof *out->biases);
    if (!out->biases)
        return error_no_memory(error);
    for (size_t i = 0; i < given->bias_count; i++)
        out->biases[i] = (token_bias){given->bias_tokens[i], given->bias_values[i]};
    for (size_t i = 0; i < ban_count; i++)
        out->biases[given->bias_count + i] = (token_bias){rules->end_tokens.ids[i], -INFINITY};
    out->sampling = (sampler_settings){
        .biases = out->biases,
        .bias_count = given->bias_count + ban_count,
        .repeat_penalty = given->repeat_penalty,
        .repeat_last_n = given->repeat_last_n,
        .presence_penalty = given->presence_penalty,
        .frequency_penalty = given->frequency_penalty,
        .top_k = given->top_k,
        .top_p = given->top_p,
        .min_p = given->min_p,
        .temperature = given->temperature,
        .seed = given->seed,
    };
    return true;
}

// ---- The prompt ----

static bool encode_prompt(const model *loaded, const brisk_request *given, token_list *out,
                          brisk_error *error) {
    if ((given->chat != NULL) + (given->text != NULL) + (given->tokens != NULL) > 1)
        return error_field(error, "prompt", "set only one of chat, text and tokens");
    if (given->text)
        return tokenizer_encode(loaded->vocabulary, given->text, given->text_length,
                                BRISK_TOKENIZE_ADD_BOS | BRISK_TOKENIZE_PARSE_CONTROL, out, error);
    if (!given->chat)
        return !given->tokens || token_list_add(out, given->tokens, given->token_count, error);
    prompt rendered = {0};
    bool encoded = chat_template_render(loaded->chat, given->chat, &rendered, error) &&
                   tokenizer_encode_prompt(loaded->vocabulary, &rendered, out, error);
    prompt_free(&rendered);
    return encoded;
}

// Clients recognise an overflow by this wording.
static bool refuse_overflow(const char *field, size_t count, int32_t context, brisk_error *error) {
    error_field(error, field,
                "This model's maximum context length is %d tokens. However, your %s resulted in "
                "%zu tokens%s. Please reduce the length of the %s, or start brisk with a larger "
                "context.",
                context, field, count,
                count == (size_t)context ? ", leaving no room for a reply" : "", field);
    if (error) {
        error->status = BRISK_CONTEXT_EXCEEDED;
        error->prompt_tokens = (int32_t)MIN(count, INT32_MAX);
        error->context_tokens = context;
    }
    return false;
}

static bool take_prompt(const request_rules *rules, checked_request *out, brisk_error *error) {
    const brisk_request *given = &out->given;
    const char *field = given->chat ? "messages" : "prompt";
    if (!encode_prompt(rules->loaded, given, &out->prompt, error))
        return false;
    size_t count = out->prompt.count;
    if (count == 0)
        return error_field(error, field, "%s must come to at least one token", field);
    if (count + (given->max_tokens != 0) > (size_t)rules->context_tokens)
        return refuse_overflow(field, count, rules->context_tokens, error);
    int32_t room = rules->context_tokens - (int32_t)count;
    out->token_limit = given->max_tokens < 0 ? room : MIN(given->max_tokens, room);
    return check_tokens(rules, field, out->prompt.ids, count, error);
}

bool request_check(const request_rules *rules, const brisk_request *given, checked_request *out,
                   brisk_error *error) {
    *out = (checked_request){.given = request_defaults(rules)};
    return sized_read(&out->given, sizeof out->given, given, "brisk_request", error) &&
           check_numbers(&out->given, error) && check_stops(&out->given, error) &&
           check_biases(rules, &out->given, error) && take_sampling(rules, out, error) &&
           take_prompt(rules, out, error);
}

void checked_request_free(checked_request *request) {
    free(request->prompt.ids);
    free(request->biases);
}
