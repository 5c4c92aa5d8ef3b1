// What the CUDA backend asks of the driver, and what it does when the driver or a kernel fails.
#include <dlfcn.h>

#include "backend/backends.h"
#include "emulator/emulated_card.h"
#include "engine/device.h"
#include "engine/engine.h"
#include "support/check.h"
#include "support/toy_model.h"
#include "support/transcript.h"

static emulated_card *emulated;
static emulated_card healthy;
static transcript reply;

static brisk_engine *open_engine(const char *device, brisk_error *error) {
    brisk_options options = {sizeof options, .device = device, .context_tokens = 128, .threads = 1};
    return brisk_engine_open(model_path, &options, error);
}

static void generate(brisk_engine *engine, const char *text, int32_t tokens) {
    brisk_request request = text_request(engine, text, tokens);
    request.logprobs = false;
    request.top_k = 40;
    transcript_run(&reply, engine, &request);
}

static void a_decoding_step_is_one_graph_and_one_token(void **state) {
    (void)state;
    brisk_engine *engine = open_engine("cuda", NULL);
    assert_non_null(engine);
    emulated_card loaded = *emulated;
    generate(engine, "A short prompt", 1);
    emulated_card before = *emulated;
    generate(engine, "Quite another", 21);
    assert_int_equal(reply.choices[0].count, 21);
    assert_int_equal(emulated->graph_launches - before.graph_launches, 20);
    assert_int_equal(emulated->downloaded_bytes - before.downloaded_bytes, 21 * sizeof(int32_t));
    assert_int_equal(emulated->kernel_launches - before.kernel_launches,
                     before.kernel_launches - loaded.kernel_launches);
    assert_int_equal(emulated->allocations, loaded.allocations);
    brisk_engine_close(engine);
}

static void the_self_test_catches_each_kernel_that_does_nothing(void **state) {
    (void)state;
    static const char *const kernels[][2] = {
        {"embed", "F32"},        {"prepare", "F32"},
        {"dot", "F32"},          {"narrow", "F32"},
        {"wide", "F32"},         {"keep", "F32"},
        {"attend", "attention"}, {"store_heads", "attention"},
        {"merge", "attention"},  {"pick", "sampling"},
    };
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        emulated->skipped = kernels[i][0];
        brisk_error error;
        assert_null(open_engine("cuda", &error));
        assert_contains(error.message, "failed its self-test");
        assert_contains(error.message, kernels[i][1]);
    }
    brisk_engine *engine = open_engine(NULL, NULL);
    assert_string_equal(engine->info.device, "CPU");
    assert_contains(engine->gpu_failure.message, "failed its self-test");
    brisk_engine_close(engine);
}

static backend *open_toy(const toy_model *toy, brisk_error *error) {
    backend_config config = toy_plain_setting(&cuda_backend, QUANT_F16).config;
    assert_true(device_choose(DEVICE_CUDA, 0, &config.gpu, NULL));
    return cuda_backend.open(&toy->forward, &config, error);
}

static void the_self_test_covers_a_hybrid_plan_too(void **state) {
    (void)state;
    static const char *const kernels[][2] = {
        {"combine", "combining"},     {"convolve", "recurrence"}, {"remember", "recurrence"},
        {"gate_heads", "recurrence"}, {"mix_experts", "experts"}, {"attend_slabs", "attention"},
    };
    toy_model toy;
    toy_build_hybrid(&toy, (toy_shape){false, 2, 1, 256});
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        emulated->skipped = kernels[i][0];
        brisk_error error;
        assert_null(open_toy(&toy, &error));
        assert_contains(error.message, "failed its self-test");
        assert_contains(error.message, kernels[i][1]);
    }
    toy_free(&toy);
}

static void a_hybrid_plan_decodes_in_one_graph(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, (toy_shape){false, 2, 1, 32});
    backend *device = open_toy(&toy, NULL);
    emulated_card loaded = *emulated;
    for (int32_t adapter = 0; adapter < 2; adapter++) {
        batch_span span = {0, 1, 0, &(kv_run){.length = KV_PAGE_TOKENS}, 1, .adapter = adapter};
        batch work = {&(int32_t){5}, 1, &span, 1, &(int32_t){0}, 1};
        assert_true(cuda_backend.submit(device, &work, NULL));
        assert_non_null(cuda_backend.wait(device, NULL));
    }
    assert_int_equal(emulated->graph_launches, loaded.graph_launches + 2);
    assert_int_equal(emulated->kernel_launches, loaded.kernel_launches);
    assert_int_equal(emulated->allocations, loaded.allocations);
    cuda_backend.close(device);
    toy_free(&toy);
}

// A wrong guess would cost a second launch.
static void guesses_after_an_image_are_right(void **state) {
    (void)state;
    enum { STEPS = 4 };
    toy_model toy;
    toy_build(&toy, (toy_shape){false, 2, 1, 32});
    backend *device = open_toy(&toy, NULL);
    int64_t launches = emulated->graph_launches;
    for (int32_t position = 0, token = 5; position < STEPS; position++) {
        batch_span span = {0, 1, position, &(kv_run){.length = KV_PAGE_TOKENS}, 1};
        batch work = {&token,
                      1,
                      &span,
                      1,
                      &(int32_t){0},
                      1,
                      .picks = &(pick_rule){.draw = position, .top_k = 1},
                      .continues = true,
                      .geometry = &(row_geometry){{7, -3, 2}}};
        assert_true(cuda_backend.submit(device, &work, NULL));
        assert_non_null(cuda_backend.wait(device, NULL));
        token = device->picked[0];
    }
    assert_int_equal(emulated->graph_launches - launches, STEPS + 1);
    cuda_backend.close(device);
    toy_free(&toy);
}

static void a_failure_at_any_point_of_loading_leaks_nothing(void **state) {
    (void)state;
    brisk_engine *engine = NULL;
    for (int64_t calls = 0; !engine; calls += 1 + calls / 16) {
        assert_int_equal(emulated->live_objects, 0);
        emulated->calls_left = calls;
        brisk_error error;
        engine = open_engine("cuda", &error);
        if (!engine)
            assert_contains(error.message, "CUDA error 719");
    }
    brisk_engine_close(engine);
}

static void a_lost_card_fails_its_requests_and_all_later_ones(void **state) {
    (void)state;
    brisk_engine *engine = open_engine("cuda", NULL);
    assert_non_null(engine);
    emulated->graphs_left = 5;
    for (int i = 0; i < 2; i++) {
        generate(engine, "A short prompt", 30);
        assert_int_equal(reply.error.status, BRISK_INTERNAL_ERROR);
        assert_contains(reply.error.message, "failed in cuGraphLaunch with CUDA error 719");
        brisk_stats stats;
        brisk_engine_stats(engine, &stats, sizeof stats);
        assert_true(stats.device_lost);
    }
    brisk_engine_close(engine);
}

static int find_emulator(void **state) {
    emulated = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "emulated");
    if (!emulated)
        return 1;
    healthy = *emulated;
    return write_model(state);
}

static int count_leaks(void **state) {
    (void)state;
    int leaks = (int)emulated->live_objects;
    *emulated = healthy;
    return leaks;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_decoding_step_is_one_graph_and_one_token, count_leaks),
        cmocka_unit_test_teardown(the_self_test_catches_each_kernel_that_does_nothing, count_leaks),
        cmocka_unit_test_teardown(the_self_test_covers_a_hybrid_plan_too, count_leaks),
        cmocka_unit_test_teardown(a_hybrid_plan_decodes_in_one_graph, count_leaks),
        cmocka_unit_test_teardown(guesses_after_an_image_are_right, count_leaks),
        cmocka_unit_test_teardown(a_failure_at_any_point_of_loading_leaks_nothing, count_leaks),
        cmocka_unit_test_teardown(a_lost_card_fails_its_requests_and_all_later_ones, count_leaks),
    };
    return cmocka_run_group_tests(tests, find_emulator, remove_model);
}
