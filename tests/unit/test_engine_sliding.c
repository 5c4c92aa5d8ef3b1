// What slides out of a request, through the public interface. The fake backend's output hashes
// the whole prompt, so two requests answer alike only if they were cut to the same tokens.
#include "engine/engine.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

enum { CONTEXT = 128, OPENING = 2, MESSAGE_BYTES = 20, REPLY = 24 }; // BOS and a word marker open

static transcript got, wanted;

static int open_small_engine(void **state) {
    brisk_options options = {.size = sizeof options, .context_tokens = CONTEXT};
    *state = engine_open_on(&fake_backend, model_path, &options, NULL);
    return *state == NULL;
}

// Each letter is a message that repeats it: the system's if it is s, the assistant's if it is a
// capital, and otherwise the user's.
static void run_chat(transcript *out, brisk_engine *engine, const char *letters, bool slide) {
    brisk_chat *chat = brisk_chat_new();
    for (const char *letter = letters; *letter; letter++) {
        const char *role = *letter < 'a' ? "assistant" : "user";
        char text[MESSAGE_BYTES];
        memset(text, *letter, sizeof text);
        assert_true(
            brisk_chat_add(chat, *letter == 's' ? "system" : role, text, sizeof text, NULL));
    }
    brisk_request request = text_request(engine, "", slide ? REPLY : 4);
    request.text = NULL;
    request.chat = chat;
    request.slide = slide;
    request.recompute = true;
    transcript_run(out, engine, &request);
    brisk_chat_free(chat);
}

static void assert_cut_to(brisk_engine *engine, const char *sent, const char *left) {
    run_chat(&got, engine, sent, true);
    run_chat(&wanted, engine, left, false);
    assert_string_equal(got.error.message, "");
    assert_int_equal(got.usage.dropped_messages, strlen(sent) - strlen(left));
    assert_int_equal(got.usage.prompt_tokens, wanted.usage.prompt_tokens);
    assert_memory_equal(got.choices[0].logprobs, wanted.choices[0].logprobs, 4 * sizeof(float));
}

static void a_chat_loses_its_oldest_whole_turns(void **state) {
    assert_cut_to(*state, "saAb", "saAb");
    assert_cut_to(*state, "saAbBcCd", "scCd");
    assert_int_equal(got.usage.dropped_tokens, 4 * MESSAGE_BYTES);
    assert_cut_to(*state, "aAbBcCdDeEfFgGhHiIjJk", "jJk");
    assert_cut_to(*state, "saAsbBcCd", "sscCd");
}

static void only_the_last_turn_is_never_dropped(void **state) {
    assert_cut_to(*state, "saAbBCDE", "sbBCDE");
    run_chat(&got, *state, "saAbBCDEF", true);
    assert_int_equal(got.error.status, BRISK_CONTEXT_EXCEEDED);
    assert_contains(got.error.message, "last turn");
}

static void turns_go_even_if_the_instructions_leave_no_room_to_slide(void **state) {
    brisk_chat *chat = brisk_chat_new();
    char text[CONTEXT];
    memset(text, 'x', sizeof text);
    assert_true(brisk_chat_add(chat, "system", text, CONTEXT - 12, NULL));
    for (int i = 0; i < 3; i++)
        assert_true(brisk_chat_add(chat, i == 1 ? "assistant" : "user", "12345", 5, NULL));
    brisk_request request = text_request(*state, "", -1);
    request.text = NULL;
    request.chat = chat;
    request.slide = true;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.dropped_messages, 2);
    assert_int_equal(got.usage.prompt_tokens + got.usage.generated_tokens, CONTEXT);
    brisk_chat_free(chat);
}

static void a_first_question_takes_nothing_from_another_chat(void **state) {
    run_chat(&got, *state, "aAb", true);
    brisk_chat *chat = brisk_chat_new();
    assert_true(brisk_chat_add(chat, "user", "bbbbbbbbbbbbbbbbbbbb", MESSAGE_BYTES, NULL));
    brisk_request request = text_request(*state, "", 1);
    request.text = NULL;
    request.chat = chat;
    request.slide = true;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.cached_tokens, OPENING);
    brisk_chat_free(chat);
}

static brisk_request raw_request(brisk_engine *engine, int32_t *tokens, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        tokens[i] = 3 + i;
    brisk_request request = text_request(engine, "", REPLY);
    request.text = NULL;
    request.tokens = tokens;
    request.token_count = (size_t)count;
    request.slide = true;
    request.keep_tokens = 8;
    return request;
}

static void a_raw_prompt_keeps_its_start_and_says_where_it_left_the_cache(void **state) {
    int32_t tokens[200];
    brisk_request request = raw_request(*state, tokens, 200);
    request.token_count = 190;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.prompt_tokens, CONTEXT - (CONTEXT - 8) / 4);
    assert_int_equal(got.usage.dropped_tokens, 190 - got.usage.prompt_tokens);
    assert_int_equal(got.usage.first_computed, 0);

    request.token_count = 200;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.prompt_tokens - got.usage.cached_tokens, 10);
    assert_int_equal(got.usage.moved_tokens, got.usage.cached_tokens - 8);
    assert_int_equal(got.usage.first_computed, 190);

    request.truncate_tokens = 75;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.dropped_tokens, 75);
}

static void keeping_nearly_everything_slides_nothing(void **state) {
    int32_t tokens[200];
    brisk_request request = raw_request(*state, tokens, 200);
    request.keep_tokens = CONTEXT - 2;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.error.status, BRISK_CONTEXT_EXCEEDED);
    assert_int_equal(got.error.prompt_tokens, 200);

    request.token_count = CONTEXT - 2;
    request.max_tokens = -1;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.choices[0].count, 2);
    assert_int_equal(got.choices[0].finish, BRISK_FINISH_LENGTH);
}

static void a_reply_runs_for_four_contexts_and_computes_each_token_once(void **state) {
    brisk_request request = text_request(*state, "hi", -1);
    request.slide = true;
    request.presence_penalty = 1;
    transcript_run(&got, *state, &request);
    assert_int_equal(got.choices[0].count, 4 * CONTEXT);
    assert_int_equal(got.choices[0].finish, BRISK_FINISH_LENGTH);
    assert_int_equal(fake.rows, OPENING + 2 + 4 * CONTEXT - 1);
    assert_in_range(fake.rows - got.usage.shifted_tokens, CONTEXT * 3 / 4, CONTEXT);
}

static void choices_share_a_moved_prompt_and_survive_a_slow_reader(void **state) {
    int32_t tokens[200];
    brisk_request request = raw_request(*state, tokens, 200);
    request.token_count = 190;
    transcript_run(&got, *state, &request);

    int rows_before = fake.rows;
    request.token_count = 200;
    request.choices = 3;
    request.max_tokens = 900;
    brisk_stream *unread = brisk_submit(*state, &request, NULL);
    brisk_request other = text_request(*state, "quick", 900);
    other.slide = true;
    transcript_run(&wanted, *state, &other);
    transcript_read(&got, unread);
    assert_int_equal(got.usage.generated_tokens, 3 * 900);
    assert_int_equal(fake.rows - rows_before, 10 + 3 * 899 + OPENING + 5 + 899);
}

int main(void) {
#define SMALL_ENGINE_TEST(name)                                                                    \
    cmocka_unit_test_setup_teardown(name, open_small_engine, close_engine)
    const struct CMUnitTest tests[] = {
        SMALL_ENGINE_TEST(a_chat_loses_its_oldest_whole_turns),
        SMALL_ENGINE_TEST(only_the_last_turn_is_never_dropped),
        SMALL_ENGINE_TEST(turns_go_even_if_the_instructions_leave_no_room_to_slide),
        SMALL_ENGINE_TEST(a_first_question_takes_nothing_from_another_chat),
        SMALL_ENGINE_TEST(a_raw_prompt_keeps_its_start_and_says_where_it_left_the_cache),
        SMALL_ENGINE_TEST(keeping_nearly_everything_slides_nothing),
        SMALL_ENGINE_TEST(a_reply_runs_for_four_contexts_and_computes_each_token_once),
        SMALL_ENGINE_TEST(choices_share_a_moved_prompt_and_survive_a_slow_reader),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
