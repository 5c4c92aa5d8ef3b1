// The reference backend's reading of batches and page tables. test_logits.py checks its arithmetic.
//
// The plan has one attention layer, so a key depends only on its token and position, and cutting
// tokens out of a page table must equal never having had them.
#include <math.h>

#include "backend/backends.h"
#include "plan/builder.h"
#include "support/check.h"
#include "support/toy_model.h"

enum { HEAD = 32, WIDTH = 3 * HEAD, VOCABULARY = 50, TOKENS = 100, PAGE = KV_PAGE_TOKENS };

static float table_values[VOCABULARY * WIDTH];
static float output_values[VOCABULARY * HEAD];
static tensor table = {.dims = {WIDTH, VOCABULARY, 1, 1}, .data = (uint8_t *)table_values};
static tensor output = {.dims = {HEAD, VOCABULARY, 1, 1}, .data = (uint8_t *)output_values};
static int32_t tokens[TOKENS];
static plan model;
static backend *device;

typedef struct logit_row {
    float values[VOCABULARY];
} logit_row;

static int set_up(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(table_values); i++)
        table_values[i] = test_random_float(&seed);
    for (size_t i = 0; i < COUNT_OF(output_values); i++)
        output_values[i] = test_random_float(&seed);
    for (int i = 0; i < TOKENS; i++)
        tokens[i] = (int32_t)(test_random(&seed) % VOCABULARY);
    double frequencies[HEAD / 2];
    for (int pair = 0; pair < HEAD / 2; pair++)
        frequencies[pair] = pow(0.7, pair);

    plan_builder builder = {0};
    plan_buffer qkv = plan_add_buffer(&builder, WIDTH);
    plan_buffer attended = plan_add_buffer(&builder, HEAD);
    plan_buffer logits = plan_add_buffer(&builder, VOCABULARY);
    rope rotation = plan_add_rotation(&builder, (rope){ROPE_HALVES, HEAD, frequencies, 1});
    plan_add_embed(&builder, (embed_op){&table, qkv});
    plan_add_attend(&builder, (attend_op){qkv, attended, .heads = 1, .kv_heads = 1,
                                          .head_size = HEAD, .rotation = rotation, .scale = 1});
    plan_add_keep_outputs(&builder, (keep_outputs_op){2, {qkv, attended}});
    plan_add_project(&builder, (project_op){attended, logits, .matrices = {&output}});
    backend_config config = {.max_rows = 2 * TOKENS,
                             .max_outputs = 2,
                             .context_tokens = TOKENS,
                             .kv_pages = 6,
                             .key_type = QUANT_F32,
                             .value_type = QUANT_F32};
    if (plan_builder_finish(&builder, logits, &model, NULL))
        device = ref_backend.open(&model, &config, NULL);
    return !device;
}

static int tear_down(void **state) {
    (void)state;
    ref_backend.close(device);
    plan_free(&model);
    return 0;
}

static const logit_row *run(const batch *work) {
    assert_true(ref_backend.submit(device, work, NULL));
    return (const logit_row *)ref_backend.wait(device, NULL);
}

// Runs sequence[start] up to sequence[end], and returns the last row's logits.
static logit_row extend(const int32_t *sequence, int32_t start, int32_t end, const kv_run runs[2],
                        const page_copy *copy) {
    batch_span span = {0, end - start, start, runs, 2};
    int32_t last = end - start - 1;
    return *run(&(batch){sequence + start, end - start, &span, 1, &last, 1, copy, copy != NULL});
}

static logit_row run_alone(const int32_t *sequence, int32_t count) {
    return extend(sequence, 0, count, (kv_run[]){{4, 0, PAGE, 0}, {5, 0, PAGE, 0}}, NULL);
}

static float distance(logit_row left, logit_row right) {
    float most = 0;
    for (int i = 0; i < VOCABULARY; i++)
        most = fmaxf(most, fabsf(left.values[i] - right.values[i]));
    return most;
}

static void spans_share_a_step_without_meeting(void **state) {
    (void)state;
    logit_row first = run_alone(tokens, 20);
    logit_row second = run_alone(tokens + 30, 70);
    const kv_run first_runs[] = {{2, 7, 30, 0}};
    const kv_run second_runs[] = {{3, 0, PAGE, 0}, {0, 0, PAGE, 0}};
    const batch_span spans[] = {{0, 30, 0, first_runs, 1}, {30, 70, 0, second_runs, 2}};
    const logit_row *both =
        run(&(batch){tokens, TOKENS, spans, 2, (int32_t[]){19, 99}, 2, NULL, 0});
    assert_memory_equal(&both[0], &first, sizeof first);
    assert_memory_equal(&both[1], &second, sizeof second);
    assert_true(distance(first, second) > 0.1F);
}

static void a_copied_page_continues_the_sequence(void **state) {
    (void)state;
    logit_row expected = run_alone(tokens, TOKENS);
    extend(tokens, 0, 80, (kv_run[]){{0, 0, PAGE, 0}, {1, 0, PAGE, 0}}, NULL);
    logit_row copied = extend(tokens, 80, TOKENS, (kv_run[]){{0, 0, PAGE, 0}, {2, 0, PAGE, 0}},
                              &(page_copy){.from = 1, .to = 2});
    assert_memory_equal(&copied, &expected, sizeof expected);
}

static void an_offset_closes_the_gap_of_a_cut(void **state) {
    (void)state;
    enum { KEPT = 10, CUT = 60, LEFT = TOKENS - CUT, SLOT = KEPT + CUT - PAGE };
    int32_t shortened[LEFT];
    for (int i = 0; i < LEFT; i++)
        shortened[i] = tokens[i < KEPT ? i : i + CUT];
    logit_row expected = run_alone(shortened, LEFT);

    extend(tokens, 0, TOKENS - 5, (kv_run[]){{0, 0, PAGE, 0}, {1, 0, PAGE, 0}}, NULL);
    kv_run cut[] = {{0, 0, KEPT, 0}, {1, SLOT, PAGE - SLOT, CUT}};
    assert_true(distance(extend(shortened, LEFT - 5, LEFT, cut, NULL), expected) < 1e-4F);
    cut[1].offset = 0;
    assert_true(distance(extend(shortened, LEFT - 5, LEFT, cut, NULL), expected) > 0.01F);
}

static void refuses_a_span_past_the_context(void **state) {
    (void)state;
    batch_span span = {0, 1, TOKENS, (kv_run[]){{0, 0, PAGE, 0}, {1, 0, PAGE, 0}}, 2};
    brisk_error error;
    assert_false(ref_backend.submit(device, &(batch){tokens, 1, &span, .span_count = 1}, &error));
    assert_contains(error.message, "limits");
}

static void hybrid_logits_depend_only_on_the_sequence(void **state) {
    (void)state;
    static toy_logits wanted, got;
    toy_model toy;
    toy_build_hybrid(&toy, (toy_shape){.heads = 4, .kv_heads = 2, .head_size = 64});
    toy_setting how = toy_plain_setting(&ref_backend, QUANT_F16);
    toy_run(&toy, how, wanted);
    how.chunk = 23;
    how.crowded = how.last_only = how.window_pages = true;
    memcpy(got, wanted, sizeof got);
    toy_run(&toy, how, got);
    assert_memory_equal(got, wanted, sizeof got);
    how.adapter = how.last_only = false;
    toy_run(&toy, how, got);
    assert_true(relative_error(*got, *wanted, (size_t)TOY_TOKENS * TOY_VOCABULARY) > 0.1);
    toy_free(&toy);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_share_a_step_without_meeting),
        cmocka_unit_test(a_copied_page_continues_the_sequence),
        cmocka_unit_test(an_offset_closes_the_gap_of_a_cut),
        cmocka_unit_test(refuses_a_span_past_the_context),
        cmocka_unit_test(hybrid_logits_depend_only_on_the_sequence),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
