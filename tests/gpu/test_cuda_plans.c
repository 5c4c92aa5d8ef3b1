// Whole plans on the card, or divided between it and the CPU.
#include <stdlib.h>

#include "backend/backends.h"
#include "gpu/test_cuda.h"
#include "plan/split.h"
#include "support/check.h"
#include "support/toy_model.h"

typedef struct plan_case {
    toy_shape shape;
    quant_type kv_type;
    double tolerance; // from the roundings that the case has, as for the CPU
    int chunk;
    bool crowded, last_only, turing, window_pages;
    int cpu_layers, cpu_expert_layers, adapter;
} plan_case;

static void check_cases(void (*build)(toy_model *, toy_shape), const plan_case *cases,
                        size_t count) {
    static toy_logits got, wanted;
    for (const plan_case *each = cases; each < cases + count; each++) {
        toy_model toy;
        build(&toy, each->shape);
        toy_setting how = toy_plain_setting(&ref_backend, each->kv_type);
        how.cut = true;
        how.chunk = each->chunk;
        how.last_only = each->last_only;
        how.adapter = each->adapter;
        memset(got, 0, sizeof got);
        memset(wanted, 0, sizeof wanted);
        toy_run(&toy, how, wanted);
        how.class = &cuda_backend;
        how.crowded = each->crowded;
        how.window_pages = each->window_pages;
        how.config.gpu = each->turing ? as_turing() : card;
        how.config.cpu_layers = each->cpu_layers;
        how.config.cpu_expert_layers = each->cpu_expert_layers;
        toy_run(&toy, how, got);
        double error = relative_error(*got, *wanted, sizeof got / sizeof **got);
        if (!(error < each->tolerance))
            fail_msg("case %td is off by %g", each - cases, error);
        toy_free(&toy);
    }
}

static void plain_plans_run_as_the_reference_does(void **state) {
    (void)state;
    static const plan_case cases[] = {
        {{false, 6, 2, 48}, QUANT_F16, 4e-3, TOY_TOKENS},
        {{false, 2, 2, 48}, QUANT_F16, 4e-3, 1, .crowded = true},
        {{false, 18, 1, 16}, QUANT_F16, 4e-3, 37, .crowded = true, .last_only = true},
        {{false, 2, 1, 144}, QUANT_F16, 4e-3, 45, .turing = true},
        {{false, 2, 1, 128}, QUANT_Q8_0, 0.02, 29, .crowded = true},
        {{true, 6, 2, 48}, QUANT_F16, 0.06, 120, .crowded = true, .cpu_layers = 1},
    };
    check_cases(toy_build, cases, COUNT_OF(cases));
}

static void hybrid_plans_run_as_the_reference_does(void **state) {
    (void)state;
    static const plan_case cases[] = {
        {{false, 6, 2, 72}, QUANT_F16, 4e-3, TOY_TOKENS, .adapter = 1},
        {{false, 2, 2, 48}, QUANT_F16, 4e-3, 1, .window_pages = true, .adapter = 2},
        {{false, 3, 1, 512},
         QUANT_F16,
         4e-3,
         37,
         .crowded = true,
         .last_only = true,
         .window_pages = true},
        {{false, 2, 1, 256}, QUANT_Q8_0, 0.02, 29, .crowded = true, .turing = true, .adapter = 1},
        {{true, 4, 2, 64}, QUANT_F16, 4e-3, 45, .window_pages = true},
        {{false, 2, 1, 64},
         QUANT_F16,
         4e-3,
         53,
         .crowded = true,
         .window_pages = true,
         .cpu_layers = 1,
         .cpu_expert_layers = 3,
         .adapter = 1},
        {{false, 2, 1, 64}, QUANT_F16, 4e-3, 90, .last_only = true, .cpu_expert_layers = 3},
    };
    check_cases(toy_build_hybrid, cases, COUNT_OF(cases));
}

// ---- Dividing ----

static const toy_shape SMALL = {false, 2, 1, 32};

static backend_config hybrid_config(void) {
    backend_config config = toy_plain_setting(&cuda_backend, QUANT_F16).config;
    config.gpu = card;
    config.window_pages = config.kv_pages;
    return config;
}

static void a_cut_carries_what_lives_or_is_refused(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, SMALL);
    split_plan halves;
    assert_true(split_plan_make(&halves, &toy.forward, 1, NULL));
    // The residual, the adapters' rank and the seven scores in use.
    const row_part wanted[] = {{0, 0, 256}, {3, 256, 32}, {toy.forward.more_inputs, 288, 7}};
    assert_int_equal(halves.carried.part_count, COUNT_OF(wanted));
    assert_memory_equal(halves.carried.parts, wanted, sizeof wanted);
    split_plan_free(&halves);

    backend_config config = hybrid_config();
    brisk_error error;
    config.cpu_layers = 2;
    assert_false(cuda_backend.estimate(&toy.forward, &config, &(backend_memory){0}, &error));
    assert_contains(error.message, "after 2 layers: a later layer uses an earlier one's keys");
    toy.forward.ops[toy.forward.op_count - 1].layer = config.cpu_layers = 3;
    assert_false(cuda_backend.estimate(&toy.forward, &config, &(backend_memory){0}, &error));
    assert_contains(error.message, "dropped the rows");
    toy_free(&toy);
}

static void memory_moves_with_layers_and_experts(void **state) {
    (void)state;
    enum { LAYER_EXPERTS = 3 * 6 * 96 * 256 * 2 }; // bytes
    toy_model toy;
    toy_build_hybrid(&toy, SMALL);
    backend_config config = hybrid_config();
    backend_memory whole, fewer_experts, fewer_layers;
    assert_true(cuda_backend.estimate(&toy.forward, &config, &whole, NULL));
    config.cpu_expert_layers = 1;
    assert_true(cuda_backend.estimate(&toy.forward, &config, &fewer_experts, NULL));
    assert_in_range(whole.gpu_weights - fewer_experts.gpu_weights, LAYER_EXPERTS,
                    LAYER_EXPERTS + 4096);
    assert_in_range(fewer_experts.weights - whole.weights, LAYER_EXPERTS, LAYER_EXPERTS + 4096);
    assert_memory_equal(whole.gpu_page, whole.page, sizeof whole.page);
    assert_true(whole.page[PAGE_FULL] && whole.page[PAGE_WINDOW] && whole.page[PAGE_STATE]);
    config.cpu_layers = 1;
    assert_true(cuda_backend.estimate(&toy.forward, &config, &fewer_layers, NULL));
    assert_int_equal(fewer_layers.gpu_page[PAGE_STATE], 0);
    assert_true(fewer_layers.page[PAGE_STATE] >= whole.page[PAGE_STATE]);
    toy_free(&toy);
}

// ---- Steps of several sequences, each in its own page of every pool ----

enum { SEQUENCES = 3, PROMPT = 6 };

typedef struct crowd {
    int32_t tokens[SEQUENCES * PROMPT];
    row_geometry geometry[SEQUENCES * PROMPT];
    kv_run runs[SEQUENCES];
    batch_span spans[SEQUENCES];
    int32_t outputs[SEQUENCES];
    batch work;
} crowd;

// Sequence i has adapter i, and page (i + turn) % SEQUENCES.
static void gather(crowd *self, int32_t position, int32_t count, int turn) {
    for (int32_t i = 0; i < SEQUENCES; i++) {
        int32_t page = (i + turn) % SEQUENCES;
        self->runs[i] = (kv_run){.page = page, .length = KV_PAGE_TOKENS, .window_page = page};
        self->spans[i] = (batch_span){i * count, count, position, &self->runs[i], 1, page, i};
        self->outputs[i] = (i + 1) * count - 1;
        for (int32_t row = i * count; row < (i + 1) * count; row++) {
            self->tokens[row] = (7 * row + position) % TOY_VOCABULARY;
            self->geometry[row] = (row_geometry){{i % 2, 3 * i, -i}};
        }
    }
    self->work =
        (batch){self->tokens, SEQUENCES * count,         self->spans, SEQUENCES, self->outputs,
                SEQUENCES,    .geometry = self->geometry};
}

static const float *step(backend *device, const batch *work) {
    assert_true(device->class->submit(device, work, NULL));
    const float *logits = device->class->wait(device, NULL);
    assert_non_null(logits);
    return logits;
}

static void move_pages(backend *from, backend *to, const backend_memory *memory) {
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++) {
        void *bytes = malloc(memory->page[kind]);
        for (int32_t page = 0; page < SEQUENCES; page++) {
            assert_true(cuda_backend.read_page(from, kind, page, PROMPT, bytes, NULL));
            assert_true(cuda_backend.write_page(to, kind, (page + 1) % SEQUENCES, bytes, NULL));
        }
        free(bytes);
    }
}

// The last step is a graph with room to spare.
static void pages_of_each_kind_carry_sequences_to_another_backend(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, SMALL);
    backend_config config = hybrid_config();
    for (config.cpu_layers = 0; config.cpu_layers < 2; config.cpu_layers++) {
        backend_memory memory;
        assert_true(cuda_backend.estimate(&toy.forward, &config, &memory, NULL));
        backend *reference = ref_backend.open(&toy.forward, &config, NULL);
        backend *from = cuda_backend.open(&toy.forward, &config, NULL);
        backend *to = cuda_backend.open(&toy.forward, &config, NULL);
        crowd all;
        gather(&all, 0, PROMPT, 0);
        step(reference, &all.work);
        step(from, &all.work);
        move_pages(from, to, &memory);
        gather(&all, PROMPT, 1, 1);
        const float *got = step(to, &all.work);
        gather(&all, PROMPT, 1, 0);
        assert_true(relative_error(got, step(reference, &all.work), SEQUENCES * TOY_VOCABULARY) <
                    4e-3);
        ref_backend.close(reference);
        cuda_backend.close(from);
        cuda_backend.close(to);
    }
    toy_free(&toy);
}

// Picks for some steps, and returns the logits of one more.
static const float *decode(backend *device, bool continues) {
    enum { STEPS = 3 };
    pick_rule rules[SEQUENCES];
    crowd all;
    gather(&all, 0, PROMPT, 0);
    for (int32_t done = 0; done < STEPS; done++) {
        for (int i = 0; i < SEQUENCES; i++)
            rules[i] = (pick_rule){.draw = done, .top_k = 1, .top_p = 1, .temperature = 1};
        all.work.picks = rules;
        all.work.continues = continues;
        step(device, &all.work);
        gather(&all, PROMPT + done, 1, 0);
        memcpy(all.tokens, device->picked, sizeof all.outputs);
    }
    return step(device, &all.work);
}

static void running_ahead_keeps_shifts_and_adapters_and_spares_states(void **state) {
    (void)state;
    toy_model toy;
    toy_build_hybrid(&toy, SMALL);
    backend_config config = hybrid_config();
    for (int recurs = 1; recurs >= 0; recurs--) {
        for (op *each = toy.forward.ops; each < toy.forward.ops + toy.forward.op_count; each++)
            if (!recurs && each->kind == OP_RECUR)
                *each = (op){OP_COMBINE, .combine = {COMBINE_STORE,
                                                     {each->recur.input},
                                                     {each->recur.output},
                                                     192,
                                                     .input_scale = 1,
                                                     .output_scale = 1}};
        backend *device = cuda_backend.open(&toy.forward, &config, NULL);
        float wanted[SEQUENCES * TOY_VOCABULARY];
        memcpy(wanted, decode(device, false), sizeof wanted);
        assert_memory_equal(decode(device, true), wanted, sizeof wanted);
        cuda_backend.close(device);
    }
    toy_free(&toy);
}

int run_plan_tests(void) {
    const struct CMUnitTest plans[] = {
        cmocka_unit_test(plain_plans_run_as_the_reference_does),
        cmocka_unit_test(hybrid_plans_run_as_the_reference_does),
        cmocka_unit_test(a_cut_carries_what_lives_or_is_refused),
        cmocka_unit_test(memory_moves_with_layers_and_experts),
        cmocka_unit_test(pages_of_each_kind_carry_sequences_to_another_backend),
        cmocka_unit_test(running_ahead_keeps_shifts_and_adapters_and_spares_states),
    };
    return cmocka_run_group_tests(plans, NULL, NULL);
}
