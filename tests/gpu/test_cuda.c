// The CUDA backend agrees with the reference backend and the host's sampler, on whichever card the
// driver offers: a real one, or the emulated one.
#include <math.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "engine/device.h"
#include "eval/runner.h"
#include "gpu/test_cuda.h"
#include "plan/builder.h"
#include "sample/sampler.h"
#include "support/check.h"
#include "support/toy_model.h"
#include "support/transcript.h"

cuda_device card;

// ---- Weights ----

static void open_runner(runner *run, const backend_class *class, const plan *model, int rows,
                        cuda_device gpu) {
    backend_config config = {.threads = 1, .max_rows = rows, .context_tokens = rows, .gpu = gpu};
    config.key_type = config.value_type = QUANT_F16;
    brisk_error error;
    if (!runner_open(run, class, model, config, &error))
        fail_msg("%s", error.message);
}

// The embedding has the format too. Rows end within a block, and floats within a chunk.
static void check_format(quant_type type, cuda_device gpu) {
    enum { ROWS = 75, MOST_TOKENS = 131 };
    const quant_format *format = quant_format_of(type);
    int columns = format->block_values == 256 ? 512 : format->block_values == 1 ? 300 : 288;
    toy_model toy = {.seed = type};
    const tensor *weights = toy_add_tensor(&toy, type, columns, ROWS);
    plan_builder builder = {0};
    plan_buffer x = plan_add_buffer(&builder, columns), logits = plan_add_buffer(&builder, ROWS);
    plan_add_embed(&builder, (embed_op){toy_add_tensor(&toy, type, columns, ROWS), x});
    plan_add_keep_outputs(&builder, (keep_outputs_op){2, {x, plan_add_buffer(&builder, 1)}});
    plan_add_project(&builder, (project_op){x, logits, .matrices = {weights}});
    assert_true(plan_builder_finish(&builder, logits, &toy.forward, NULL));

    int32_t tokens[MOST_TOKENS];
    for (int i = 0; i < MOST_TOKENS; i++)
        tokens[i] = i * 31 % ROWS;
    runner tested, reference;
    open_runner(&tested, &cuda_backend, &toy.forward, MOST_TOKENS, gpu);
    open_runner(&reference, &ref_backend, &toy.forward, MOST_TOKENS, gpu);
    float *got, *wanted;
    assert_true(runner_step(&reference, tokens, 0, MOST_TOKENS, 0, &wanted, NULL));
    static const int counts[] = {1, 2, 3, 33, MOST_TOKENS};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_true(runner_step(&tested, tokens, 0, counts[i], 0, &got, NULL));
        // Tensor cores round both sides to 11 bits, and the integer products round inputs to 8.
        double tolerance = counts[i] > 2 ? 1e-3 : format->split ? 0.015 : 1e-5;
        double error = relative_error(got, wanted, (size_t)counts[i] * ROWS);
        if (!(error < tolerance))
            fail_msg("%s is off by %g on %d rows", format->name, error, counts[i]);
    }
    runner_close(&tested);
    runner_close(&reference);
    toy_free(&toy);
}

static void every_format_multiplies_as_the_reference_does(void **state) {
    (void)state;
    for (quant_type type = 0; type < QUANT_TYPE_LIMIT; type++)
        if (quant_format_of(type))
            check_format(type, type % 3 ? card : as_turing());
}

// ---- Sampling ----

enum { VOCABULARY = 2080, ALL_EQUAL = 0, RISING, MANY_TIES, DAMAGED, LOGIT_ROWS = 12 };

static void fill_logits(float logits[LOGIT_ROWS][VOCABULARY], uint64_t *seed) {
    for (int row = 0; row < LOGIT_ROWS; row++) {
        for (int i = 0; i < VOCABULARY; i++) {
            float noise = 4 * (test_random_float(seed) + test_random_float(seed));
            logits[row][i] = row == ALL_EQUAL   ? -3
                             : row == RISING    ? (float)i / 64
                             : row == MANY_TIES ? roundf(noise)
                                                : noise;
        }
    }
    logits[DAMAGED][1234] = NAN;
}

static sampler_settings draw_settings(uint64_t *seed) {
    static const token_bias biases[] = {{0, -INFINITY}, {77, 9}, {VOCABULARY - 1, -2}};
    return (sampler_settings){
        .biases = biases,
        .bias_count = (size_t)test_pick(seed, 0, COUNT_OF(biases)),
        .repeat_penalty = 1,
        .top_k = test_pick(seed, 1, PICK_MAX_TOP_K),
        .top_p = test_random(seed) % 2 ? 1 : 0.77F,
        .min_p = test_random(seed) % 2 ? 0 : 0.06F,
        .temperature = (float)test_pick(seed, 0, 4) * 0.4F,
        .seed = test_random(seed),
    };
}

// The plan only looks its logits up.
static void picks_what_the_host_would(void **state) {
    (void)state;
    static float logits[LOGIT_ROWS][VOCABULARY];
    uint64_t seed = 3;
    fill_logits(logits, &seed);
    tensor table = {"logits",      QUANT_F32, QUANT_F32, 2, {VOCABULARY, LOGIT_ROWS, 1, 1},
                    (void *)logits};
    op embed = {OP_EMBED, .embed = {&table, 0}};
    plan model = {&embed, 1, 1, {VOCABULARY}, .vocabulary_size = VOCABULARY};
    runner run;
    open_runner(&run, &cuda_backend, &model, LOGIT_ROWS, card);
    sampler *host = sampler_new(VOCABULARY);
    for (int round = 0; round < 12; round++) {
        pick_rule rules[LOGIT_ROWS];
        int32_t wanted[LOGIT_ROWS];
        for (int row = 0; row < LOGIT_ROWS; row++) {
            sampler_settings settings = draw_settings(&seed);
            sampler_history history = {.forgotten = round, .choice = row};
            rules[row] = sampler_rule(&settings, &history);
            if (!sampler_pick(host, &settings, &history, logits[row], &wanted[row], NULL))
                wanted[row] = PICK_FAILED;
        }
        batch_span span = {0, LOGIT_ROWS, 0, run.pages, 1};
        batch work = {run.rows, LOGIT_ROWS, &span, 1, run.rows, LOGIT_ROWS, .picks = rules};
        assert_true(cuda_backend.submit(run.device, &work, NULL));
        assert_non_null(cuda_backend.wait(run.device, NULL));
        assert_int_equal(wanted[DAMAGED], PICK_FAILED);
        assert_memory_equal(run.device->picked, wanted, sizeof wanted);
    }
    sampler_free(host);
    runner_close(&run);
}

// Logprobs need the host, so that request waits for every step, and the other does not.
static void running_ahead_changes_no_token(void **state) {
    (void)state;
    static transcript waiting, ahead;
    brisk_options options = {sizeof options, .device = "cuda", .context_tokens = 256};
    brisk_engine *engine = brisk_engine_open(model_path, &options, NULL);
    assert_non_null(engine);
    for (int choices = 1; choices <= 3; choices += 2) {
        brisk_request request = text_request(engine, "Once upon a time", 70);
        request.choices = choices;
        request.recompute = true;
        request.top_k = 40;
        request.temperature = 1.5F;
        transcript_run(&waiting, engine, &request);
        request.logprobs = false;
        transcript_run(&ahead, engine, &request);
        for (int i = 0; i < choices; i++) {
            assert_int_equal(ahead.choices[i].count, 70);
            assert_memory_equal(ahead.choices[i].tokens, waiting.choices[i].tokens,
                                sizeof ahead.choices[i].tokens);
        }
    }
    brisk_engine_close(engine);
}

static int find_card(void **state) {
    brisk_error error;
    if (!device_choose(DEVICE_CUDA, 0, &card, &error)) {
        print_error("%s\n", error.message);
        return 1;
    }
    card.processors = 1; // so that small matrices reach the wide kernels
    return write_model(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_multiplies_as_the_reference_does),
        cmocka_unit_test(picks_what_the_host_would),
        cmocka_unit_test(running_ahead_changes_no_token),
    };
    int failures = cmocka_run_group_tests(tests, find_card, remove_model);
    return failures ? failures : run_plan_tests() + run_op_tests();
}
