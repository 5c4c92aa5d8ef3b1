// A request's defaults and limits. Errors name fields as OpenAI's API does.
#include "engine/request.h"

#include <float.h>
#include <math.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/random.h"
#include "engine/sized.h"

enum { MAX_STOPS = 256, MAX_STOP_BYTES = 65536, MAX_SHOWN_TOKENS = 256, MAX_SALT_BYTES = 4096 };

static int32_t vocabulary_size(const request_rules *rules) {
    return rules->loaded->forward.vocabulary_size;
}

static bool list_token(token_list *list, int32_t token, brisk_error *error) {
    if (!ARRAY_RESERVE(list->ids, list->capacity, list->count + 1))
        return error_no_memory(error);
    list->ids[list->count++] = token;
    return true;
}

bool request_rules_init(request_rules *rules, const model *loaded, int32_t context_tokens,
                        bool slides, brisk_error *error) {
    *rules = (request_rules){.loaded = loaded, .context_tokens = context_tokens, .slides = slides};
    int32_t size = MIN(vocabulary_size(rules), tokenizer_size(loaded->vocabulary));
    for (int32_t token = 0; token < size; token++) {
        bool ends = tokenizer_is_end(loaded->vocabulary, token);
        if ((ends || tokenizer_is_control(loaded->vocabulary, token)) &&
            !list_token(ends ? &rules->end_tokens : &rules->control_tokens, token, error))
            return false;
    }
    rules->grammars = grammar_store_new(loaded->vocabulary, vocabulary_size(rules));
    return rules->grammars || error_no_memory(error);
}

void request_rules_free(request_rules *rules) {
    grammar_store_free(rules->grammars);
    picture_store_free(rules->pictures);
    free(rules->end_tokens.ids);
    free(rules->control_tokens.ids);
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
        .slide = rules->slides,
        .max_draft_tokens = -1,
        .adapter = rules->adapters->usual,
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
        {"n", given->choices, 1, REQUEST_MAX_CHOICES, "from 1 to 128"},
        {"top_logprobs", given->top_logprobs, 0, SAMPLER_MAX_TOP_LOGPROBS, "from 0 to 20"},
        {"temperature", given->temperature, 0, FLT_MAX, "0 or more"},
        {"top_k", given->top_k, 0, INT32_MAX, "0 or more"},
        {"top_p", given->top_p, 0, 1, "from 0 to 1"},
        {"min_p", given->min_p, 0, 1, "from 0 to 1"},
        {"repeat_penalty", given->repeat_penalty, FLT_MIN, FLT_MAX, "more than 0"},
        {"repeat_last_n", given->repeat_last_n, -1, INT32_MAX, "0 or more, or -1 for all"},
        {"presence_penalty", given->presence_penalty, -2, 2, "from -2 to 2"},
        {"frequency_penalty", given->frequency_penalty, -2, 2, "from -2 to 2"},
        {"n_keep", given->keep_tokens, -1, INT32_MAX, "0 or more, or -1 for the whole prompt"},
        {"n_discard", given->discard_tokens, 0, INT32_MAX, "0 or more"},
        {"n_truncate", given->truncate_tokens, 0, INT32_MAX, "0 or more"},
        {"speculative.n_max", given->max_draft_tokens, -1, INT32_MAX, "0 or more, or -1"},
        {"n_cache_reuse", given->min_moved_tokens, 0, INT32_MAX, "0 or more"},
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

static bool settle_stops(const request_rules *rules, checked_request *out, brisk_error *error) {
    brisk_request *given = &out->given;
    size_t count;
    const char *const *added = chat_template_stops(rules->loaded->chat, &count);
    if (given->ignore_stop || given->json_schema) {
        given->stop_count = 0;
        return true;
    }
    if (!given->chat || given->ignore_eos || count == 0)
        return true;
    out->stops = calloc(given->stop_count + count, sizeof *out->stops);
    if (!out->stops)
        return error_no_memory(error);
    for (size_t i = 0; i < given->stop_count + count; i++)
        out->stops[i] = i < count ? added[i] : given->stop[i - count];
    given->stop = out->stops;
    given->stop_count += count;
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
    if (given->bias_count > REQUEST_MAX_BIASES)
        return error_field(error, "logit_bias", "logit_bias may have at most %d entries",
                           REQUEST_MAX_BIASES);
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
    const sampling_defaults *advice = &rules->loaded->sampling;
    size_t end_count = given->ignore_eos ? rules->end_tokens.count : 0;
    size_t ban_count = end_count + (size_t)advice->banned_count;
    out->biases = calloc(given->bias_count + ban_count + 1, sizeof *out->biases);
    if (!out->biases)
        return error_no_memory(error);
    for (size_t i = 0; i < given->bias_count; i++)
        out->biases[i] = (token_bias){given->bias_tokens[i], given->bias_values[i]};
    for (size_t i = 0; i < ban_count; i++)
        out->biases[given->bias_count + i] = (token_bias){
            i < end_count ? rules->end_tokens.ids[i] : advice->banned[i - end_count], -INFINITY};
    out->most_drafts = given->max_draft_tokens < 0
                           ? rules->most_drafts
                           : MIN(given->max_draft_tokens, rules->most_drafts);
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

// ---- The reply ----

// A spelling that is no control token's is text already.
static bool take_shown_tokens(const request_rules *rules, checked_request *out,
                              brisk_error *error) {
    const brisk_request *given = &out->given;
    if (given->shown_token_count > MAX_SHOWN_TOKENS)
        return error_field(error, "shown_tokens", "at most %d tokens can be shown",
                           MAX_SHOWN_TOKENS);
    for (size_t i = 0; i < given->shown_token_count; i++) {
        if (!given->shown_tokens || !given->shown_tokens[i])
            return error_field(error, "shown_tokens", "shown token %zu is NULL", i);
        size_t length = strlen(given->shown_tokens[i]);
        for (size_t at = 0; length > 0 && at < rules->control_tokens.count; at++) {
            int32_t token = rules->control_tokens.ids[at];
            text_view bytes = tokenizer_bytes(rules->loaded->vocabulary, token);
            if (bytes.length == length && memcmp(bytes.data, given->shown_tokens[i], length) == 0 &&
                !list_token(&out->shown_tokens, token, error))
                return false;
        }
    }
    return true;
}

bool request_shows(const checked_request *request, const tokenizer *vocabulary, int32_t token) {
    for (size_t i = 0; i < request->shown_tokens.count; i++)
        if (request->shown_tokens.ids[i] == token)
            return true;
    return token < tokenizer_size(vocabulary) && !tokenizer_is_control(vocabulary, token);
}

static bool take_form(const request_rules *rules, checked_request *out, brisk_error *error) {
    brisk_request *given = &out->given;
    if (!given->grammar && !given->json_schema)
        return true;
    if (given->grammar && given->json_schema)
        return error_field(error, "grammar", "give a grammar or a json_schema, but not both");
    grammar_source source = {given->grammar ? given->grammar : given->json_schema, !given->grammar,
                             out->cache_root};
    out->form = grammar_store_take(rules->grammars, source, error);
    if (out->form && rules->end_tokens.count == 0)
        return error_field(error, out->form->field,
                           "the model has no end token, so it cannot finish a reply to a %s",
                           out->form->field);
    return out->form != NULL;
}

// ---- The prompt ----

// The digest is a strong one so that nobody can work towards another's root.
static bool hash_root(const void *bytes, size_t length, uint64_t *root, brisk_error *error) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!SHA256(bytes, length, digest))
        return error_no_memory(error);
    memcpy(root, digest, sizeof *root);
    *root |= UINT64_C(1) << 63;
    return true;
}

static bool take_salt(checked_request *out, brisk_error *error) {
    const char *salt = out->given.cache_salt;
    if (salt && !*salt)
        return error_field(error, "cache_salt", "cache_salt must not be empty");
    if (salt && strlen(salt) > MAX_SALT_BYTES)
        return error_field(error, "cache_salt", "cache_salt may have at most %d bytes",
                           MAX_SALT_BYTES);
    return !salt || hash_root(salt, strlen(salt), &out->cache_root, error);
}

// It comes last, since images and grammars are the same under every adapter. The key starts with a
// zero byte, as no salt can.
static bool take_adapter(const request_rules *rules, checked_request *out, brisk_error *error) {
    const char *name = out->given.adapter;
    if (!name)
        return true;
    out->adapter = adapter_list_find(rules->adapters, name);
    if (out->adapter == 0)
        return error_field(error, "adapter", "no adapter is named \"%.200s\"", name);
    buffer key = {0};
    buffer_append_char(&key, '\0');
    buffer_append(&key, &out->cache_root, sizeof out->cache_root);
    buffer_append(&key, &rules->adapters->sources[out->adapter - 1].scale, sizeof(float));
    buffer_append_text(&key, name);
    bool hashed = key.failed ? error_no_memory(error)
                             : hash_root(key.data, key.length, &out->cache_root, error);
    buffer_free(&key);
    return hashed;
}

static bool take_prompt(const request_rules *rules, checked_request *out, brisk_error *error) {
    const brisk_request *given = &out->given;
    token_list *tokens = &out->prompt.tokens;
    if (!prompt_pictures_take(&out->pictures, rules->pictures, given->chat, out->cache_root,
                              given->recompute, error) ||
        !prompt_fit(rules->loaded, rules->context_tokens, given, &out->pictures, &out->prompt,
                    error))
        return false;
    return given->chat ? prompt_pictures_place(&out->pictures, tokens, error)
                       : check_tokens(rules, "prompt", tokens->ids, tokens->count, error);
}

bool request_check(const request_rules *rules, const brisk_request *given, checked_request *out,
                   brisk_error *error) {
    *out = (checked_request){.given = request_defaults(rules)};
    return sized_read(&out->given, sizeof out->given, given, "brisk_request", error) &&
           check_numbers(&out->given, error) && check_stops(&out->given, error) &&
           settle_stops(rules, out, error) && check_biases(rules, &out->given, error) &&
           take_sampling(rules, out, error) && take_salt(out, error) &&
           take_shown_tokens(rules, out, error) && take_form(rules, out, error) &&
           take_prompt(rules, out, error) && take_adapter(rules, out, error);
}

void checked_request_free(checked_request *request) {
    free(request->prompt.tokens.ids);
    prompt_pictures_free(&request->pictures);
    free(request->stops);
    free(request->biases);
    free(request->shown_tokens.ids);
    grammar_store_release(request->form);
}
