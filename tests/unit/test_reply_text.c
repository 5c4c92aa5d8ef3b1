// Streamed reply text: UTF-8 hold-back and stop strings.
#include "support/check.h"

#include "base/utf8.h"
#include "text/reply_text.h"

#define BAD UTF8_REPLACEMENT

static void expect_push(reply_text *reply, const char *bytes, const char *released, bool stopped) {
    buffer out = {0};
    assert_int_equal(reply_text_push(reply, bytes, strlen(bytes), &out), stopped);
    assert_string_equal(out.data ? out.data : "", released);
    buffer_free(&out);
}

static void expect_end(reply_text *reply, const char *released) {
    buffer out = {0};
    reply_text_flush(reply, &out);
    assert_string_equal(out.data ? out.data : "", released);
    buffer_free(&out);
    reply_text_free(reply);
}

static void characters_are_released_whole(void **state) {
    (void)state;
    reply_text *reply = reply_text_new(NULL, 0);
    expect_push(reply, "a\xF0", "a", false);
    expect_push(reply, "\x9F", "", false);
    expect_push(reply, "\x98", "", false);
    expect_push(reply, "\x80", "\xF0\x9F\x98\x80", false);
    expect_push(reply, "\xE2\x82x\xFF\xED\xA0", BAD "x" BAD BAD BAD, false);
    expect_push(reply, "\xF0\x9F", "", false);
    expect_end(reply, BAD);
}

static void only_a_possible_stop_is_held(void **state) {
    (void)state;
    const char *stops[] = {"", "\xC3", "END"};
    reply_text *reply = reply_text_new(stops, COUNT_OF(stops));
    expect_push(reply, "ok E", "ok ", false);
    expect_push(reply, "N", "", false);
    expect_push(reply, "X\xC3\xA9", "ENX\xC3\xA9", false);
    expect_push(reply, "ENEN", "EN", false);
    assert_null(reply_text_stop(reply));
    expect_push(reply, "D more", "", true);
    expect_push(reply, "later", "", true);
    assert_string_equal(reply_text_stop(reply), "END");
    expect_end(reply, "");

    reply = reply_text_new(stops, COUNT_OF(stops));
    expect_push(reply, "EN\xF0", "", false);
    expect_end(reply, "EN" BAD);
}

static void fill_randomly(char *text, size_t length, uint64_t *seed) {
    for (size_t i = 0; i < length; i++)
        text[i] = "aab"[test_random(seed) % 3];
    text[length] = '\0';
}

// Where the text ends by the definition: before the stop that ends first, the longest on a tie.
static size_t searched_length(const char *text, const char *const *stops, size_t stop_count) {
    size_t start = strlen(text), end = SIZE_MAX;
    for (size_t i = 0; i < stop_count; i++) {
        const char *found = strstr(text, stops[i]);
        if (!found)
            continue;
        size_t at = (size_t)(found - text), until = at + strlen(stops[i]);
        if (until < end || (until == end && at < start)) {
            start = at;
            end = until;
        }
    }
    return start;
}

static void any_chunking_equals_a_plain_search(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char text[32], spellings[3][10];
        const char *stops[] = {spellings[0], spellings[1], spellings[2]};
        size_t length = sizeof text - 1;
        fill_randomly(text, length, &seed);
        for (size_t i = 0; i < COUNT_OF(stops); i++)
            fill_randomly(spellings[i], 3 + test_random(&seed) % 7, &seed);
        reply_text *reply = reply_text_new(stops, COUNT_OF(stops));
        buffer out = {0};
        for (size_t at = 0, step; at < length; at += step) {
            step = test_random(&seed) % 5;
            step = MIN(step, length - at);
            reply_text_push(reply, text + at, step, &out);
        }
        reply_text_flush(reply, &out);
        text[searched_length(text, stops, COUNT_OF(stops))] = '\0';
        assert_string_equal(out.data, text);
        buffer_free(&out);
        reply_text_free(reply);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(characters_are_released_whole),
        cmocka_unit_test(only_a_possible_stop_is_held),
        cmocka_unit_test(any_chunking_equals_a_plain_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
