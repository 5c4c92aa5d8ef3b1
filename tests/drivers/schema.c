// Compiles JSON Schemas and tries texts on them: one JSON request on each input line, one JSON
// reply on each output line. A request has "schema", "strict" and "texts". A reply has "relaxed",
// "grammar" and a truth value for each text in "accepted", or else "error".
#include <json-c/json_tokener.h>
#include <stdio.h>
#include <stdlib.h>

#include "grammar/grammar.h"
#include "grammar/schema.h"

enum { MAX_JSON_DEPTH = 4096 };

static bool accepts(const grammar *rules, json_object *text) {
    matcher *place = matcher_new(rules);
    size_t length = (size_t)json_object_get_string_len(text);
    bool accepted = place && matcher_advance(place, json_object_get_string(text), length) &&
                    matcher_can_end(place);
    matcher_free(place);
    return accepted;
}

static json_object *try_texts(const grammar *rules, json_object *texts) {
    json_object *accepted = json_object_new_array();
    for (size_t i = 0; i < json_object_array_length(texts); i++) {
        bool verdict = accepts(rules, json_object_array_get_idx(texts, i));
        json_object_array_add(accepted, json_object_new_boolean(verdict));
    }
    return accepted;
}

static void add_text(json_object *reply, const char *key, const char *text) {
    json_object_object_add(reply, key, json_object_new_string(text ? text : ""));
}

static void answer(json_object *request) {
    brisk_error error = {0};
    buffer text = {0}, relaxed = {0};
    schema_job job = {
        .schema = json_object_object_get(request, "schema"),
        .rule = "root",
        .strict = json_object_get_boolean(json_object_object_get(request, "strict")),
        .relaxed = &relaxed,
    };
    grammar *rules = NULL;
    if (schema_write_rules(&job, &text, &error))
        rules = grammar_parse(text.data, text.length, &error);
    json_object *reply = json_object_new_object();
    if (rules) {
        json_object *texts = json_object_object_get(request, "texts");
        json_object_object_add(reply, "accepted", try_texts(rules, texts));
        add_text(reply, "relaxed", relaxed.data);
        add_text(reply, "grammar", text.data);
    } else {
        add_text(reply, "error", error.message);
    }
    puts(json_object_to_json_string(reply));
    fflush(stdout);
    json_object_put(reply);
    grammar_free(rules);
    buffer_free(&text);
    buffer_free(&relaxed);
}

int main(void) {
    json_tokener *reader = json_tokener_new_ex(MAX_JSON_DEPTH);
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_tokener_reset(reader);
        json_object *request = json_tokener_parse_ex(reader, line, -1);
        answer(request);
        json_object_put(request);
    }
    free(line);
    json_tokener_free(reader);
    return 0;
}
