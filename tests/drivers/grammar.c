// Follows texts through a grammar.
//   grammar FILE.gbnf   each input line is a JSON string; prints accept, prefix or reject for it
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "grammar/grammar.h"

static grammar *read_grammar(const char *path, brisk_error *error) {
    FILE *file = fopen(path, "rb");
    if (!file) {
        error_set(error, BRISK_IO_ERROR, "cannot open %s", path);
        return NULL;
    }
    buffer text = {0};
    char block[4096];
    for (size_t length; (length = fread(block, 1, sizeof block, file)) > 0;)
        buffer_append(&text, block, length);
    fclose(file);
    grammar *rules = grammar_parse(text.data ? text.data : "", text.length, error);
    buffer_free(&text);
    return rules;
}

// A byte at a time, as the longest replies are.
static bool judge(const grammar *rules, const char *text, size_t length, brisk_error *error) {
    matcher *place = matcher_new(rules);
    if (!place)
        return error_no_memory(error);
    size_t matched = 0;
    while (matched < length && matcher_advance(place, text + matched, 1))
        matched++;
    bool sound = matcher_check(place, error);
    if (sound)
        puts(matched < length ? "reject" : matcher_can_end(place) ? "accept" : "prefix");
    matcher_free(place);
    return sound;
}

static bool judge_lines(const grammar *rules, brisk_error *error) {
    char *line = NULL;
    size_t capacity = 0;
    bool sound = true;
    while (sound && getline(&line, &capacity, stdin) > 0) {
        json_object *text = json_tokener_parse(line);
        sound = json_object_is_type(text, json_type_string)
                    ? judge(rules, json_object_get_string(text), json_object_get_string_len(text),
                            error)
                    : error_set(error, BRISK_INVALID_ARGUMENT, "a line is not a JSON string");
        json_object_put(text);
    }
    free(line);
    return sound;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    brisk_error error = {0};
    grammar *rules = read_grammar(argv[1], &error);
    bool sound = rules && judge_lines(rules, &error);
    if (!sound)
        fprintf(stderr, "%s\n", error.message);
    grammar_free(rules);
    return sound ? 0 : 1;
}
