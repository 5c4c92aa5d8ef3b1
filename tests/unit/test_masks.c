// Token masks, against asking the matcher about every token.
#include <math.h>
#include <stdio.h>

#include "grammar/matcher.h"
#include "support/check.h"

enum { TOKENS = 3001, MAX_BYTES = 100, STEPS = 16, LETTERS = 200 };

static struct {
    char bytes[MAX_BYTES];
    size_t length;
} tokens[TOKENS];
static token_index *vocabulary;

static const char *read_token(const void *user, int32_t token, size_t *length) {
    (void)user;
    *length = tokens[token].length;
    return tokens[token].bytes;
}

// Single bytes, and words from few letters, so that every group has large subtrees and duplicates.
static int make_vocabulary(void **state) {
    (void)state;
    static const char *const parts[] = {"a", "b", "c",  "B", " ",  "é", "語", "😀",    "1",
                                        ",", "<", "\"", "}", "\\", "]", "\n", "\xE8", "\u2028"};
    static const struct {
        int32_t first, last;
    } alphabets[] = {{0, 2}, {0, 2}, {0, 3}, {5, 7}, {0, 6}, {8, 10}, {0, 17}, {8, 17}};
    static const char *const starts[] = {"", "", " ", "B", ","};
    uint64_t seed = 1;
    for (int token = 0; token < 256; token++)
        tokens[token].bytes[tokens[token].length++] = (char)token;
    for (int token = 257; token < TOKENS; token++) {
        char *end = stpcpy(tokens[token].bytes, starts[test_pick(&seed, 0, 4)]);
        int32_t kind = test_pick(&seed, 0, 7);
        for (int32_t left = test_pick(&seed, 1, token % 8 ? 6 : 24); left > 0; left--)
            end = stpcpy(end, parts[test_pick(&seed, alphabets[kind].first, alphabets[kind].last)]);
        tokens[token].length = end - tokens[token].bytes;
    }
    vocabulary = token_index_new(TOKENS, read_token, NULL);
    return vocabulary == NULL;
}

static int free_vocabulary(void **state) {
    (void)state;
    token_index_free(vocabulary);
    return 0;
}

static grammar *parse(const char *text) {
    brisk_error error = {0};
    grammar *rules = grammar_parse(text, strlen(text), &error);
    assert_string_equal(error.message, "");
    return rules;
}

// Returns one of the allowed tokens, or -1.
static int32_t check_mask(mask_cache *masks, matcher *place, bool drops_space, uint64_t *seed) {
    const uint64_t *mask = mask_cache_get(masks, place, drops_space, NULL);
    assert_non_null(mask);
    int32_t chosen = -1;
    for (int32_t token = 0, allowed = 0; token < TOKENS; token++) {
        size_t length = tokens[token].length, skipped = drops_space && *tokens[token].bytes == ' ';
        matcher_advance(place, "", 0); // earns the work for the question
        bool fits =
            length > 0 && matcher_allows(place, tokens[token].bytes + skipped, length - skipped);
        if (token_set_has(mask, token) != fits)
            fail_msg("the mask is wrong about token %d, '%s'", token, tokens[token].bytes);
        if (fits && test_pick(seed, 0, allowed++) == 0)
            chosen = token;
    }
    return chosen;
}

static void check_walk(const char *text, size_t cache_bytes) {
    uint64_t seed = cache_bytes + 1;
    grammar *rules = parse(text);
    mask_cache *masks = mask_cache_new(rules, vocabulary, cache_bytes);
    matcher *place = matcher_new(rules);
    check_mask(masks, place, true, &seed);
    for (int step = 0; step < STEPS; step++) {
        int32_t token = check_mask(masks, place, false, &seed);
        if (token < 0) {
            assert_true(matcher_can_end(place));
            break;
        }
        assert_true(matcher_advance(place, tokens[token].bytes, tokens[token].length));
    }
    matcher_free(place);
    mask_cache_free(masks);
    grammar_free(rules);
}

#define CHARACTER "char ::= [^\"\\\\\\x00-\\x1F] | \"\\\\\" [\"\\\\b]\n"

static void masks_are_what_the_matcher_allows(void **state) {
    (void)state;
    static const char *const grammars[] = {
        "root ::= \"\\\"\" char* \"\\\"}\"\n" CHARACTER,
        "root ::= (\"\\\"\" char{3,30} \"\\\"\" \",\"?){2,9}\n" CHARACTER,
        "root ::= (\"[\" root? \"]\" | \"\\\"\" char{0,2} \"\\\"\") (\",\" root)?\n" CHARACTER,
        "root ::= (\" \"? [A-Z] [a-z]{1,4} | \",\" [a-zA-Z]{0,3})+",
        "root ::= [^<] root | \"<\" less | \"\"\nless ::= [^<1] root | \"<\" less | \"1\" \"ab\"+",
        "root ::= [^\\u2028語]{0,40} [a-c ]{0,9}",
        "root ::= [^\"]{0,24} \"ab\" [^\"]{0,22} | [a-z]{1,3} [^,]{5}",
        "root ::= ([a-c]+ \" \"? | [é語 ]{2,21}){2,30}",
    };
    for (size_t i = 0; i < COUNT_OF(grammars); i++)
        check_walk(grammars[i], 1 << 24);
    check_walk(grammars[2], 0);
}

static void a_counter_costs_masks_only_near_its_bounds(void **state) {
    (void)state;
    enum { LEAST = 1000, MOST = 2000 };
    grammar *rules = parse("root ::= [^\"]{1000,2000} \"\\\"\"");
    mask_cache *masks = mask_cache_new(rules, vocabulary, 1 << 30);
    matcher *place = matcher_new(rules);
    const uint64_t *previous = NULL;
    uint64_t seed = 1;
    int changes = 0;
    for (int length = 0; length <= MOST; length++) {
        const uint64_t *mask = mask_cache_get(masks, place, false, NULL);
        changes += mask != previous;
        previous = mask;
        int left = (length <= LEAST ? LEAST : MOST) - length;
        if (left <= 1 || left == vocabulary->longest - 1 || left == vocabulary->longest + 1)
            check_mask(masks, place, false, &seed);
        assert_int_equal(matcher_advance(place, "a", 1), length < MOST);
    }
    assert_in_range(changes, 4, 2 * MAX_BYTES + 4);
    matcher_free(place);
    mask_cache_free(masks);
    grammar_free(rules);
}

// As with \p{L} in one branch of an anyOf, and any string in another.
static void a_ragged_class_beside_any_text_has_free_masks(void **state) {
    (void)state;
    char text[16384], *end = stpcpy(text, "root ::= [^\"]{1,60} | [a-cé語");
    for (int block = 0; block < 700; block++) {
        int first = 0x1000 + 64 * block + block % 29;
        end += sprintf(end, "\\u%04X-\\u%04X", first, first + block % 31);
    }
    stpcpy(end, "]{1,50} \"\\\"\"");
    grammar *rules = parse(text);
    mask_cache *masks = mask_cache_new(rules, vocabulary, 1 << 24);
    matcher *place = matcher_new(rules);
    uint64_t seed = 1;
    check_mask(masks, place, false, &seed);
    assert_null(place->own_masks);
    matcher_free(place);
    mask_cache_free(masks);
    grammar_free(rules);
}

static void only_well_formed_utf8_matches(void **state) {
    (void)state;
    static const char *const broken[] = {"\x80",     "\xC0",     "\xC2\x41", "\xE0\x9F",
                                         "\xED\xA0", "\xF0\x8F", "\xF4\x90", "\xF5"};
    grammar *rules = parse("root ::= (. | [^a] | [\\x00-\\UFFFFFFFF])*");
    matcher *place = matcher_new(rules);
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        assert_false(matcher_advance(place, broken[i], strlen(broken[i])));
    assert_true(matcher_can_end(place));
    assert_true(matcher_advance(place, "\xF4\x8F\xBF", 3));
    assert_false(matcher_can_end(place));
    matcher_free(place);
    grammar_free(rules);
}

static void a_mask_that_would_take_too_long_is_an_error(void **state) {
    (void)state;
    char text[4096], *end = stpcpy(text, "root ::= \"!!\" (.* [a-c] .{9} | ");
    for (int i = 0; i < 1000; i++)
        end = stpcpy(end, ".?");
    stpcpy(end, ")");
    grammar *rules = parse(text);
    mask_cache *masks = mask_cache_new(rules, vocabulary, 1 << 24);
    matcher *place = matcher_new(rules), *fresh = matcher_new(rules);
    assert_true(matcher_advance(place, "!!", 2));
    brisk_error error;
    assert_null(mask_cache_get(masks, place, false, &error));
    assert_contains(error.message, "too many ways");
    assert_non_null(mask_cache_get(masks, fresh, false, &error));
    matcher_free(place);
    matcher_free(fresh);
    mask_cache_free(masks);
    grammar_free(rules);
}

typedef struct fate {
    size_t free_masks, masks, owed;
} fate;

static fate follow_letters(mask_cache *masks, const grammar *rules, uint64_t seed) {
    matcher *place = matcher_new(rules);
    fate met = {0};
    brisk_error error = {0};
    for (; met.masks < LETTERS && mask_cache_get(masks, place, false, &error); met.masks++) {
        met.free_masks += !place->own_masks;
        met.owed = place->store.work;
        assert_true(matcher_advance(place, &"abc"[test_pick(&seed, 0, 2)], 1));
    }
    assert_contains(error.message, "more than 4000000 steps, and 100000 for each token");
    matcher_free(place);
    return met;
}

// The masks are free at first, and then each place has to remember where every "a" and "b" was.
static void a_costly_text_fails_at_the_same_token_whatever_is_cached(void **state) {
    (void)state;
    grammar *rules = parse("root ::= [a-c]{25} (.* \"a\" .{40} | .* \"b\" .{40})");
    mask_cache *masks = mask_cache_new(rules, vocabulary, 1 << 30);
    mask_cache *used = mask_cache_new(rules, vocabulary, 1 << 30);
    fate first = follow_letters(masks, rules, 1), repeated = follow_letters(masks, rules, 1);
    assert_in_range(first.free_masks, 3, first.masks - 2);
    assert_memory_equal(&first, &repeated, sizeof first);
    follow_letters(used, rules, 2);
    fate after_another = follow_letters(used, rules, 1);
    assert_memory_equal(&first, &after_another, sizeof first);
    mask_cache_free(masks);
    mask_cache_free(used);
    grammar_free(rules);
}

static void a_dear_mask_is_right_and_is_paid_for_once(void **state) {
    (void)state;
    static const char line[] = "abababababababababababababababababababab";
    grammar *rules = parse("root ::= ([^!]* (\"a\" [^!]{40} | \"b\" [^!]{40}) \"!\")*");
    mask_cache *masks = mask_cache_new(rules, vocabulary, 1 << 24);
    matcher *place = matcher_new(rules);
    uint64_t seed = 1;
    assert_true(matcher_advance(place, line, strlen(line)));
    check_mask(masks, place, false, &seed);
    assert_non_null(place->own_masks);
    for (int i = 0; i < 100; i++) {
        assert_true(matcher_advance(place, "a!", 2) && matcher_advance(place, line, strlen(line)));
        assert_non_null(mask_cache_get(masks, place, false, NULL));
    }
    assert_in_range(place->store.work, 0, GRAMMAR_TOKEN_WORK);
    matcher_free(place);
    mask_cache_free(masks);
    grammar_free(rules);
}

static void applying_a_mask_keeps_only_its_logits(void **state) {
    (void)state;
    const uint64_t mask[] = {0xFEDCBA9876543210, UINT64_MAX, 0x15};
    float logits[134], out[135] = {0};
    for (int token = 0; token < 134; token++)
        logits[token] = (float)token - 70;
    logits[0] = NAN;
    mask_apply(mask, logits, out, 134);
    assert_true(isnan(out[0]) && out[134] == 0);
    for (int token = 1; token < 134; token++)
        assert_true(out[token] == (token_set_has(mask, token) ? logits[token] : -INFINITY));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_are_what_the_matcher_allows),
        cmocka_unit_test(a_counter_costs_masks_only_near_its_bounds),
        cmocka_unit_test(a_ragged_class_beside_any_text_has_free_masks),
        cmocka_unit_test(only_well_formed_utf8_matches),
        cmocka_unit_test(a_mask_that_would_take_too_long_is_an_error),
        cmocka_unit_test(a_costly_text_fails_at_the_same_token_whatever_is_cached),
        cmocka_unit_test(a_dear_mask_is_right_and_is_paid_for_once),
        cmocka_unit_test(applying_a_mask_keeps_only_its_logits),
    };
    return cmocka_run_group_tests(tests, make_vocabulary, free_vocabulary);
}
