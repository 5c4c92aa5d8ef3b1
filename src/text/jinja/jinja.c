// Parsing and rendering whole templates, and bringing JSON into them.
#include "text/jinja/jinja.h"

#include <inttypes.h>
#include <json-c/json_object_iterator.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

// Enough for a template of a few megabytes; real ones stay under 100 KB.
enum { MAX_PARSE_BYTES = 256 << 20, MAX_PARSE_STEPS = 100000000 };

struct jinja_template {
    context memory;
    const statement *body;
};

typedef struct parse_job {
    const char *source;
    size_t length;
    jinja_template *parsed;
} parse_job;

static void parse_source(context *run, void *data) {
    parse_job *job = data;
    job->parsed->body = parse_template(run, lexer_scan(run, job->source, job->length));
}

jinja_template *jinja_parse(const char *source, size_t length, brisk_error *error) {
    jinja_template *parsed = malloc(sizeof *parsed);
    if (!parsed) {
        error_no_memory(error);
        return NULL;
    }
    context_init(&parsed->memory, MAX_PARSE_BYTES, MAX_PARSE_STEPS);
    if (context_try(&parsed->memory, parse_source, &(parse_job){source, length, parsed}, error))
        return parsed;
    jinja_free(parsed);
    return NULL;
}

void jinja_free(jinja_template *parsed) {
    if (parsed)
        context_free(&parsed->memory);
    free(parsed);
}

const string *jinja_render(context *run, const jinja_template *parsed, const dict *variables) {
    scope *given = CONTEXT_NEW(run, scope, .variables = *variables);
    return execute_to_string(run, scope_new(run, given), parsed->body);
}

static value integer_from_json(context *run, json_object *json) {
    if (json_object_get_uint64(json) <= INT64_MAX)
        return value_integer(json_object_get_int64(json));
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, json_object_get_uint64(json));
    string *text = string_new(run);
    string_append_text(run, text, digits, PROMPT_CONTENT);
    return (value){.kind = VALUE_DIGITS, .text = text};
}

static value list_from_json(context *run, json_object *json) {
    list *items = list_new(run, LIST_PLAIN);
    for (size_t i = 0; i < json_object_array_length(json); i++)
        list_push(run, items, jinja_value_from_json(run, json_object_array_get_idx(json, i)));
    return value_list(items);
}

static value dict_from_json(context *run, json_object *json) {
    dict *entries = dict_new(run);
    struct json_object_iterator end = json_object_iter_end(json);
    for (struct json_object_iterator at = json_object_iter_begin(json);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        string *key = string_borrow(run, json_object_iter_peek_name(&at), PROMPT_CONTENT);
        dict_add(run, entries, value_string(key),
                 jinja_value_from_json(run, json_object_iter_peek_value(&at)));
    }
    return value_dict(entries);
}

static value convert_json(context *run, json_object *json) {
    switch (json_object_get_type(json)) {
    case json_type_boolean:
        return value_boolean(json_object_get_boolean(json));
    case json_type_int:
        return integer_from_json(run, json);
    case json_type_double:
        return value_float(json_object_get_double(json));
    case json_type_string: {
        string view = string_view(json_object_get_string(json),
                                  (size_t)json_object_get_string_len(json), PROMPT_CONTENT);
        return value_string(context_copy(run, &view, sizeof view));
    }
    case json_type_array:
        return list_from_json(run, json);
    case json_type_object:
        return dict_from_json(run, json);
    default:
        return value_none();
    }
}

value jinja_value_from_json(context *run, json_object *json) {
    context_enter(run);
    value converted = convert_json(run, json);
    context_leave(run);
    converted.mark = PROMPT_CONTENT;
    return converted;
}
