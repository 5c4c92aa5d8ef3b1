// Compiles JSON Schemas and tries texts on them: one JSON request on each input line, one JSON
// reply on each output line. A request has "schema", "strict", "texts" and a count of "walks". A
// reply has "relaxed", the compiler's "steps", a truth value for each text in "accepted", and the
// "sentences" that random walks through the grammar came to; or else "error".
#include <json-c/json_tokener.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/mix.h"
#include "grammar/grammar.h"
#include "grammar/schema.h"

enum { MAX_JSON_DEPTH = 4096, MAX_WALK_BYTES = 2000 };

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

static uint64_t draw(void) {
    static uint64_t count;
    return mix_hash(0, count++);
}

// Leans towards the bytes that make escapes and that end values.
static bool take_step(matcher *place, buffer *text) {
    static const char favoured[] = "\"\"]},\\ud90.";
    uint64_t random = draw();
    char byte = favoured[random / 2 % (sizeof favoured - 1)];
    bool moved = random % 2 && matcher_advance(place, &byte, 1);
    random = draw();
    for (unsigned i = 0; !moved && i < 256; i++) {
        byte = (char)(random + i * (random >> 8 | 1));
        moved = matcher_advance(place, &byte, 1);
    }
    if (moved)
        buffer_append_char(text, byte);
    return moved;
}

// A walk that gets stuck gives a text that is not JSON. One that goes on too long gives nothing.
static void walk(const grammar *rules, json_object *sentences) {
    matcher *place = matcher_new(rules);
    buffer text = {0};
    while (text.length < MAX_WALK_BYTES && !(matcher_can_end(place) && draw() % 8 == 0))
        if (!take_step(place, &text))
            break;
    if (text.length < MAX_WALK_BYTES)
        json_object_array_add(sentences,
                              json_object_new_string(matcher_can_end(place) ? text.data : "stuck"));
    buffer_free(&text);
    matcher_free(place);
}

static void add_text(json_object *reply, const char *key, const char *text) {
    json_object_object_add(reply, key, json_object_new_string(text ? text : ""));
}

static void answer(json_object *request) {
    brisk_error error = {0};
    buffer text = {0}, relaxed = {0};
    size_t steps = 0;
    schema_job job = {
        .schema = json_object_object_get(request, "schema"),
        .rule = "root",
        .strict = json_object_get_boolean(json_object_object_get(request, "strict")),
        .relaxed = &relaxed,
        .work = &steps,
    };
    grammar *rules = NULL;
    if (schema_write_rules(&job, &text, &error))
        rules = grammar_parse(text.data, text.length, &error);
    json_object *reply = json_object_new_object();
    if (rules) {
        json_object *texts = json_object_object_get(request, "texts");
        json_object_object_add(reply, "accepted", try_texts(rules, texts));
        add_text(reply, "relaxed", relaxed.data);
        json_object_object_add(reply, "steps", json_object_new_uint64(steps));
        json_object *sentences = json_object_new_array();
        for (int i = json_object_get_int(json_object_object_get(request, "walks")); i > 0; i--)
            walk(rules, sentences);
        json_object_object_add(reply, "sentences", sentences);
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
