// A draft model with recurrent layers, on the reference backend, as its guesses are kept or
// dropped.
#include "backend/backends.h"
#include "engine/draft_model.h"
#include "support/check.h"
#include "support/toy_model.h"

enum { PAGES = 8, LINES = 2, PROMPT = 5, LONGEST = 48 };

static const backend_config config = {.threads = 1,
                                      .max_rows = 128,
                                      .max_outputs = LINES,
                                      .context_tokens = LONGEST,
                                      .kv_pages = PAGES,
                                      .key_type = QUANT_F16,
                                      .value_type = QUANT_F16};
static model small;

static void extend(cache *pool, sequence *line, int32_t token) {
    line->tokens[line->table.length] = token;
    cache_append(pool, &line->table, line->tokens, line->table.length + 1, &(copy_list){0});
}

static void assert_as_if_afresh(const cache *pool, sequence *line, const float *logits) {
    draft_model *fresh = draft_model_open(&ref_backend, &small, config, pool, NULL);
    float *wanted;
    assert_true(draft_model_run(fresh, &line, 1, &wanted, NULL));
    assert_memory_equal(logits, wanted, TOY_VOCABULARY * sizeof *wanted);
    draft_model_close(fresh);
}

static void it_goes_on_from_its_last_right_guess(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, (toy_shape){false, 2, 1, 32});
    small.forward = toy.forward;
    cache *pool = cache_new(PAGES, KV_PAGE_TOKENS);
    draft_model *guesser = draft_model_open(&ref_backend, &small, config, pool, NULL);
    uint64_t seed = 1;
    sequence both[LINES], *lines[LINES] = {&both[0], &both[1]};
    for (int i = 0; i < LINES; i++) {
        assert_true(sequence_init(lines[i], &i, 0, LONGEST, KV_PAGE_TOKENS));
        for (; lines[i]->length < PROMPT; lines[i]->length++)
            extend(pool, lines[i], 7); // the same, so that they compete for states
    }
    for (int step = 0; step < 8; step++) {
        int32_t drafts = test_pick(&seed, 1, 3);
        for (int32_t pass = 0; pass < drafts; pass++) {
            float *logits[LINES];
            assert_true(draft_model_run(guesser, lines, LINES, logits, NULL));
            for (int i = 0; i < LINES; i++) {
                assert_as_if_afresh(pool, lines[i], logits[i]);
                extend(pool, lines[i], test_pick(&seed, 0, 9));
            }
        }
        for (int i = 0; i < LINES; i++) {
            int32_t accepted = test_pick(&seed, 0, drafts);
            cache_take_back(pool, &lines[i]->table, lines[i]->length + accepted);
            extend(pool, lines[i], 10 + i);
            lines[i]->length += accepted + 1;
            assert_in_range(draft_model_lag(guesser, lines[i]), 1, accepted + 1);
        }
    }
    for (int i = 0; i < LINES; i++)
        sequence_free(lines[i]);
    draft_model_close(guesser);
    cache_free(pool);
    toy_free(&toy);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_goes_on_from_its_last_right_guess)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
