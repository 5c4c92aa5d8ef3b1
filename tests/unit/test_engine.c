// What one request gives through the public interface, on the fake backend.
#include <math.h>
#include <stdio.h>

#include "base/cpu_features.h"
#include "engine/engine.h"
#include "engine/report.h"
#include "support/byte_model.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

#define BYTE(byte) (BYTE_MODEL_FIRST_BYTE + (byte))
#define ENGINE_TEST(name) cmocka_unit_test_setup_teardown(name, open_fake_engine, close_engine)

enum { HI_TOKENS = 4 }; // BOS, the word marker and two bytes

static transcript got;
static transcript_choice *const reply = &got.choices[0];

static void run_script(brisk_engine *engine, brisk_request request, const int32_t *script,
                       int32_t length) {
    fake.script = script;
    fake.script_length = request.max_tokens = length;
    request.ignore_eos = false;
    transcript_run(&got, engine, &request);
    assert_string_equal(got.error.message, "");
}

static void text_is_whole_characters_without_control_tokens(void **state) {
    const int32_t script[] = {BYTE_MODEL_SPACE, BYTE(0xC3), BYTE(0xA9),     BYTE_MODEL_BOS,
                              BYTE('!'),        BYTE(0xE2), BYTE_MODEL_EOS, BYTE('?')};
    fake.script_start = HI_TOKENS;
    run_script(*state, text_request(*state, "hi", 0), script, COUNT_OF(script));
    assert_string_equal(reply->text, " \xC3\xA9!\xEF\xBF\xBD");
    assert_int_equal(reply->finish, BRISK_FINISH_END_TOKEN);
    assert_int_equal(got.usage.prompt_tokens, HI_TOKENS);
    assert_int_equal(got.usage.generated_tokens, 7);

    brisk_request endless = text_request(*state, "hi", 20);
    transcript_run(&got, *state, &endless);
    assert_int_equal(reply->count, 20);
    assert_int_not_equal(reply->tokens[6], BYTE_MODEL_EOS);
}

static void a_chat_reply_drops_one_leading_space(void **state) {
    brisk_chat *chat = brisk_chat_new();
    assert_true(brisk_chat_add(chat, "user", "hi", 2, NULL));
    brisk_request request = text_request(*state, "", 0);
    request.text = NULL;
    request.chat = chat;
    transcript_run(&got, *state, &request);
    fake.script_start = got.usage.prompt_tokens;
    const int32_t script[] = {BYTE_MODEL_SPACE, BYTE('a'), BYTE_MODEL_SPACE, BYTE('b')};
    run_script(*state, request, script, COUNT_OF(script));
    assert_string_equal(reply->text, "a b");
    brisk_chat_free(chat);
}

static void a_stop_string_ends_the_reply_before_it(void **state) {
    const int32_t script[] = {BYTE('o'), BYTE('E'), BYTE('E'), BYTE('N'), BYTE('D'), BYTE('x')};
    brisk_request request = text_request(*state, "hi", 0);
    request.stop = (const char *[]){"never", "END"};
    request.stop_count = 2;
    fake.script_start = HI_TOKENS;
    run_script(*state, request, script, COUNT_OF(script));
    assert_string_equal(reply->text, "oE");
    assert_int_equal(reply->finish, BRISK_FINISH_STOP_STRING);
    assert_string_equal(reply->stop_string, "END");
    run_script(*state, request, script, 4);
    assert_string_equal(reply->text, "oEEN");
    assert_int_equal(reply->finish, BRISK_FINISH_LENGTH);
}

static brisk_request token_request(const brisk_engine *engine, size_t count, int32_t max_tokens) {
    static const int32_t zeros[BYTE_MODEL_CONTEXT + 1];
    brisk_request request = text_request(engine, "", max_tokens);
    request.text = NULL;
    request.tokens = zeros;
    request.token_count = count;
    return request;
}

static void the_context_ends_a_reply_and_refuses_a_prompt(void **state) {
    brisk_request request = token_request(*state, BYTE_MODEL_CONTEXT - 3, 100);
    transcript_run(&got, *state, &request);
    assert_int_equal(reply->count, 3);
    assert_int_equal(reply->finish, BRISK_FINISH_LENGTH);
    for (request.token_count += 3; request.token_count <= BYTE_MODEL_CONTEXT + 1;
         request.token_count++) {
        assert_null(brisk_submit(*state, &request, &got.error));
        assert_int_equal(got.error.status, BRISK_CONTEXT_EXCEEDED);
        assert_int_equal(got.error.prompt_tokens, request.token_count);
        assert_int_equal(got.error.context_tokens, BYTE_MODEL_CONTEXT);
        assert_contains(got.error.message, "maximum context length is 2048 tokens");
    }
}

static void zero_tokens_fills_the_cache(void **state) {
    brisk_request request = token_request(*state, 700, 0);
    transcript_run(&got, *state, &request);
    assert_int_equal(reply->count, 0);
    assert_int_equal(reply->finish, BRISK_FINISH_LENGTH);
    assert_int_equal(got.usage.cached_tokens, 0);
    request = token_request(*state, 710, 1);
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.cached_tokens, 700);
    assert_int_equal(fake.rows, 710);
}

static void choices_share_the_prompt_and_differ(void **state) {
    brisk_request request = token_request(*state, 100, 30);
    request.choices = TRANSCRIPT_CHOICES;
    transcript_run(&got, *state, &request);
    assert_int_equal(fake.rows, 100 + TRANSCRIPT_CHOICES * 29);
    assert_int_equal(got.usage.generated_tokens, TRANSCRIPT_CHOICES * 30);
    for (int i = 1; i < TRANSCRIPT_CHOICES; i++)
        assert_memory_not_equal(got.choices[i].tokens, reply->tokens, sizeof reply->tokens);

    static transcript alone;
    request.choices = 1;
    transcript_run(&alone, *state, &request);
    assert_memory_equal(&alone.choices[0], reply, sizeof *reply);
}

static void logprobs_are_the_models_own(void **state) {
    brisk_request request = text_request(*state, "hi", 1);
    request.top_logprobs = 2;
    request.bias_tokens = (int32_t[]){BYTE('b')};
    request.bias_values = (float[]){1000};
    request.bias_count = 1;
    fake.script = (int32_t[]){BYTE('a')};
    fake.script_start = HI_TOKENS;
    fake.script_length = 1;
    brisk_stream *stream = brisk_submit(*state, &request, NULL);
    const brisk_event *event = brisk_stream_next(stream, -1);
    assert_string_equal(event->text, "b");
    assert_true(event->logprob > -104.5 && event->logprob < -95.5);
    assert_int_equal(event->top_count, 2);
    assert_int_equal(event->top_tokens[0], BYTE('a'));
    assert_true(event->top_logprobs[0] == 0);
    brisk_stream_close(stream);
}

#define ASSERT_REFUSED(name, ...)                                                                  \
    do {                                                                                           \
        brisk_request request = text_request(*state, "hi", 1);                                     \
        (__VA_ARGS__);                                                                             \
        assert_null(brisk_submit(*state, &request, &got.error));                                   \
        assert_int_equal(got.error.status, BRISK_INVALID_ARGUMENT);                                \
        assert_string_equal(got.error.field, name);                                                \
    } while (0)

static void a_bad_request_names_its_field(void **state) {
    const int32_t outside = BYTE_MODEL_VOCABULARY;
    const float one = 1;
    ASSERT_REFUSED("max_tokens", request.max_tokens = -2);
    ASSERT_REFUSED("n", request.choices = 0);
    ASSERT_REFUSED("temperature", request.temperature = NAN);
    ASSERT_REFUSED("top_p", request.top_p = 1.5F);
    ASSERT_REFUSED("repeat_penalty", request.repeat_penalty = 0);
    ASSERT_REFUSED("top_logprobs", request.top_logprobs = 21);
    ASSERT_REFUSED("top_logprobs", request.top_logprobs = 1, request.logprobs = false);
    ASSERT_REFUSED("stop", request.stop_count = 1);
    ASSERT_REFUSED("logit_bias", request.bias_tokens = &outside, request.bias_values = &one,
                   request.bias_count = 1);
    ASSERT_REFUSED("prompt", request.text = NULL);
    ASSERT_REFUSED("prompt", request.tokens = &outside);
    ASSERT_REFUSED("prompt", request.text = NULL, request.tokens = &outside,
                   request.token_count = 1);
    ASSERT_REFUSED("size", request.size = 0);
}

static void older_and_newer_callers_work(void **state) {
    brisk_request older = text_request(*state, "hi", 2);
    older.size = offsetof(brisk_request, top_p);
    older.top_p = NAN;
    transcript_run(&got, *state, &older);
    assert_int_equal(reply->count, 2);
    brisk_request_init(*state, &older, older.size);
    assert_int_equal(older.top_k, 40);
    assert_true(isnan(older.top_p));

    struct {
        brisk_request known;
        int64_t unknown;
    } newer = {.unknown = 1};
    brisk_request_init(*state, &newer.known, sizeof newer);
    newer.known.text = "";
    newer.known.max_tokens = 1;
    transcript_run(&got, *state, &newer.known);
    assert_int_equal(reply->count, 1);
    newer.unknown = 1;
    assert_null(brisk_submit(*state, &newer.known, &got.error));
    assert_contains(got.error.message, "update brisk");
}

static void failures_end_the_request_and_leave_no_bad_pages(void **state) {
    brisk_request request = token_request(*state, 100, 5);
    request.choices = 2;
    fake.fails = true;
    transcript_run(&got, *state, &request);
    assert_string_equal(got.error.message, "the fake device failed");
    fake.fails = false;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.generated_tokens, 10);
    assert_int_equal(got.usage.cached_tokens, 0);
    fake.gives_nan = true;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.error.status, BRISK_BAD_MODEL);
}

static void tokens_go_to_ids_and_back(void **state) {
    size_t count;
    int32_t *ids = brisk_tokenize(*state, "hi", 2, BRISK_TOKENIZE_ADD_BOS, &count, NULL);
    const int32_t expected[] = {BYTE_MODEL_BOS, BYTE_MODEL_SPACE, BYTE('h'), BYTE('i')};
    assert_int_equal(count, COUNT_OF(expected));
    assert_memory_equal(ids, expected, sizeof expected);
    brisk_free(ids);
    ids = brisk_tokenize(*state, "", 0, 0, &count, NULL);
    assert_true(ids && count == 0);
    brisk_free(ids);
    assert_int_equal(*brisk_token_bytes(*state, BYTE('h'), &count), 'h');
    assert_null(brisk_token_bytes(*state, BYTE_MODEL_VOCABULARY, &count));
}

static void keep_line(void *user, brisk_log_level level, const char *line) {
    buffer_printf(user, "%s%s\n", level == BRISK_LOG_WARNING ? "warning: " : "", line);
}

static void expect_slowness_warning(const brisk_engine *engine, const char *kernels,
                                    unsigned features, const char *expected) {
    brisk_info info = engine->info;
    info.kernels = kernels;
    buffer log = {0};
    brisk_set_log(keep_line, &log);
    report_startup(&(startup_report){.options = &(brisk_options){0},
                                     .info = &info,
                                     .loaded = engine->loaded,
                                     .config = &engine->config,
                                     .kernels_reason = "",
                                     .cpu_features = features,
                                     .cpus.threads = info.threads});
    brisk_set_log(NULL, NULL);
    if (expected)
        assert_contains(log.data, expected);
    else
        assert_null(strstr(log.data, "warning"));
    buffer_free(&log);
}

static void slow_kernels_get_advice_that_suits_the_cpu(void **state) {
    expect_slowness_warning(*state, "scalar", 0, "warning: this CPU has neither AVX2 nor NEON");
    expect_slowness_warning(*state, "scalar", CPU_AVX2, "leave the kernels unset");
    expect_slowness_warning(*state, "reference", 0, "leave the kernels unset");
    expect_slowness_warning(*state, "avx2", CPU_AVX2, NULL);
}

static void start_up_says_what_it_chose_and_warns(void **state) {
    (void)state;
    buffer log = {0};
    brisk_set_log(keep_line, &log);
    brisk_options options;
    brisk_options_init(&options, sizeof options);
    brisk_engine_close(engine_open_on(&fake_backend, model_path, &options, NULL));
    assert_contains(log.data, "model: bytes (llama, ");
    assert_contains(log.data, "hashing kernels (there are no others)");
    assert_contains(log.data, "2048 tokens for each request (what the model was trained for)");
    assert_contains(log.data, "1 MiB of the weights' size comes from widening");
    assert_null(strstr(log.data, "warning"));

    options.threads = 1024;
    options.context_tokens = 4096;
    brisk_engine_close(engine_open_on(&fake_backend, model_path, &options, NULL));
    assert_contains(log.data, "warning: 1024 threads");
    assert_contains(log.data, "warning: the model was trained for 2048");
    brisk_set_log(NULL, NULL);
    buffer_free(&log);

    options.key_type = "q4_0";
    assert_null(brisk_engine_open(model_path, &options, &got.error));
    assert_string_equal(got.error.field, "key_type");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(text_is_whole_characters_without_control_tokens),
        ENGINE_TEST(a_chat_reply_drops_one_leading_space),
        ENGINE_TEST(a_stop_string_ends_the_reply_before_it),
        ENGINE_TEST(the_context_ends_a_reply_and_refuses_a_prompt),
        ENGINE_TEST(zero_tokens_fills_the_cache),
        ENGINE_TEST(choices_share_the_prompt_and_differ),
        ENGINE_TEST(logprobs_are_the_models_own),
        ENGINE_TEST(a_bad_request_names_its_field),
        ENGINE_TEST(older_and_newer_callers_work),
        ENGINE_TEST(failures_end_the_request_and_leave_no_bad_pages),
        ENGINE_TEST(tokens_go_to_ids_and_back),
        cmocka_unit_test(start_up_says_what_it_chose_and_warns),
        ENGINE_TEST(slow_kernels_get_advice_that_suits_the_cpu),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
