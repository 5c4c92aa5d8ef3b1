// The sampler against the textbook calculation: sort everything, cut, and normalise in doubles.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/cpu_features.h"
#include "sample/sampler.h"
#include "support/check.h"

enum { SIZE = 1500, DRAWS = 8000 }; // not a whole number of blocks

static const sampler_settings plain = {.repeat_penalty = 1, .top_p = 1, .temperature = 1};
static float logits[SIZE];
static int32_t order[SIZE];

static int by_logit(const void *left, const void *right) {
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return logits[a] == logits[b] ? a - b : logits[a] > logits[b] ? -1 : 1;
}

static void rank_logits(void) {
    for (int32_t i = 0; i < SIZE; i++)
        order[i] = i;
    qsort(order, SIZE, sizeof *order, by_logit);
}

// A few dozen likely tokens over a long tail, with ties and a banned token.
static void make_logits(uint64_t seed) {
    for (int32_t i = 0; i < SIZE; i++) {
        float lift = test_random(&seed) % 40 == 0 || i == SIZE - 1 ? 6 : 0;
        logits[i] = roundf(test_random_float(&seed) * 16) / 8 + lift;
    }
    logits[seed % SIZE] = -INFINITY;
    rank_logits();
}

static double mass_of_best(int32_t count, double temperature) {
    double total = 0;
    for (int32_t i = 0; i < count; i++)
        total += exp(logits[order[i]] / temperature);
    return total;
}

static void expected_distribution(const sampler_settings *settings, double *out) {
    int32_t count = settings->top_k > 0 ? MIN(settings->top_k, SIZE) : SIZE;
    double goal = settings->top_p * mass_of_best(count, 1);
    while (settings->top_p < 1 && count > 1 && mass_of_best(count - 1, 1) >= goal)
        count--;
    while (exp((double)logits[order[count - 1]] - logits[order[0]]) < settings->min_p)
        count--;
    double total = mass_of_best(count, settings->temperature);
    for (int32_t i = 0; i < SIZE; i++)
        out[order[i]] =
            i < count ? exp((double)logits[order[i]] / settings->temperature) / total : 0;
}

static int32_t pick(sampler *picker, const sampler_settings *settings, sampler_history history) {
    int32_t token = -1;
    assert_true(sampler_pick(picker, settings, &history, logits, &token, NULL));
    return token;
}

// Pearson's test, with the rare tokens pooled, at five standard deviations.
static void assert_follows(const int *seen, const double *expected) {
    double statistic = 0, rare_seen = 0, rare_expected = 0;
    int classes = 1;
    for (int32_t i = 0; i < SIZE; i++) {
        double mean = expected[i] * DRAWS;
        assert_true(mean > 0 || seen[i] == 0);
        if (mean >= 10) {
            assert_true(seen[i] > 0);
            statistic += (seen[i] - mean) * (seen[i] - mean) / mean;
            classes++;
        } else {
            rare_seen += seen[i];
            rare_expected += mean;
        }
    }
    statistic += pow(rare_seen - rare_expected, 2) / MAX(rare_expected, 1);
    assert_true(statistic < classes + 5 * sqrt(2.0 * classes));
}

static void assert_draws_follow(sampler *picker, sampler_settings settings) {
    double expected[SIZE];
    expected_distribution(&settings, expected);
    int seen[SIZE] = {0};
    // Small neighbouring seeds, choices and positions must all give independent draws.
    for (int32_t draw = 0; draw < DRAWS; draw++) {
        settings.seed = (uint64_t)(draw / 1000);
        sampler_history history = {.choice = draw / 100 % 10, .length = draw % 100};
        seen[pick(picker, &settings, history)]++;
    }
    assert_follows(seen, expected);
}

static void draws_follow_the_distribution(void **state) {
    const struct {
        int32_t top_k;
        float top_p, min_p, temperature;
    } cases[] = {
        {0, 1, 0, 1},       {0, 1, 0, 0.5F}, {5, 1, 0, 2},           {40, 0.95F, 0.05F, 0.8F},
        {100, 0.6F, 0, 3},  {0, 0.7F, 0, 1}, {0, 0.97F, 0, 5},       {0, 1, 0.2F, 1.5F},
        {0, 0.9F, 0.3F, 1}, {0, 0, 0, 1},    {SIZE + 1, 1, 1, 0.7F}, {10, 0, 0, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        make_logits(i + 1);
        sampler_settings settings = plain;
        settings.top_k = cases[i].top_k;
        settings.top_p = cases[i].top_p;
        settings.min_p = cases[i].min_p;
        settings.temperature = cases[i].temperature;
        assert_draws_follow(*state, settings);
    }
}

// The tail's blocks are just light enough to go unweighed, and together hold a sixth of the mass.
static void a_light_tail_gets_its_exact_share(void **state) {
    uint64_t seed = 1;
    for (int32_t i = 0; i < SIZE; i++)
        logits[i] = i == 700 ? 0 : -9.1F + test_random_float(&seed);
    rank_logits();
    sampler_settings settings = plain;
    assert_draws_follow(*state, settings);
    settings.top_p = 0.9F;
    assert_draws_follow(*state, settings);
}

static void cuts_through_equal_logits_keep_the_lowest_tokens(void **state) {
    memset(logits, 0, sizeof logits);
    rank_logits();
    sampler_settings settings = plain;
    settings.top_p = 0.1003F; // ends within the second block
    assert_draws_follow(*state, settings);
    settings.top_p = 1;
    settings.top_k = 7;
    assert_draws_follow(*state, settings);
}

// Logprobs show the last bit of a sum, which a token seldom would.
static void assert_same_choice(sampler *a, sampler *b, const sampler_settings *settings,
                               float *row) {
    sampler *pickers[] = {a, b};
    int32_t tokens[2];
    token_logprobs odds[2];
    for (int i = 0; i < 2; i++) {
        assert_true(
            sampler_pick(pickers[i], settings, &(sampler_history){0}, row, &tokens[i], NULL));
        sampler_logprobs(pickers[i], row, tokens[i], 1, &odds[i]);
    }
    assert_int_equal(tokens[0], tokens[1]);
    assert_true(odds[0].top_logprobs[0] == odds[1].top_logprobs[0]);
}

static void every_width_of_vector_gives_the_same_choice(void **state) {
    (void)state;
    enum { WIDE = 20011 }; // more than one block of blocks
    static float row[WIDE];
    sampler *portable = sampler_new_for(WIDE, 0);
    sampler *wider[] = {sampler_new_for(WIDE, cpu_features() & CPU_AVX2), sampler_new(WIDE)};
    sampler_settings settings = plain;
    for (uint64_t seed = 1, noise = 1; seed <= 120; seed++) {
        for (int32_t i = 0; i < WIDE; i++)
            row[i] = test_random_float(&noise) * (float)(seed % 5);
        row[test_random(&noise) % WIDE] += (float)(seed % 23);
        settings.seed = seed;
        settings.top_k = seed % 7 ? 0 : 40;
        settings.top_p = seed % 3 ? 0.95F : 0.3F;
        settings.temperature = seed % 2 ? 0.8F : 1.5F;
        for (size_t i = 0; i < COUNT_OF(wider); i++)
            assert_same_choice(portable, wider[i], &settings, row);
    }
    sampler_free(portable);
    for (size_t i = 0; i < COUNT_OF(wider); i++)
        sampler_free(wider[i]);
}

static void a_draw_depends_on_the_output_position_and_not_on_the_prompt(void **state) {
    make_logits(1);
    for (int32_t i = 0; i < 50; i++)
        assert_int_equal(
            pick(*state, &plain, (sampler_history){.length = i}),
            pick(*state, &plain, (sampler_history){.length = i + 9, .prompt_length = 9}));
}

static void greedy_takes_the_lowest_of_the_best(void **state) {
    sampler_settings settings = plain;
    for (uint64_t seed = 0; seed < 20; seed++) {
        make_logits(seed);
        settings.temperature = seed % 2 ? 0 : FLT_TRUE_MIN;
        assert_int_equal(pick(*state, &settings, (sampler_history){0}), order[0]);
    }
}

// Finds token 1's logit after editing, by raising token 0 until it wins.
static float edited_logit(sampler *picker, sampler_settings settings, float logit) {
    static const int32_t tokens[] = {1, 1, 2, 1, 1, 1, 2, 2};
    sampler_history history = {.tokens = tokens, .length = 8, .prompt_length = 3};
    settings.temperature = 0;
    for (int32_t i = 0; i < SIZE; i++)
        logits[i] = -100;
    logits[0] = -20;
    logits[1] = logit;
    while (logits[0] < 20 && pick(picker, &settings, history) != 0)
        logits[0] += 0.25F;
    assert_true(logits[1] == logit);
    return logits[0];
}

static void biases_and_penalties_apply_in_order(void **state) {
    sampler_settings settings = plain;
    settings.repeat_penalty = 2;
    settings.repeat_last_n = 2;
    assert_true(edited_logit(*state, settings, 8) == 8);
    settings.repeat_last_n = 3;
    assert_true(edited_logit(*state, settings, 8) == 4);
    settings.repeat_last_n = -1;
    assert_true(edited_logit(*state, settings, -3) == -6);
    settings.presence_penalty = 0.25F;
    settings.frequency_penalty = 0.5F;
    assert_true(edited_logit(*state, settings, 8) == 4 - 0.25F - 3 * 0.5F);
    settings.biases = (token_bias[]){{1, 3}, {1, 1}};
    settings.bias_count = 2;
    assert_true(edited_logit(*state, settings, 8) == 6 - 0.25F - 3 * 0.5F);
}

static void logprobs_match_a_softmax_in_doubles(void **state) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        make_logits(seed);
        double log_mass = log(mass_of_best(SIZE, 1));
        token_logprobs got;
        sampler_logprobs(*state, logits, order[700], (int32_t)seed + 1, &got);
        assert_true(fabs(got.chosen - (logits[order[700]] - log_mass)) < 1e-5);
        assert_int_equal(got.top_count, seed + 1);
        for (int32_t i = 0; i < got.top_count; i++) {
            assert_int_equal(got.top_tokens[i], order[i]);
            assert_true(fabs(got.top_logprobs[i] - (logits[order[i]] - log_mass)) < 1e-5);
        }
    }
}

static void broken_logits_are_an_error(void **state) {
    brisk_error error;
    int32_t token;
    for (int32_t place = 0; place < SIZE; place++) {
        memset(logits, 0, sizeof logits);
        logits[place] = place % 3 ? NAN : INFINITY;
        assert_false(sampler_pick(*state, &plain, &(sampler_history){0}, logits, &token, &error));
        assert_int_equal(error.status, BRISK_BAD_MODEL);
    }
}

static void extreme_biases_force_or_ban(void **state) {
    sampler_settings settings = plain;
    make_logits(3);
    settings.biases = (token_bias[]){{7, FLT_MAX}, {7, FLT_MAX}};
    settings.bias_count = 2;
    assert_int_equal(pick(*state, &settings, (sampler_history){0}), 7);

    token_bias bans[SIZE];
    for (int32_t i = 0; i < SIZE; i++)
        bans[i] = (token_bias){i, -INFINITY};
    settings.biases = bans;
    settings.bias_count = SIZE - 1;
    settings.top_k = 5;
    assert_int_equal(pick(*state, &settings, (sampler_history){0}), SIZE - 1);
    settings.bias_count = SIZE;
    brisk_error error;
    int32_t token;
    assert_false(sampler_pick(*state, &settings, &(sampler_history){0}, logits, &token, &error));
    assert_string_equal(error.field, "logit_bias");
}

static int set_up(void **state) {
    *state = sampler_new(SIZE);
    return *state == NULL;
}

static int tear_down(void **state) {
    sampler_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_distribution),
        cmocka_unit_test(a_light_tail_gets_its_exact_share),
        cmocka_unit_test(cuts_through_equal_logits_keep_the_lowest_tokens),
        cmocka_unit_test(every_width_of_vector_gives_the_same_choice),
        cmocka_unit_test(a_draw_depends_on_the_output_position_and_not_on_the_prompt),
        cmocka_unit_test(greedy_takes_the_lowest_of_the_best),
        cmocka_unit_test(biases_and_penalties_apply_in_order),
        cmocka_unit_test(logprobs_match_a_softmax_in_doubles),
        cmocka_unit_test(broken_logits_are_an_error),
        cmocka_unit_test(extreme_biases_force_or_ban),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
