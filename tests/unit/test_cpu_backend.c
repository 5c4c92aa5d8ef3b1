// The CPU backend gives the same bits whatever the batch, chunking, threads, pages, kernel set or
// packing, and agrees with the reference backend, on a sequence that has been cut too.
#include <math.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "backend/cpu/kernels.h"
#include "base/cpu_features.h"
#include "plan/builder.h"
#include "support/check.h"
#include "support/toy_model.h"

static const toy_shape QUANTISED = {true, .heads = 6, .kv_heads = 2, .head_size = 40};

static toy_logits wanted, got;

static void assert_same_bits(const toy_model *toy, toy_setting how) {
    memcpy(got, wanted, sizeof got);
    toy_run(toy, how, got);
    assert_memory_equal(got, wanted, sizeof got);
}

typedef void toy_builder(toy_model *toy, toy_shape shape);

static void assert_only_the_sequence_counts(toy_builder *build) {
    static const struct {
        int chunk, threads;
    } mixes[] = {{1, 2}, {3, 1}, {7, 3}, {37, 8}, {299, 2}};
    toy_model toy;
    build(&toy, QUANTISED);
    for (int variant = 0; variant < 2; variant++) {
        toy_setting how = toy_plain_setting(&cpu_backend, variant ? QUANT_Q8_0 : QUANT_F16);
        how.cut = variant;
        toy_run(&toy, how, wanted);
        for (size_t i = 0; i < COUNT_OF(mixes); i++) {
            how.chunk = mixes[i].chunk;
            how.config.threads = mixes[i].threads;
            how.config.compact = i == 3;
            how.crowded = i != 1;
            how.last_only = i == 2;
            how.window_pages = i != 4;
            assert_same_bits(&toy, how);
        }
    }
    toy_free(&toy);
}

static void logits_depend_on_nothing_but_the_sequence(void **state) {
    (void)state;
    assert_only_the_sequence_counts(toy_build);
    assert_only_the_sequence_counts(toy_build_hybrid);
}

static void kernel_sets_agree(void **state) {
    (void)state;
    for (int hybrid = 0; hybrid < 2; hybrid++) {
        toy_model toy;
        (hybrid ? toy_build_hybrid : toy_build)(&toy, QUANTISED);
        toy_setting how = toy_plain_setting(&cpu_backend, QUANT_F16);
        toy_run(&toy, how, wanted);
        // The scalar set's multiply-add rounds twice, so only the kernel checker holds it to the
        // bit.
        for (const kernel_set *set = kernel_sets; set->needs; set++) {
            how.config.kernels = set->name;
            if (kernel_set_choose(set->name, cpu_features(), NULL))
                assert_same_bits(&toy, how);
        }
        toy_free(&toy);
    }
}

static void agrees_with_the_reference(void **state) {
    (void)state;
    // Float weights leave only rare differences in rounding keys and values. The other two cases
    // round to about 1% in each of a dozen places; a wrong page or turn gives errors near 1.
    static const struct {
        toy_builder *build;
        toy_shape shape;
        quant_type kv_type;
        double tolerance;
    } cases[] = {{toy_build, {false, 6, 2, 40}, QUANT_F16, 5e-4},
                 {toy_build, {false, 6, 2, 64}, QUANT_Q8_0, 0.02},
                 {toy_build, {true, 6, 2, 40}, QUANT_F16, 0.06},
                 {toy_build_hybrid, {false, 2, 1, MAX_HEAD_SIZE}, QUANT_F16, 5e-4},
                 {toy_build_hybrid, {true, 6, 2, 40}, QUANT_F16, 0.06}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy_model toy;
        cases[i].build(&toy, cases[i].shape);
        toy_setting how = toy_plain_setting(&cpu_backend, cases[i].kv_type);
        how.cut = how.window_pages = true;
        toy_run(&toy, how, got);
        how.class = &ref_backend;
        toy_run(&toy, how, wanted);
        double error = relative_error(*got, *wanted, sizeof got / sizeof **got);
        if (!(error < cases[i].tolerance))
            fail_msg("case %zu is off by %g", i, error);
        toy_free(&toy);
    }
}

// Takes tokens from `position` on, in page `page` of every pool, and gives the last one's logits.
static const float *extend(backend *cpu, int32_t page, int32_t position, int32_t count) {
    static const int32_t tokens[] = {5, 9, 2, 40, 17, 3, 28, 11};
    kv_run run = {.page = page, .length = KV_PAGE_TOKENS, .window_page = page};
    batch_span span = {0, count, position, &run, 1, page};
    batch work = {tokens + position, count, &span, 1, &(int32_t){count - 1}, 1};
    assert_true(cpu_backend.submit(cpu, &work, NULL));
    return cpu_backend.wait(cpu, NULL);
}

static void pages_of_each_kind_carry_a_sequence_to_another_backend(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, QUANTISED);
    backend_config config = toy_plain_setting(&cpu_backend, QUANT_F16).config;
    config.window_pages = 2;
    backend_memory memory;
    assert_true(cpu_backend.estimate(&toy.forward, &config, &memory, NULL));
    backend *from = cpu_backend.open(&toy.forward, &config, NULL);
    backend *to = cpu_backend.open(&toy.forward, &config, NULL);
    extend(from, 0, 0, 6);
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++) {
        void *bytes = malloc(memory.page[kind]);
        assert_true(cpu_backend.read_page(from, kind, 0, 6, bytes, NULL));
        assert_true(cpu_backend.write_page(to, kind, 1, bytes, NULL));
        free(bytes);
    }
    assert_memory_equal(extend(to, 1, 6, 2), extend(from, 0, 6, 2), sizeof *got);
    cpu_backend.close(from);
    cpu_backend.close(to);
    toy_free(&toy);
}

enum { MIXED_ROWS = 20, MIXED_WIDTH = 256, MIXED_SCORES = 32 };

// As the GPU backend asks for it: one op of a plan of experts, on rows with no sequence.
static void run_second_op(const backend_class *class, const plan *experts,
                          const float *const *inputs, float *out) {
    backend_config config = toy_plain_setting(class, QUANT_F16).config;
    config.threads = 3;
    backend *device = class->open(experts, &config, NULL);
    batch work = {.row_count = MIXED_ROWS, .inputs = inputs, .first_op = 1, .end_op = 2};
    assert_true(class->submit(device, &work, NULL));
    memcpy(out, class->wait(device, NULL), sizeof(float) * MIXED_ROWS * MIXED_WIDTH);
    class->close(device);
}

static void experts_run_by_themselves_on_any_scores(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, (toy_shape){false, 2, 1, 32});
    plan_builder builder = {0};
    plan_buffer rows = plan_add_buffer(&builder, MIXED_WIDTH);
    builder.built.more_inputs = plan_add_buffer(&builder, MIXED_SCORES);
    for (op *step = toy.forward.ops; step < toy.forward.ops + toy.forward.op_count; step++) {
        if (step->kind != OP_EXPERTS)
            continue;
        step->experts.scores = builder.built.more_inputs;
        plan_add_experts(&builder, step->experts);
    }
    plan experts;
    assert_true(plan_builder_finish(&builder, rows, &experts, NULL));

    static float values[MIXED_ROWS][MIXED_WIDTH + MIXED_SCORES];
    const float *inputs[MIXED_ROWS];
    uint64_t seed = 3;
    for (int row = 0; row < MIXED_ROWS; row++) {
        for (int i = 0; i < MIXED_WIDTH + MIXED_SCORES; i++) {
            float value = test_random_float(&seed);
            values[row][i] = i < MIXED_WIDTH ? value : roundf(value); // scores that tie
        }
        inputs[row] = values[row];
    }
    run_second_op(&ref_backend, &experts, inputs, (float *)wanted);
    values[0][MIXED_WIDTH + 1] = NAN; // spoils only its own row
    run_second_op(&cpu_backend, &experts, inputs, (float *)got);
    assert_true(relative_error((float *)got + MIXED_WIDTH, (float *)wanted + MIXED_WIDTH,
                               (MIXED_ROWS - 1) * MIXED_WIDTH) < 1e-5);
    plan_free(&experts);
    toy_free(&toy);
}

static void compact_saves_what_widening_costs(void **state) {
    (void)state;
    toy_model toy;
    toy_build(&toy, QUANTISED);
    backend_config config = toy_plain_setting(&cpu_backend, QUANT_F16).config;
    backend_memory wide, compact;
    assert_true(cpu_backend.estimate(&toy.forward, &config, &wide, NULL));
    config.compact = true;
    assert_true(cpu_backend.estimate(&toy.forward, &config, &compact, NULL));
    assert_true(wide.widening > 0);
    assert_int_equal(wide.weights - wide.widening, compact.weights);
    toy_free(&toy);
}

static void unusable_kernels_are_refused_by_name(void **state) {
    (void)state;
    brisk_error error;
    assert_null(kernel_set_choose("mmx", 0, &error));
    assert_contains(error.message, "no kernels named \"mmx\"; this CPU can run scalar");
    if (kernel_sets[0].needs) {
        assert_null(kernel_set_choose(kernel_sets[0].name, 0, &error));
        assert_contains(error.message, "lacks the instructions");
    }
    assert_string_equal(kernel_set_choose(NULL, 0, NULL)->name, "scalar");
    assert_ptr_equal(kernel_set_choose(NULL, ~0U, NULL), &kernel_sets[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logits_depend_on_nothing_but_the_sequence),
        cmocka_unit_test(kernel_sets_agree),
        cmocka_unit_test(agrees_with_the_reference),
        cmocka_unit_test(pages_of_each_kind_carry_a_sequence_to_another_backend),
        cmocka_unit_test(experts_run_by_themselves_on_any_scores),
        cmocka_unit_test(compact_saves_what_widening_costs),
        cmocka_unit_test(unusable_kernels_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
