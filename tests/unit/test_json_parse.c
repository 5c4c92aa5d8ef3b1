// The reader of requests' JSON. The expected values are those of RFC 8259.
#include "base/json_parse.h"
#include "support/check.h"

static const json_rules STRICT = {.max_depth = 3, .max_values = 12};
static const json_rules LENIENT = {.max_depth = 3, .lenient = true};

static void check_reads(const char *text, json_rules rules, const char *expected) {
    json_object *value;
    assert_true(json_parse(text, strlen(text), rules, &value, NULL));
    assert_string_equal(json_text(value, JSON_C_TO_STRING_PLAIN, NULL), expected);
    json_object_put(value);
}

static void check_refuses(const char *text, const char *reason) {
    json_object *value;
    brisk_error error;
    assert_false(json_parse(text, strlen(text), STRICT, &value, &error));
    assert_null(value);
    assert_int_equal(error.status, BRISK_INVALID_ARGUMENT);
    assert_string_equal(error.message, reason);
}

static void test_values_keep_their_order_and_spelling(void **state) {
    (void)state;
    check_reads(" {\"b\" : [1.50, -2E3, true, null], \"a\": {\"\": {}}}\r\n", STRICT,
                "{\"b\":[1.50,-2E3,true,null],\"a\":{\"\":{}}}");
    check_reads("[-9223372036854775808, 18446744073709551615, 18446744073709551616]", STRICT,
                "[-9223372036854775808,18446744073709551615,18446744073709551616]");
}

static void test_escapes(void **state) {
    (void)state;
    check_reads("\"\\u00e9\\uD834\\uDD1E\\u0000\\t\\\"\"", STRICT, "\"é𝄞\\u0000\\t\\\"\"");
    check_reads("\"\\ud834\\u0041\\udd1e\\ud834\"", STRICT, "\"\uFFFDA\uFFFD\uFFFD\"");
}

static void test_refusals_say_what_and_where(void **state) {
    (void)state;
    check_refuses("", "it ends early at byte 0");
    check_refuses("{\"a\": \"b", "it ends early at byte 8");
    check_refuses("[1 2]", "a comma is missing at byte 3");
    check_refuses("[01]", "a comma is missing at byte 2");
    check_refuses("[1.e2]", "a digit is missing at byte 3");
    check_refuses("{\"a\" 1}", "a colon is missing at byte 5");
    check_refuses("{'a': 1}", "a name in double quotes is missing at byte 1");
    check_refuses("\"\\u12g4\"", "a string has a bad escape at byte 2");
    check_refuses("{} {}", "more text follows at byte 3");
    check_refuses("[[[[]]]]", "its nesting is over the limit of 3 levels");
    check_refuses("[1,2,3,4,5,6,7,8,9,10,11,12]", "it is over the limit of 12 values");
}

static void test_leniency(void **state) {
    (void)state;
    check_refuses("[1,]", "a value is missing at byte 3");
    check_refuses("[NaN]", "a value is missing at byte 1");
    check_refuses("\"a\nb\"", "a string has a control character at byte 2");
    check_reads("{\"a\nb\": [NaN, -Infinity,],}", LENIENT, "{\"a\\nb\":[NaN,-Infinity]}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_keep_their_order_and_spelling),
        cmocka_unit_test(test_escapes),
        cmocka_unit_test(test_refusals_say_what_and_where),
        cmocka_unit_test(test_leniency),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
