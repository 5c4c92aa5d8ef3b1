// A JSON Schema, compiled strictly, relaxed, and with marked strings. What compiles must be a
// grammar with no dead ends, and a random walk to an end must be JSON.
#include <json-c/json_tokener.h>
#include <xxhash.h>

#include "base/mix.h"
#include "base/utf8.h"
#include "fuzz.h"
#include "grammar/grammar.h"
#include "grammar/schema.h"

enum { MAX_SCHEMA_DEPTH = 256, MAX_WALK_BYTES = 120 };

// Returns whether the text is one JSON value.
static bool read_json(const buffer *text, int depth, json_object **out) {
    json_tokener *reader = json_tokener_new_ex(depth);
    FUZZ_REQUIRE(reader && !text->failed);
    json_tokener_set_flags(reader, JSON_TOKENER_STRICT);
    *out = json_tokener_parse_ex(reader, text->data, (int)text->length + 1);
    bool is_json = json_tokener_get_error(reader) == json_tokener_success;
    json_tokener_free(reader);
    return is_json;
}

// Leans towards the bytes that end values, and then towards ASCII.
static bool take_step(matcher *place, uint64_t random, buffer *text) {
    static const char favoured[] = "\"]},:\\u0{[";
    enum { FAVOURED = sizeof favoured - 1 };
    for (unsigned i = random % 4 ? 0 : FAVOURED; i < FAVOURED + 256; i++) {
        unsigned turn = (unsigned)(random >> 8 & 0xFFFF) + i * 7;
        char byte = (char)(turn % 128 + (i >= FAVOURED + 128) * 128);
        if (i < FAVOURED)
            byte = favoured[turn % FAVOURED];
        if (matcher_advance(place, &byte, 1)) {
            buffer_append_char(text, byte);
            return true;
        }
    }
    return false;
}

static void check_sentence(const buffer *text) {
    json_object *value;
    FUZZ_REQUIRE(text->length > 0 && utf8_valid_length(text->data, text->length) == text->length);
    FUZZ_REQUIRE(read_json(text, MAX_WALK_BYTES + 1, &value));
    json_object_put(value);
}

static void walk(const grammar *rules, bool is_json, uint64_t seed) {
    matcher *place = matcher_new(rules);
    FUZZ_REQUIRE(place);
    buffer text = {0};
    bool moved = true;
    while (moved && text.length < MAX_WALK_BYTES) {
        if (is_json && matcher_can_end(place))
            check_sentence(&text);
        moved = take_step(place, mix_hash(seed, text.length), &text);
    }
    FUZZ_REQUIRE(moved || matcher_can_end(place) || !matcher_check(place, NULL));
    buffer_free(&text);
    matcher_free(place);
}

static void check_grammar(const buffer *gbnf, bool is_json, uint64_t seed) {
    brisk_error error = {0};
    grammar *rules = grammar_parse(gbnf->data, gbnf->length, &error);
    FUZZ_REQUIRE(rules || strstr(error.message, "the grammar is too large"));
    if (rules)
        walk(rules, is_json, seed);
    grammar_free(rules);
}

static bool compile(schema_job job, buffer *gbnf) {
    brisk_error error = {0};
    job.rule = "root";
    return fuzz_explained(schema_write_rules(&job, gbnf, &error), &error);
}

// A schema compiles strictly just if nothing is passed over, and then to the same grammar.
static void check_schema(json_object *schema, uint64_t seed) {
    buffer loose = {0}, strict = {0}, relaxed = {0};
    const char *mark = seed % 4 ? NULL : "<|\"|>";
    if (compile((schema_job){schema, .relaxed = &relaxed, .string_mark = mark}, &loose)) {
        check_grammar(&loose, !mark, seed);
        bool is_enforced =
            compile((schema_job){schema, .strict = true, .string_mark = mark}, &strict);
        FUZZ_REQUIRE(mark || is_enforced == (relaxed.length == 0));
        FUZZ_REQUIRE(mark || !is_enforced || strcmp(loose.data, strict.data) == 0);
    }
    buffer_free(&loose);
    buffer_free(&strict);
    buffer_free(&relaxed);
}

// What does not begin with a brace is taken for a pattern.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer text = {0};
    buffer_append(&text, data, size);
    json_object *schema;
    bool is_pattern = size > 0 && data[0] != '{';
    if (is_pattern) {
        schema = json_tokener_parse("{\"type\": \"string\"}");
        json_object_object_add(schema, "pattern", json_object_new_string_len(text.data, (int)size));
    }
    if (is_pattern || read_json(&text, MAX_SCHEMA_DEPTH, &schema))
        check_schema(schema, XXH3_64bits(data, size));
    json_object_put(schema);
    buffer_free(&text);
    return 0;
}
