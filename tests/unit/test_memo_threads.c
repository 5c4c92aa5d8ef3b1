// The tokenizer's memo: its bound, its use by several threads, and its use by the engine.
#include <pthread.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "support/check.h"
#include "support/transcript.h"
#include "text/tokenizer/memo.h"

enum { SMALL_MEMO = 4096, THREADS = 4 };

static const memo_owner anyone;

// A number's piece is its bytes, and its one token is itself.
static text_view piece_of(const int32_t *number) {
    return (text_view){(const char *)number, sizeof *number};
}

static void keep(token_memo *memo, int32_t number) {
    token_memo_keep(memo, &anyone, piece_of(&number), &number, 1);
}

// -1 if it is not there.
static int32_t recall(token_memo *memo, int32_t number) {
    token_list found = {0};
    int32_t token = token_memo_recall(memo, &anyone, piece_of(&number), &found) ? found.ids[0] : -1;
    free(found.ids);
    return token;
}

static void a_full_memo_drops_what_was_used_least_lately(void **state) {
    (void)state;
    token_memo *memo = token_memo_new(SMALL_MEMO);
    for (int32_t number = 0; number < 1000; number++) {
        keep(memo, number);
        assert_int_equal(recall(memo, 0), 0);
    }
    assert_int_equal(recall(memo, 900), -1);
    assert_int_equal(recall(memo, 990), 990);

    static const char long_text[SMALL_MEMO];
    text_view too_long = {long_text, sizeof long_text};
    token_memo_keep(memo, &anyone, too_long, (int32_t[]){1}, 1);
    assert_false(token_memo_recall(memo, &anyone, too_long, &(token_list){0}));
    assert_int_equal(recall(memo, 990), 990);
    token_memo_free(memo);
}

// Returns NULL if it was given a wrong token.
static void *churn(void *memo) {
    uint64_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        int32_t number = test_pick(&seed, 0, 99);
        int32_t token = recall(memo, number);
        if (token < 0)
            keep(memo, number);
        else if (token != number)
            return NULL;
    }
    return memo;
}

static void threads_share_a_memo(void **state) {
    (void)state;
    token_memo *memo = token_memo_new(SMALL_MEMO);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, memo), 0);
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    assert_true(token_memo_recalled_tokens(memo) > 0);
    token_memo_free(memo);
}

static uint64_t recalled_for(brisk_engine *engine, const brisk_request *request) {
    static transcript got;
    uint64_t before = tokenizer_recalled_tokens(engine->loaded->vocabulary);
    transcript_run(&got, engine, request);
    assert_string_equal(got.error.message, "");
    return tokenizer_recalled_tokens(engine->loaded->vocabulary) - before;
}

static void a_growing_chat_or_text_is_not_merged_again(void **state) {
    char text[1101] = "";
    for (size_t i = 0; i + 1 < sizeof text; i++)
        text[i] = "word "[i % 5];
    brisk_chat *chat = brisk_chat_new();
    brisk_request request = text_request(*state, text, 1);
    assert_int_equal(recalled_for(*state, &request), 0);
    request.text_length -= 10;
    assert_in_range(recalled_for(*state, &request), 1024, 1030);

    request.text = NULL;
    request.chat = chat;
    request.cache_salt = "another";
    assert_true(brisk_chat_add(chat, "user", text, strlen(text), NULL));
    assert_int_equal(recalled_for(*state, &request), 0);
    assert_true(brisk_chat_add(chat, "assistant", "yes", 3, NULL));
    assert_true(brisk_chat_add(chat, "user", "more", 4, NULL));
    assert_in_range(recalled_for(*state, &request), 1024, 1030);
    request.recompute = true;
    assert_int_equal(recalled_for(*state, &request), 0);
    brisk_chat_free(chat);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_memo_drops_what_was_used_least_lately),
        cmocka_unit_test(threads_share_a_memo),
        cmocka_unit_test_setup_teardown(a_growing_chat_or_text_is_not_merged_again,
                                        open_fake_engine, close_engine),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
