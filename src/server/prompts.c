// Reading raw prompts and queueing them.
#include "server/prompts.h"

#include <stdlib.h>

#include "server/json_write.h"

// Over a list of prompts, so that a small request cannot take much memory.
enum {
    MAX_ALL_CHOICES = 1024,
    MAX_ALL_TOKENS = 1 << 24, // each choice has a copy of its prompt's
    MAX_ALL_SETTINGS_BYTES = 64 << 20,
};

static bool append_ids(const field *at, const int32_t *ids, size_t count, token_ids *out) {
    if (!ARRAY_RESERVE(out->ids, out->capacity, out->count + count))
        return error_no_memory(at->error);
    for (size_t i = 0; i < count; i++)
        out->ids[out->count++] = ids[i];
    return true;
}

static bool append_text(const field *text, const brisk_engine *engine, unsigned flags,
                        token_ids *out) {
    size_t count;
    int32_t *ids = brisk_tokenize(engine, json_object_get_string(text->value), field_length(text),
                                  flags, &count, text->error);
    bool appended = ids && append_ids(text, ids, count, out);
    brisk_free(ids);
    return appended;
}

static bool append_id(const field *number, const brisk_engine *engine, token_ids *out) {
    int32_t id = 0;
    return field_token(number, engine, &id) && append_ids(number, &id, 1, out);
}

bool prompt_tokenize(const field *prompt, const brisk_engine *engine, unsigned flags,
                     token_ids *out) {
    if (field_is(prompt, json_type_string))
        return append_text(prompt, engine, flags, out);
    if (!field_is(prompt, json_type_array))
        return field_require(prompt) &&
               field_fail(prompt, "must be a string or an array of token ids");
    for (size_t i = 0; i < field_count(prompt); i++) {
        field part = field_item(prompt, i);
        if (!(field_is(&part, json_type_string) ? append_text(&part, engine, flags, out)
                                                : append_id(&part, engine, out)))
            return false;
        flags &= ~(unsigned)BRISK_TOKENIZE_ADD_BOS;
    }
    return true;
}

static void spell_part(const field *part, const brisk_engine *engine, buffer *out) {
    size_t length = field_length(part);
    const char *bytes = field_is(part, json_type_string)
                            ? json_object_get_string(part->value)
                            : brisk_token_bytes(engine, json_object_get_int(part->value), &length);
    buffer_append(out, bytes, length);
}

bool prompt_spell(const field *prompt, const brisk_engine *engine, buffer *out) {
    if (field_is(prompt, json_type_string))
        spell_part(prompt, engine, out);
    for (size_t i = 0; i < field_count(prompt); i++) {
        field part = field_item(prompt, i);
        spell_part(&part, engine, out);
        if (out->length > MAX_ECHO_BYTES)
            return field_fail(prompt, "spells over %d MiB of text", MAX_ECHO_BYTES >> 20);
    }
    return !out->failed || error_no_memory(prompt->error);
}

static bool is_list(const field *prompts) {
    for (size_t i = 0; i < field_count(prompts); i++) {
        field item = field_item(prompts, i);
        if (field_is(&item, json_type_int) || field_is(&item, json_type_double))
            return false;
    }
    return field_count(prompts) > 0;
}

static bool submit_one(const field *prompt, reply *answer, size_t *all_tokens) {
    const brisk_engine *engine = answer->call->engine;
    token_ids tokens = {0};
    unsigned flags = BRISK_TOKENIZE_ADD_BOS | BRISK_TOKENIZE_PARSE_CONTROL;
    bool submitted = prompt_tokenize(prompt, engine, flags, &tokens) &&
                     (tokens.count > 0 || field_fail(prompt, "must come to at least one token"));
    brisk_request request = answer->chosen.request;
    request.tokens = tokens.ids;
    request.token_count = tokens.count;
    size_t kept = MIN(tokens.count, (size_t)brisk_engine_info(engine)->context_tokens);
    *all_tokens += kept * (size_t)request.choices;
    if (submitted && answer->choice_count > 0 && *all_tokens > MAX_ALL_TOKENS)
        submitted =
            field_fail(prompt, "takes the prompts times 'n' over %d tokens", MAX_ALL_TOKENS);
    submitted = submitted && reply_submit(answer, &request, prompt->error);
    free(tokens.ids);
    return submitted;
}

// About what the engine copies or reads anew for each prompt.
static size_t settings_bytes(const brisk_request *request) {
    const char *form = request->grammar ? request->grammar : request->json_schema;
    size_t bytes = (form ? strlen(form) : 0) + request->bias_count * sizeof(scored_token);
    for (size_t i = 0; i < request->stop_count; i++)
        bytes += strlen(request->stop[i]) * sizeof(size_t) * (size_t)request->choices;
    return bytes;
}

bool prompts_submit(const field *prompts, reply *answer) {
    const brisk_request *request = &answer->chosen.request;
    size_t count = field_count(prompts), all_tokens = 0;
    if (!is_list(prompts))
        return submit_one(prompts, answer, &all_tokens);
    if (count * (size_t)request->choices > MAX_ALL_CHOICES)
        return field_fail(prompts, "times 'n' must come to at most %d choices", MAX_ALL_CHOICES);
    if (count > 1 && count * settings_bytes(request) > MAX_ALL_SETTINGS_BYTES)
        return field_fail(prompts,
                          "needs over %d MiB for its copies of 'logit_bias', 'stop' and the "
                          "grammar; send fewer prompts at once",
                          MAX_ALL_SETTINGS_BYTES >> 20);
    for (size_t i = 0; i < count; i++) {
        field prompt = field_item(prompts, i);
        if (!submit_one(&prompt, answer, &all_tokens))
            return false;
    }
    return true;
}

static bool measure_as_json(field prompt, const brisk_engine *engine, size_t *bytes) {
    buffer text = {0}, json = {0};
    bool spelled = prompt_spell(&prompt, engine, &text);
    json_write_string(&json, text.data, spelled ? text.length : 0);
    bool measured = spelled && (!json.failed || error_no_memory(prompt.error));
    *bytes = json.length;
    buffer_free(&text);
    buffer_free(&json);
    return measured;
}

bool prompts_check_echo(const field *prompts, const reply *answer, size_t beside) {
    size_t choices = (size_t)answer->chosen.request.choices, total = 0;
    for (size_t i = 0, bytes; i < answer->choice_count; i += choices) {
        if (!measure_as_json(prompts_find(prompts, &answer->choices[i]), answer->call->engine,
                             &bytes))
            return false;
        total += (bytes + beside) * choices;
        if (total > MAX_ECHO_BYTES)
            return field_fail(prompts,
                              "is repeated in each choice, which would come to over %d MiB",
                              MAX_ECHO_BYTES >> 20);
    }
    return true;
}

field prompts_find(const field *prompts, const choice *part) {
    return is_list(prompts) ? field_item(prompts, part->prompt_index) : *prompts;
}
