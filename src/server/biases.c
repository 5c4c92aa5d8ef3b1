// A bias is for a token id, or for every token of a text.
#include "server/biases.h"

#include <json-c/json_object_iterator.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/request.h"

#define TEXT_KEY "(text)" // in an error's field, which is logged

enum { MAX_BIAS = 100 };

static bool add_token(int32_t token, field value, bias_list *out) {
    float bias = -INFINITY;
    bool bans = field_is(&value, json_type_boolean) && !json_object_get_boolean(value.value);
    if (!bans && !(field_require(&value) && field_float(value, -MAX_BIAS, MAX_BIAS, &bias)))
        return false;
    if (out->count == REQUEST_MAX_BIASES)
        return error_field(value.error, "logit_bias", "'logit_bias' comes to over %d tokens",
                           REQUEST_MAX_BIASES);
    if (!ARRAY_RESERVE(out->tokens, out->token_capacity, out->count + 1) ||
        !ARRAY_RESERVE(out->values, out->value_capacity, out->count + 1))
        return error_no_memory(value.error);
    out->tokens[out->count] = token;
    out->values[out->count++] = bias;
    return true;
}

static bool add_text(const char *text, size_t length, field value, const brisk_engine *engine,
                     bias_list *out) {
    size_t count;
    int32_t *tokens = brisk_tokenize(engine, text, length, 0, &count, value.error);
    bool added = tokens != NULL;
    for (size_t i = 0; added && i < count; i++)
        added = add_token(tokens[i], value, out);
    brisk_free(tokens);
    return added;
}

static bool read_entry(const field *map, const char *key, const brisk_engine *engine,
                       bias_list *out) {
    int32_t vocabulary_size = brisk_engine_info(engine)->vocabulary_size;
    char *rest;
    long token = strtol(key, &rest, 10);
    if (rest == key || *rest) {
        field value = field_member(map, key);
        value.key = TEXT_KEY;
        return add_text(key, strlen(key), value, engine, out);
    }
    if (token < 0 || token >= vocabulary_size)
        return field_fail(map, "has the key '%.40s', which is not a token id from 0 to %d", key,
                          vocabulary_size - 1);
    return add_token((int32_t)token, field_member(map, key), out);
}

// {"id or text": bias}
static bool read_map(const field *map, const brisk_engine *engine, bias_list *out) {
    struct json_object_iterator end = json_object_iter_end(map->value);
    for (struct json_object_iterator at = json_object_iter_begin(map->value);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        if (!read_entry(map, json_object_iter_peek_name(&at), engine, out))
            return false;
    return true;
}

// [id or "text", bias]
static bool read_pair(const field *pair, const brisk_engine *engine, bias_list *out) {
    field target = field_item(pair, 0);
    field value = field_item(pair, 1);
    if (field_count(pair) != 2 || !target.value)
        return field_fail(pair, "must be a token id or a text, and a bias");
    if (field_is(&target, json_type_string))
        return add_text(json_object_get_string(target.value), field_length(&target), value, engine,
                        out);
    int32_t token = 0;
    return field_token(&target, engine, &token) && add_token(token, value, out);
}

// Gives the bias to each of the text's tokens, in a map by id.
static bool spread_bias(const char *text, json_object *bias, const brisk_engine *engine,
                        field *by_id) {
    size_t count;
    int32_t *tokens = brisk_tokenize(engine, text, strlen(text), BRISK_TOKENIZE_PARSE_CONTROL,
                                     &count, by_id->error);
    bool added = tokens != NULL;
    for (size_t i = 0; added && i < count; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", tokens[i]);
        added = json_put(by_id->value, id, json_object_get(bias)) || error_no_memory(by_id->error);
    }
    brisk_free(tokens);
    return added;
}

// Every key is a text, even one that spells a number.
static bool read_text_map(const field *by_text, const brisk_engine *engine, bias_list *out) {
    field by_id = *by_text;
    by_id.value = json_object_new_object();
    bool valid = by_id.value || error_no_memory(by_id.error);
    struct json_object_iterator end = json_object_iter_end(by_text->value);
    for (struct json_object_iterator at = json_object_iter_begin(by_text->value);
         valid && !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        field bias = {json_object_iter_peek_value(&at), by_id.error, by_text, TEXT_KEY};
        valid = field_require(&bias) &&
                spread_bias(json_object_iter_peek_name(&at), bias.value, engine, &by_id);
    }
    valid = valid && read_map(&by_id, engine, out);
    json_object_put(by_id.value);
    return valid;
}

bool biases_read(const field *body, const brisk_engine *engine, bias_list *out) {
    field biases = field_member(body, "logit_bias"), type = field_member(body, "logit_bias_type");
    bool by_text = field_equals(&type, "tokens");
    if (type.value && !by_text && !field_equals(&type, "input_ids"))
        return field_fail(&type, "must be \"input_ids\" or \"tokens\"");
    if (field_is(&biases, json_type_object))
        return (by_text ? read_text_map : read_map)(&biases, engine, out);
    if (!field_is(&biases, json_type_array))
        return field_expect(&biases, json_type_object);
    for (size_t i = 0; i < field_count(&biases); i++) {
        field pair = field_item(&biases, i);
        if (!read_pair(&pair, engine, out))
            return false;
    }
    return true;
}

void biases_free(bias_list *list) {
    free(list->tokens);
    free(list->values);
}
