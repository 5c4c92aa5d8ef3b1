// The CPU backend gives the same bits whatever the batch, chunking, threads, pages, kernel set or
// packing, and agrees with the reference backend, on a sequence that has been cut too.
#include <math.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "backend/cpu/kernels.h"
#include "base/cpu_features.h"
#include "plan/builder.h"
#include "support/check.h"

enum { WIDTH = 256, HEADS = 6, KV_HEADS = 2, MAX_HEAD = 64, HIDDEN = 96, VOCABULARY = 51 };
enum { TOKENS = 300, PAGES = DIV_UP(TOKENS, KV_PAGE_TOKENS), MAX_ROWS = 320, MAX_TENSORS = 40 };

typedef struct toy_model {
    plan forward;
    tensor tensors[MAX_TENSORS];
    int tensor_count;
    uint64_t seed;
} toy_model;

typedef struct setting {
    const backend_class *class;
    backend_config config;
    int chunk;
    bool crowded;   // shares its steps with another sequence, and moves to other pages midway
    bool last_only; // asks for the logits of each chunk's last row only
    bool cut;       // loses tokens from its middle, two thirds of the way
} setting;

typedef float logit_table[TOKENS][VOCABULARY];

static const tensor *add_tensor(toy_model *toy, quant_type type, int columns, int rows) {
    size_t count = (size_t)columns * (size_t)rows;
    bool encodable = quant_format_of(type)->encode;
    float *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        values[i] = rows == 1 ? 1 + test_random_float(&toy->seed) / 4
                              : test_random_float(&toy->seed) * 2 / sqrtf((float)columns);
    // A type with no encoder gets those random bytes, under a small scale at each block's start.
    for (size_t at = 0; !encodable && at < quant_size(type, count); at += quant_size(type, 256))
        memcpy((char *)values + at, &(uint16_t){0x0C00}, 2);
    tensor *added = &toy->tensors[toy->tensor_count++];
    *added = (tensor){.name = "toy",
                      .type = type,
                      .stored_type = encodable ? QUANT_F32 : type,
                      .dim_count = 2,
                      .dims = {columns, rows, 1, 1},
                      .data = (uint8_t *)values};
    return added;
}

static rms_norm add_norm(toy_model *toy, int width) {
    return (rms_norm){add_tensor(toy, QUANT_F32, width, 1), 1e-5F};
}

// Two layers with sizes that fill no tile evenly. The first has a window, head norms and biases.
static void toy_build(toy_model *toy, bool quantised, int head_size) {
    *toy = (toy_model){.seed = 7};
    quant_type types[] = {QUANT_Q4_K, QUANT_Q6_K, QUANT_IQ3_S, QUANT_Q8_0};
    for (size_t i = 0; !quantised && i < COUNT_OF(types); i++)
        types[i] = i % 2 ? QUANT_F16 : QUANT_F32;
    int q = HEADS * head_size, kv = KV_HEADS * head_size;
    plan_builder builder = {0};
    plan_buffer x = plan_add_buffer(&builder, WIDTH), qkv = plan_add_buffer(&builder, q + 2 * kv);
    plan_buffer mixed = plan_add_buffer(&builder, q), hidden = plan_add_buffer(&builder, HIDDEN);
    plan_buffer logits = plan_add_buffer(&builder, VOCABULARY);
    double frequencies[MAX_HEAD / 2];
    for (int i = 0; i < head_size / 2; i++)
        frequencies[i] = pow(1e4, -2.0 * i / head_size);
    const double *table = plan_add_frequencies(&builder, frequencies, head_size / 2);

    plan_add_embed(&builder, (embed_op){add_tensor(toy, QUANT_F32, WIDTH, VOCABULARY), x});
    for (int layer = 0; layer < 2; layer++) {
        plan_add_project(
            &builder,
            (project_op){x, qkv, add_norm(toy, WIDTH),
                         .matrices = {add_tensor(toy, types[0], WIDTH, q),
                                      add_tensor(toy, types[0], WIDTH, kv),
                                      add_tensor(toy, types[1], WIDTH, kv)},
                         .biases = {NULL, layer ? NULL : add_tensor(toy, QUANT_F32, kv, 1)}});
        attend_op attend = {qkv,
                            mixed,
                            .heads = HEADS,
                            .kv_heads = KV_HEADS,
                            .head_size = head_size,
                            .scale = 0.3F,
                            .rotation = {ROPE_ADJACENT, head_size, table, 1}};
        if (layer == 0) {
            attend.query_norm = add_norm(toy, head_size);
            attend.key_norm = add_norm(toy, head_size);
            attend.rotation = (rope){ROPE_HALVES, head_size - 8, table, 1.1F};
            attend.window = 37;
        }
        plan_add_attend(&builder, attend);
        if (layer == 1)
            plan_add_keep_outputs(&builder, x, mixed);
        plan_add_project(&builder,
                         (project_op){mixed, x, .ending = PROJECT_ADD,
                                      .matrices = {add_tensor(toy, QUANT_F16, q, WIDTH)}});
        plan_add_project(&builder,
                         (project_op){x, hidden, add_norm(toy, WIDTH), .ending = PROJECT_SILU_GATE,
                                      .matrices = {add_tensor(toy, types[2], WIDTH, HIDDEN),
                                                   add_tensor(toy, types[0], WIDTH, HIDDEN)}});
        plan_add_project(&builder,
                         (project_op){hidden, x, .ending = PROJECT_ADD,
                                      .matrices = {add_tensor(toy, types[3], HIDDEN, WIDTH)}});
    }
    plan_add_project(&builder,
                     (project_op){x, logits, add_norm(toy, WIDTH),
                                  .matrices = {add_tensor(toy, types[1], WIDTH, VOCABULARY)}});
    assert_true(plan_builder_finish(&builder, logits, &toy->forward, NULL));
}

static void toy_free(toy_model *toy) {
    plan_free(&toy->forward);
    for (int i = 0; i < toy->tensor_count; i++)
        free((void *)toy->tensors[i].data);
}

static setting plain_setting(quant_type kv_type) {
    return (setting){&cpu_backend,
                     {.threads = 1,
                      .max_rows = MAX_ROWS,
                      .max_outputs = MAX_ROWS,
                      .context_tokens = TOKENS,
                      .kv_pages = 3 * PAGES,
                      .key_type = kv_type,
                      .value_type = kv_type},
                     .chunk = TOKENS};
}

// Rows whose logits were not asked for are left as they are.
static void run(const toy_model *toy, setting how, logit_table out) {
    enum { CUT_AT = 200, KEPT = 10, DROPPED = 70, MOVE_AFTER = 100 };
    backend *device = how.class->open(&toy->forward, &how.config, NULL);
    assert_non_null(device);
    kv_run runs[PAGES], other_runs[PAGES];
    for (int i = 0; i < PAGES; i++) {
        runs[i] = (kv_run){.page = i, .length = KV_PAGE_TOKENS};
        other_runs[i] = (kv_run){.page = 2 * PAGES + i, .length = KV_PAGE_TOKENS};
    }
    for (int done = 0, position = 0, steps = 0; done < TOKENS; steps++) {
        if (how.cut && done == CUT_AT) {
            runs[0].length = KEPT;
            runs[1].first_slot = KEPT + DROPPED - KV_PAGE_TOKENS;
            runs[1].length -= runs[1].first_slot;
            for (int i = 1; i < PAGES; i++)
                runs[i].offset = DROPPED;
            position -= DROPPED;
        }
        page_copy copies[PAGES];
        int copy_count = how.crowded && done >= MOVE_AFTER && runs[0].page == 0 ? PAGES : 0;
        for (int i = 0; i < copy_count; i++) {
            copies[i] = (page_copy){runs[i].page, 2 * PAGES - 1 - i};
            runs[i].page = copies[i].to;
        }
        int count = MIN(how.chunk, (how.cut && done < CUT_AT ? CUT_AT : TOKENS) - done);
        int lead = how.crowded, skipped = how.last_only ? count - 1 : 0;
        int32_t tokens[MAX_ROWS] = {3}, outputs[MAX_ROWS];
        for (int i = 0; i < count; i++)
            tokens[lead + i] = (done + i) * (done + i + 3) % VOCABULARY;
        for (int i = skipped; i < count; i++)
            outputs[i - skipped] = lead + i;
        batch_span spans[] = {{0, 1, steps, other_runs, PAGES},
                              {lead, count, position, runs, PAGES}};
        batch work = {tokens,  lead + count,    spans + !lead, 1 + lead,
                      outputs, count - skipped, copies,        copy_count};
        assert_true(how.class->submit(device, &work, NULL));
        memcpy(out[done + skipped], how.class->wait(device, NULL),
               (size_t)work.output_count * sizeof *out);
        done += count;
        position += count;
    }
    how.class->close(device);
}

static logit_table wanted, got;

static void assert_same_bits(const toy_model *toy, setting how) {
    memcpy(got, wanted, sizeof got);
    run(toy, how, got);
    assert_memory_equal(got, wanted, sizeof got);
}

static void logits_depend_on_nothing_but_the_sequence(void **state) {
    (void)state;
    static const struct {
        int chunk, threads;
    } mixes[] = {{1, 2}, {3, 1}, {7, 3}, {37, 8}, {299, 2}};
    toy_model toy;
    toy_build(&toy, true, 40);
    for (int variant = 0; variant < 2; variant++) {
        setting how = plain_setting(variant ? QUANT_Q8_0 : QUANT_F16);
        how.cut = variant;
        run(&toy, how, wanted);
        for (size_t i = 0; i < COUNT_OF(mixes); i++) {
            how.chunk = mixes[i].chunk;
            how.config.threads = mixes[i].threads;
            how.config.compact = i == 3;
            how.crowded = i != 1;
            how.last_only = i == 2;
            assert_same_bits(&toy, how);
        }
    }
    toy_free(&toy);
}

static void kernel_sets_agree(void **state) {
    (void)state;
    toy_model toy;
    toy_build(&toy, true, 40);
    setting how = plain_setting(QUANT_F16);
    run(&toy, how, wanted);
    // The scalar set's multiply-add rounds twice, so only the kernel checker holds it to the bit.
    for (const kernel_set *set = kernel_sets; set->needs; set++) {
        how.config.kernels = set->name;
        if (kernel_set_choose(set->name, cpu_features(), NULL))
            assert_same_bits(&toy, how);
    }
    toy_free(&toy);
}

static double relative_error(void) {
    double error = 0, size = 0;
    for (int t = 0; t < TOKENS; t++) {
        for (int v = 0; v < VOCABULARY; v++) {
            error += pow(got[t][v] - wanted[t][v], 2);
            size += pow(wanted[t][v], 2);
        }
    }
    return sqrt(error / size);
}

static void agrees_with_the_reference(void **state) {
    (void)state;
    // Float weights leave only rare differences in rounding keys and values. The other two cases
    // round to about 1% in each of a dozen places; a wrong page or turn gives errors near 1.
    static const struct {
        bool quantised;
        quant_type kv_type;
        double tolerance;
    } cases[] = {{false, QUANT_F16, 5e-4}, {false, QUANT_Q8_0, 0.02}, {true, QUANT_F16, 0.06}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        toy_model toy;
        toy_build(&toy, cases[i].quantised, cases[i].kv_type == QUANT_Q8_0 ? MAX_HEAD : 40);
        setting how = plain_setting(cases[i].kv_type);
        how.cut = true;
        run(&toy, how, got);
        how.class = &ref_backend;
        run(&toy, how, wanted);
        double error = relative_error();
        if (!(error < cases[i].tolerance))
            fail_msg("case %zu is off by %g", i, error);
        toy_free(&toy);
    }
}

static void compact_saves_what_widening_costs(void **state) {
    (void)state;
    toy_model toy;
    toy_build(&toy, true, 40);
    backend_config config = plain_setting(QUANT_F16).config;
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
        cmocka_unit_test(compact_saves_what_widening_costs),
        cmocka_unit_test(unusable_kernels_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
