// Reading raw prompts and queueing them.
#include "server/prompts.h"

#include <stdlib.h>

enum { MAX_ALL_CHOICES = 1024 };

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

void prompt_spell(const field *prompt, const brisk_engine *engine, buffer *out) {
    if (field_is(prompt, json_type_string)) {
        buffer_append(out, json_object_get_string(prompt->value), field_length(prompt));
    } else if (field_is(prompt, json_type_array)) {
        for (size_t i = 0; i < field_count(prompt); i++) {
            field part = field_item(prompt, i);
            prompt_spell(&part, engine, out);
        }
    } else {
        size_t length;
        const char *bytes = brisk_token_bytes(engine, json_object_get_int(prompt->value), &length);
        buffer_append(out, bytes, length);
    }
}

static bool is_list(const field *prompts) {
    for (size_t i = 0; i < field_count(prompts); i++) {
        field item = field_item(prompts, i);
        if (field_is(&item, json_type_int) || field_is(&item, json_type_double))
            return false;
    }
    return field_count(prompts) > 0;
}

static bool submit_one(const field *prompt, reply *answer) {
    token_ids tokens = {0};
    unsigned flags = BRISK_TOKENIZE_ADD_BOS | BRISK_TOKENIZE_PARSE_CONTROL;
    bool submitted = prompt_tokenize(prompt, answer->call->engine, flags, &tokens) &&
                     (tokens.count > 0 || field_fail(prompt, "must come to at least one token"));
    brisk_request request = answer->chosen.request;
    request.tokens = tokens.ids;
    request.token_count = tokens.count;
    submitted = submitted && reply_submit(answer, &request, prompt->error);
    free(tokens.ids);
    return submitted;
}

bool prompts_submit(const field *prompts, reply *answer) {
    if (!is_list(prompts))
        return submit_one(prompts, answer);
    if (field_count(prompts) * (size_t)answer->chosen.request.choices > MAX_ALL_CHOICES)
        return field_fail(prompts, "times 'n' must come to at most %d choices", MAX_ALL_CHOICES);
    for (size_t i = 0; i < field_count(prompts); i++) {
        field prompt = field_item(prompts, i);
        if (!submit_one(&prompt, answer))
            return false;
    }
    return true;
}

field prompts_find(const field *prompts, const choice *part) {
    return is_list(prompts) ? field_item(prompts, part->prompt_index) : *prompts;
}
