// Finding drafts, pricing them, pacing prompts, and what the engine makes of a scripted reply.
#include "engine/engine.h"
#include "support/byte_model.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

#define ENGINE_TEST(name) cmocka_unit_test_setup_teardown(name, open_fake_engine, close_engine)

static void a_corpus_finds_the_latest_copy_of_the_longer_run(void **state) {
    (void)state;
    const int32_t text[] = {1, 2, 3, 4, 50, 51, 9, 3, 4, 60, CORPUS_BREAK, 70};
    corpus known;
    assert_true(corpus_init(&known, 100));
    for (size_t i = 0; i < COUNT_OF(text); i++)
        corpus_add(&known, 7, text[i]);
    corpus_match long_run = corpus_find(&known, 7, (int32_t[]){8, 1, 2, 3, 4}, 5);
    assert_int_equal(long_run.length, 4);
    assert_int_equal(corpus_token(long_run, 1), 51);
    corpus_match short_run = corpus_find(&known, 7, (int32_t[]){8, 8, 3, 4}, 4);
    assert_int_equal(corpus_token(short_run, 0), 60);
    assert_true(corpus_token(short_run, 1) < 0);
    assert_true(corpus_token(short_run, 3) < 0);
    assert_null(corpus_find(&known, 8, text, 4).source);

    for (int32_t token = 100; token < 300; token++)
        corpus_add(&known, 8, token);
    assert_null(corpus_find(&known, 7, text, 4).source);
    assert_true(corpus_token(long_run, 0) < 0); // its place has another key's text now
    corpus_free(&known);
}

// Steps alternate between no drafts and two, on a machine that slows down by half meanwhile.
static float learned_price(int32_t sequences, double fixed_seconds, double row_seconds) {
    draft_price price = {0};
    for (int step = 0; step < 400; step++) {
        int32_t drafts = step % 2 * 2;
        double seconds = (fixed_seconds + row_seconds * (sequences + drafts)) * (1 + step / 800.0);
        draft_price_note(&price, (priced_step){sequences, drafts, sequences, seconds, 0});
    }
    return draft_price_of_row(&price, sequences);
}

static void a_row_is_priced_by_what_it_has_cost(void **state) {
    (void)state;
    assert_float_equal(learned_price(1, 4, 1), 0.2, 0.02);
    assert_float_equal(learned_price(16, 8, 1), 0.8, 0.05);
    assert_true(learned_price(16, 8, 0.01) < 0.2); // as on a GPU
    assert_true(learned_price(1, 0, 1) > 0.5);
}

static void prompts_get_the_rows_that_fit_the_budget(void **state) {
    (void)state;
    const double fixed_seconds = 0.01, row_seconds = 0.0004;
    pacer pace = {.budget_seconds = 0.05, .doubling_position = 1000};
    double seconds = 0;
    for (int step = 0; step < 20; step++) {
        batch_span span = {.row_count = pacer_pace(&pace).busy.at_start / 2, .position = 1000};
        seconds = fixed_seconds + row_seconds * span.row_count * 2;
        pacer_note(&pace,
                   &(scheduler_step){.prompt_rows = span.row_count,
                                     .work = {.spans = &span, .span_count = 1}},
                   seconds);
    }
    assert_float_equal(seconds, pace.budget_seconds, 0.003);
}

// ---- The engine ----

static const char QUOTE[] =
    "The-quick,brown.fox;jumps:over/the_lazy+dog=while?Five*Boxing%Wizards#Watch";
enum { QUOTE_TOKENS = sizeof QUOTE - 1 };

static transcript got;

// Returns the steps that it took to reply with the quote.
static int recite(brisk_engine *engine, brisk_request request) {
    static int32_t script[QUOTE_TOKENS];
    for (int i = 0; i < QUOTE_TOKENS; i++)
        script[i] = BYTE_MODEL_FIRST_BYTE + QUOTE[i];
    fake.script = script;
    fake.script_start = (int32_t)request.text_length + 2;
    fake.script_length = request.max_tokens = QUOTE_TOKENS;
    int steps_before = fake.steps_begun;
    transcript_run(&got, engine, &request);
    assert_string_equal(got.error.message, "");
    return fake.steps_begun - steps_before;
}

static void a_quote_from_the_prompt_takes_few_steps(void **state) {
    brisk_request request = text_request(*state, QUOTE, 0);
    int steps = recite(*state, request);
    assert_string_equal(got.choices[0].text, QUOTE);
    assert_true(got.usage.accepted_tokens > QUOTE_TOKENS / 3);
    assert_true(got.usage.drafted_tokens >= got.usage.accepted_tokens);
    assert_int_equal(steps + got.usage.accepted_tokens, QUOTE_TOKENS);

    request.max_draft_tokens = 0;
    assert_int_equal(recite(*state, request), QUOTE_TOKENS);
    assert_int_equal(got.usage.drafted_tokens, 0);
}

static void a_stop_string_ends_a_reply_amid_its_drafts(void **state) {
    brisk_request request = text_request(*state, QUOTE, 0);
    for (int i = 40; i < QUOTE_TOKENS - 3; i++) {
        char stop[] = {QUOTE[i], QUOTE[i + 1], QUOTE[i + 2], 0};
        request.stop = (const char *[]){stop};
        request.stop_count = 1;
        recite(*state, request);
        assert_int_equal(got.choices[0].text_length, i);
        assert_int_equal(got.usage.generated_tokens, i + 3);
    }
    brisk_stats stats;
    brisk_engine_stats(*state, &stats, sizeof stats);
    assert_true(stats.accepted_tokens > 0);
}

static void earlier_replies_are_drafted_only_within_a_salt(void **state) {
    brisk_request request = text_request(*state, "?", 0);
    request.cache_salt = "one";
    recite(*state, request);
    assert_int_equal(got.usage.accepted_tokens, 0);
    recite(*state, request);
    assert_true(got.usage.accepted_tokens > QUOTE_TOKENS / 3);
    request.cache_salt = "another";
    recite(*state, request);
    assert_int_equal(got.usage.accepted_tokens, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_corpus_finds_the_latest_copy_of_the_longer_run),
        cmocka_unit_test(a_row_is_priced_by_what_it_has_cost),
        cmocka_unit_test(prompts_get_the_rows_that_fit_the_budget),
        ENGINE_TEST(a_quote_from_the_prompt_takes_few_steps),
        ENGINE_TEST(a_stop_string_ends_a_reply_amid_its_drafts),
        ENGINE_TEST(earlier_replies_are_drafted_only_within_a_salt),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
