// Replies that are held to a grammar, from a backend whose logits are noise or a script.
#include <malloc.h>
#include <math.h>
#include <regex.h>

#include "engine/engine.h"
#include "support/byte_model.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

#define ENGINE_TEST(name) cmocka_unit_test_setup_teardown(name, open_fake_engine, close_engine)
#define BYTE(byte) (BYTE_MODEL_FIRST_BYTE + (byte))

static const char LIST[] = "root ::= \"[\" (word \", \"){2,4} word \"]\"\n"
                           "word ::= (\"é\" | [a-c]){1,5}";
static const char LIST_PATTERN[] = "^\\[((é|[a-c]){1,5}, ){2,4}(é|[a-c]){1,5}]$";

static transcript got, again;

static brisk_request held_to(const brisk_engine *engine, const char *text) {
    brisk_request request = text_request(engine, "go", 200);
    request.ignore_eos = false;
    request.grammar = text;
    return request;
}

static void assert_whole_match(const transcript_choice *reply, const char *pattern) {
    regex_t expression;
    assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB), 0);
    if (regexec(&expression, reply->text, 0, NULL, 0) != 0)
        fail_msg("'%s' does not match %s", reply->text, pattern);
    regfree(&expression);
    assert_int_equal(reply->finish, BRISK_FINISH_END_TOKEN);
}

static const char *reply_to(brisk_engine *engine, const brisk_request *request) {
    transcript_run(&got, engine, request);
    assert_string_equal(got.error.message, "");
    return got.choices[0].text;
}

static void assert_refused(brisk_engine *engine, const brisk_request *request, const char *field,
                           const char *message) {
    transcript_run(&got, engine, request);
    assert_int_equal(got.error.status, BRISK_INVALID_ARGUMENT);
    assert_string_equal(got.error.field, field);
    assert_contains(got.error.message, message);
}

// For a raw prompt of that many bytes, after BOS and a space.
static void follow_script(const int32_t *script, int32_t length, size_t prompt_bytes) {
    fake.script = script;
    fake.script_start = (int32_t)prompt_bytes + 2;
    fake.script_length = length;
}

static void every_choice_is_a_sentence_and_the_same_in_a_batch(void **state) {
    brisk_request request = held_to(*state, LIST);
    request.choices = TRANSCRIPT_CHOICES;
    brisk_stream *streams[8];
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        request.seed = i;
        streams[i] = brisk_submit(*state, &request, NULL);
    }
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        transcript_read(&again, streams[i]);
    reply_to(*state, &request);
    assert_memory_equal(got.choices, again.choices, sizeof got.choices);
    assert_string_not_equal(got.choices[0].text, got.choices[1].text);
    for (int i = 0; i < TRANSCRIPT_CHOICES; i++)
        assert_whole_match(&got.choices[i], LIST_PATTERN);
}

static void drafts_that_break_the_grammar_change_nothing(void **state) {
    static const char quote[] = "abcdefghi0jklmnop1qrstuvwx2yzABCDEFGH3IJKLMN4OPQRSTUVWXYZ";
    int32_t script[sizeof quote - 1];
    for (size_t i = 0; i < COUNT_OF(script); i++)
        script[i] = BYTE(quote[i]);
    follow_script(script, COUNT_OF(script), strlen(quote));
    brisk_request request = text_request(*state, quote, 100);
    request.grammar = "root ::= [a-zA-Z]{57}";
    reply_to(*state, &request);
    assert_in_range(got.usage.accepted_tokens, 1, got.usage.drafted_tokens - 1);
    assert_whole_match(&got.choices[0], "^abcdefghi[a-zA-Z]jklmnop[a-zA-Z]{39}Z$");
    request.max_draft_tokens = 0;
    transcript_run(&again, *state, &request);
    assert_memory_equal(got.choices, again.choices, sizeof got.choices);
}

static void logprobs_are_the_models_own(void **state) {
    follow_script((int32_t[]){BYTE('y')}, 1, 2);
    brisk_request request = held_to(*state, "root ::= \"x\"");
    assert_string_equal(reply_to(*state, &request), "x");
    assert_float_equal(got.choices[0].logprobs[0], -100, 4);
}

static void a_reply_ends_only_where_it_can_and_there_if_it_must(void **state) {
    brisk_request request = held_to(*state, "root ::= \"a\"{3,6}");
    request.bias_tokens = (int32_t[]){BYTE_MODEL_EOS};
    request.bias_values = (float[]){100};
    request.bias_count = 1;
    assert_string_equal(reply_to(*state, &request), "aaa");
    request.ignore_eos = true;
    assert_string_equal(reply_to(*state, &request), "aaaaaa");
    assert_int_equal(got.choices[0].finish, BRISK_FINISH_END_TOKEN);
    request.max_tokens = 2;
    assert_string_equal(reply_to(*state, &request), "aa");
    assert_int_equal(got.choices[0].finish, BRISK_FINISH_LENGTH);
    request.bias_tokens = (int32_t[]){BYTE('a')};
    request.bias_values = (float[]){-INFINITY};
    assert_refused(*state, &request, "logit_bias", "that the grammar allows");
}

static void control_tokens_are_text_only_if_shown(void **state) {
    follow_script((int32_t[]){BYTE_MODEL_BOS, BYTE('!'), BYTE_MODEL_EOS}, 3, 2);
    brisk_request request = held_to(*state, NULL);
    assert_string_equal(reply_to(*state, &request), "!");
    request.grammar = "root ::= \"<s>!\"";
    reply_to(*state, &request);
    assert_int_equal(got.choices[0].tokens[0], BYTE('<'));

    request.shown_tokens = (const char *[]){"</s>", "plain", "<s>"};
    request.shown_token_count = 3;
    assert_string_equal(reply_to(*state, &request), "<s>!");
    assert_int_equal(got.choices[0].count, 3);
    request.grammar = "root ::= \"<t>\"";
    assert_string_equal(reply_to(*state, &request), "<t>");
    request.grammar = NULL;
    assert_string_equal(reply_to(*state, &request), "<s>!");
    assert_int_equal(got.choices[0].finish, BRISK_FINISH_END_TOKEN);
}

static void a_chats_dropped_space_is_not_the_grammars(void **state) {
    brisk_chat *chat = brisk_chat_new();
    assert_true(brisk_chat_add(chat, "user", "go", 2, NULL));
    brisk_request request = held_to(*state, "root ::= \"x\"");
    request.text = NULL;
    request.text_length = 0;
    request.chat = chat;
    request.bias_tokens = (int32_t[]){BYTE_MODEL_SPACE};
    request.bias_values = (float[]){100};
    request.bias_count = 1;
    assert_string_equal(reply_to(*state, &request), "x");
    assert_int_equal(got.choices[0].tokens[0], BYTE_MODEL_SPACE);
    request.grammar = "root ::= \" x\"";
    assert_string_equal(reply_to(*state, &request), " x");
    brisk_chat_free(chat);
}

static void a_schema_is_enforced_through_stop_strings_and_a_love_of_spaces(void **state) {
    brisk_request request = held_to(*state, NULL);
    request.json_schema = "{\"type\": \"array\", \"minItems\": 2, \"maxItems\": 2, "
                          "\"items\": {\"type\": \"boolean\"}}";
    request.stop = (const char *[]){"e"};
    request.stop_count = 1;
    request.bias_tokens = (int32_t[]){BYTE(' ')};
    request.bias_values = (float[]){100};
    request.bias_count = 1;
    reply_to(*state, &request);
    assert_whole_match(&got.choices[0], "^  \\[ *(true|false) *, *(true|false) *]$");
}

static void errors_name_their_field(void **state) {
    brisk_request request = held_to(*state, "root ::= \"a\"\nb ::= c");
    assert_refused(*state, &request, "grammar", "line 2: the rule c is not defined");
    request.json_schema = "{} x";
    assert_refused(*state, &request, "grammar", "not both");
    request.grammar = NULL;
    assert_refused(*state, &request, "json_schema", "not valid JSON");
    request.json_schema = "{\"type\": \"array\", \"uniqueItems\": true}";
    assert_refused(*state, &request, "json_schema", "uniqueItems");

    request = held_to(*state, LIST);
    fake.gives_nan = true;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.error.status, BRISK_BAD_MODEL);
}

static void grammars_are_kept_by_text_and_salt_and_only_so_many(void **state) {
    grammar_store *kept = ((brisk_engine *)*state)->rules.grammars;
    stored_grammar *first = grammar_store_take(kept, (grammar_source){LIST}, NULL);
    stored_grammar *salted = grammar_store_take(kept, (grammar_source){LIST, false, 1}, NULL);
    assert_ptr_not_equal(first, salted);
    matcher *place = matcher_new(salted->rules);
    assert_non_null(mask_cache_get(salted->masks, place, false, NULL));
    matcher_free(place);
    for (int others = 10; others <= 200; others += 190) {
        grammar_store_release(salted);
        for (int salt = 2; salt < others; salt++)
            grammar_store_release(
                grammar_store_take(kept, (grammar_source){LIST, false, salt}, NULL));
        salted = grammar_store_take(kept, (grammar_source){LIST, false, 1}, NULL);
        assert_int_equal(mask_cache_bytes(salted->masks) > 0, others == 10);
    }
    assert_ptr_equal(grammar_store_take(kept, (grammar_source){LIST}, NULL), first);
    grammar_store_release(first);
    grammar_store_release(first);
    grammar_store_release(salted);
}

static char *repeated(const char *start, const char *middle, int times, const char *end) {
    buffer text = {0};
    buffer_append_text(&text, start);
    for (int i = 0; i < times; i++)
        buffer_append_text(&text, middle);
    buffer_append_text(&text, end);
    assert_false(text.failed);
    return text.data;
}

static void a_costly_grammar_fails_alone(void **state) {
    char *costly = repeated("root ::= \"go\" ", "\"a\"?", 20000, "\"a\"{150}");
    brisk_request plain = held_to(*state, LIST), request = held_to(*state, costly);
    brisk_stream *beside = brisk_submit(*state, &plain, NULL);
    assert_refused(*state, &request, "grammar", "more than 4000000 steps");
    assert_in_range(got.choices[0].count, 3, 100);
    transcript_read(&again, beside);
    reply_to(*state, &plain);
    assert_memory_equal(got.choices, again.choices, sizeof got.choices);
    free(costly);
}

static void what_is_too_large_is_refused_at_once(void **state) {
    struct {
        char *text;
        const char *message;
    } cases[] = {
        {repeated("root ::= ", "\"a\"?", 400000, ""), "more than 8 MiB"},
        {repeated("root ::= ", "        ", 1 << 20, ""), "at most 8388608 bytes"},
        {repeated("{", "        ", 1 << 20, "}"), "at most 8388608 bytes"},
        {repeated("{", "\"items\": {", 300, ""), "over the limit of 256 levels"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        brisk_request request = held_to(*state, NULL);
        *(cases[i].text[0] == '{' ? &request.json_schema : &request.grammar) = cases[i].text;
        brisk_error error;
        assert_null(brisk_submit(*state, &request, &error));
        assert_int_equal(error.status, BRISK_INVALID_ARGUMENT);
        assert_contains(error.message, cases[i].message);
        free(cases[i].text);
    }
}

static size_t allocated_bytes(void) {
    struct mallinfo2 now = mallinfo2();
    return now.uordblks + now.hblkhd;
}

static void a_stream_of_large_grammars_holds_bounded_memory(void **state) {
    grammar_store *kept = ((brisk_engine *)*state)->rules.grammars;
    size_t before = allocated_bytes(), most = 0;
    if (before == 0) // a sanitizer's allocator keeps no such count
        skip();
    char *text = repeated("root ::= \"", "a", 150000, "\""); // 3 MB when compiled
    for (int salt = 0; salt < 50; salt++) {
        stored_grammar *taken = grammar_store_take(kept, (grammar_source){text, false, salt}, NULL);
        matcher *place = matcher_new(taken->rules);
        assert_non_null(mask_cache_get(taken->masks, place, false, NULL));
        matcher_free(place);
        grammar_store_release(taken);
        most = MAX(most, allocated_bytes() - before);
    }
    assert_in_range(most >> 20, 90, 97);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(every_choice_is_a_sentence_and_the_same_in_a_batch),
        ENGINE_TEST(drafts_that_break_the_grammar_change_nothing),
        ENGINE_TEST(logprobs_are_the_models_own),
        ENGINE_TEST(a_reply_ends_only_where_it_can_and_there_if_it_must),
        ENGINE_TEST(control_tokens_are_text_only_if_shown),
        ENGINE_TEST(a_chats_dropped_space_is_not_the_grammars),
        ENGINE_TEST(a_schema_is_enforced_through_stop_strings_and_a_love_of_spaces),
        ENGINE_TEST(errors_name_their_field),
        ENGINE_TEST(grammars_are_kept_by_text_and_salt_and_only_so_many),
        ENGINE_TEST(a_costly_grammar_fails_alone),
        ENGINE_TEST(what_is_too_large_is_refused_at_once),
        ENGINE_TEST(a_stream_of_large_grammars_holds_bounded_memory),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
