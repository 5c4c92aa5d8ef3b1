// A step's cost against sums done by hand, and the prediction that follows from given rates.
#include "doctor/predict.h"
#include "support/check.h"

enum { WIDTH = 256, HEADS = 4, KV_HEADS = 2, HEAD = 64, QKV = 512, VOCABULARY = 1024 };

static const tensor qkv = {
    .type = QUANT_Q8_0, .stored_type = QUANT_Q8_0, .dims = {WIDTH, QKV, 1, 1}};
static const tensor output = {.dims = {WIDTH, VOCABULARY, 1, 1}}; // of 32-bit floats
static const backend_config config = {.key_type = QUANT_F16, .value_type = QUANT_Q8_0};

static const double WEIGHT_BYTES = WIDTH * QKV * 34 / 32.0 + WIDTH * VOCABULARY * 4;
static const double TOKEN_BYTES = KV_HEADS * HEAD * (2 + 34 / 32.0); // in one layer's cache
static const double PAIR = 2 * HEADS * HEAD;                         // for one query and one key

#define ATTEND(size)                                                                               \
    {                                                                                              \
        .kind = OP_ATTEND, .attend = {                                                             \
            .heads = HEADS,                                                                        \
            .kv_heads = KV_HEADS,                                                                  \
            .head_size = HEAD,                                                                     \
            .window = (size)                                                                       \
        }                                                                                          \
    }

// The second attention is the last, so only rows that want logits attend there.
static op ops[] = {
    {.kind = OP_PROJECT, .project = {.matrix_count = 1, .matrices = {&qkv}}},
    ATTEND(10),
    ATTEND(0),
    {.kind = OP_KEEP_OUTPUTS},
    {.kind = OP_PROJECT, .project = {.matrix_count = 1, .matrices = {&output}}},
};
static const plan forward = {.ops = ops, .op_count = COUNT_OF(ops), .layers = 2};

static void assert_near(double value, double expected) {
    assert_float_equal(value / expected, 1, 1e-6);
}

static void streams_share_the_weights_but_not_the_cache(void **state) {
    (void)state;
    step_cost cost = cost_of_step(&forward, &config, (step_shape){3, 1, .depth = 99});
    assert_near(cost.bytes, WEIGHT_BYTES + 3 * (10 + 100) * TOKEN_BYTES);
    assert_near(cost.multiply_adds, 3 * (WIDTH * (QKV + VOCABULARY) + (10 + 100) * PAIR));
}

static void a_prompt_pays_for_logits_once(void **state) {
    (void)state;
    step_cost cost = cost_of_step(&forward, &config, (step_shape){1, 8, .depth = 5});
    assert_near(cost.products[QUANT_Q8_0], 8 * WIDTH * QKV);
    assert_near(cost.products[QUANT_F32], WIDTH * VOCABULARY);
    assert_near(cost.attention, (6 + 7 + 8 + 9 + 4 * 10 + 13) * PAIR);
    assert_near(cost.bytes, WEIGHT_BYTES + (13 + 13) * TOKEN_BYTES);
}

static void only_chosen_experts_are_read(void **state) {
    (void)state;
    enum { EXPERTS = 8, ALL = 3 * WIDTH * WIDTH * EXPERTS };
    static const tensor stack = {.dims = {WIDTH, WIDTH, EXPERTS, 1}};
    op mixture = {
        .kind = OP_EXPERTS,
        .experts = {
            .count = EXPERTS, .chosen = 2, .gates = &stack, .ups = &stack, .downs = &stack}};
    plan sparse = {.ops = &mixture, .op_count = 1};
    step_cost one = cost_of_step(&sparse, &config, (step_shape){1, 1});
    assert_near(one.bytes, ALL * sizeof(float) / 4.0);
    step_cost many = cost_of_step(&sparse, &config, (step_shape){1, 100});
    assert_near(many.bytes, ALL * sizeof(float));
    assert_near(many.multiply_adds, 100.0 * ALL / 4);
}

static void reading_and_multiplying_partly_overlap(void **state) {
    (void)state;
    const arithmetic_rate instant = {1e30, 1e30};
    predictor rates = {&forward,
                       config,
                       .bandwidth = 1e9,
                       .op_seconds = 1e-6,
                       .products = {[QUANT_Q8_0] = {1e9, 4e9}, [QUANT_F32] = instant},
                       instant};
    prediction token = predict_step(&rates, (step_shape){1, 1, 0});
    assert_true(token.memory_bound);
    assert_near(token.seconds, (WEIGHT_BYTES + WIDTH * QKV / 2.0 + 2 * TOKEN_BYTES) / 1e9 + 5e-6);
    prediction prompt = predict_step(&rates, (step_shape){1, 100, 0});
    assert_false(prompt.memory_bound);
    assert_near(prompt.seconds,
                100.0 * WIDTH * QKV / 4e9 + (WEIGHT_BYTES / 2 + 200 * TOKEN_BYTES) / 1e9 + 5e-6);
}

// What keeps the server's watch quiet when requests share the engine.
static void totals_are_never_predicted_quicker_than_their_steps(void **state) {
    (void)state;
    const arithmetic_rate usual = {100e9, 400e9};
    predictor rates = {&forward,
                       config,
                       .bandwidth = 40e9,
                       .op_seconds = 1e-6,
                       .products = {[QUANT_Q8_0] = usual, [QUANT_F32] = usual},
                       usual};
    const step_shape mix[] = {{1, 1, 2000}, {2, 1, 2000}, {16, 1, 900}, {64, 1, 2000}, {1, 512, 0}};
    for (size_t i = 0; i < COUNT_OF(mix); i++) {
        double seconds = predict_step(&rates, mix[i]).seconds;
        int64_t rows = mix[i].streams * mix[i].tokens;
        assert_true(predict_steps(&rates, 10, 10 * rows, 2000) >= 10 * seconds);
    }
    assert_near(predict_steps(&rates, 10, 10, 2000), 10 * predict_step(&rates, mix[0]).seconds);
}

static bool always(void *user) {
    (void)user;
    return true;
}

static void probes_give_way(void **state) {
    (void)state;
    probe_control control = {.seconds = 1000, .gives_way = always};
    brisk_error error;
    double seconds;
    assert_false(probe_bandwidth(2, &control, &seconds, &error));
    assert_int_equal(error.status, BRISK_CANCELLED);
    assert_false(probe_op_overhead(&(backend_config){.threads = 2}, &control, &seconds, &error));
    assert_int_equal(error.status, BRISK_CANCELLED);
}

static void every_format_can_be_probed(void **state) {
    (void)state;
    for (quant_type format = 0; format < QUANT_TYPE_LIMIT; format++) {
        arithmetic_rate rate;
        if (!quant_format_of(format))
            continue;
        assert_true(probe_products(format, &(backend_config){.threads = 1}, &(probe_control){0},
                                   &rate, NULL));
        assert_true(rate.one_row > 0 && rate.many_rows > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_share_the_weights_but_not_the_cache),
        cmocka_unit_test(a_prompt_pays_for_logits_once),
        cmocka_unit_test(only_chosen_experts_are_read),
        cmocka_unit_test(reading_and_multiplying_partly_overlap),
        cmocka_unit_test(totals_are_never_predicted_quicker_than_their_steps),
        cmocka_unit_test(probes_give_way),
        cmocka_unit_test(every_format_can_be_probed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
