#include "support/toy_model.h"

#include <math.h>
#include <stdlib.h>

#include "plan/builder.h"
#include "support/check.h"

enum { WIDTH = 256, HIDDEN = 96 };

// Random bytes are a valid block of any format, if its scales turn out moderate.
static void draw_block(toy_model *toy, quant_type type, float limit, uint8_t *block) {
    const quant_format *format = quant_format_of(type);
    float values[256], peak;
    do {
        for (int i = 0; i < format->block_bytes; i++)
            block[i] = (uint8_t)test_random(&toy->seed);
        quant_decode(type, block, (size_t)format->block_values, values);
        peak = 0;
        for (int i = 0; i < format->block_values; i++)
            peak = isfinite(values[i]) ? fmaxf(peak, fabsf(values[i])) : INFINITY;
    } while (peak < limit / 2 || peak > limit * 2);
}

const tensor *toy_add_tensor(toy_model *toy, quant_type type, int columns, int rows) {
    const quant_format *format = quant_format_of(type);
    size_t count = (size_t)columns * (size_t)rows;
    float *values = malloc(count * sizeof *values), limit = 2 / sqrtf((float)columns);
    assert_non_null(values);
    for (size_t i = 0; format->encode && i < count; i++)
        values[i] = rows == 1 ? 1 + test_random_float(&toy->seed) / 4
                              : test_random_float(&toy->seed) * limit;
    for (size_t at = 0; !format->encode && at < quant_size(type, count); at += format->block_bytes)
        draw_block(toy, type, limit, (uint8_t *)values + at);
    tensor *added = &toy->tensors[toy->tensor_count++];
    *added = (tensor){.name = "toy",
                      .type = type,
                      .stored_type = format->encode ? QUANT_F32 : type,
                      .dim_count = 2,
                      .dims = {columns, rows, 1, 1},
                      .data = (uint8_t *)values};
    return added;
}

static rms_norm add_norm(toy_model *toy, int width) {
    return (rms_norm){toy_add_tensor(toy, QUANT_F32, width, 1), 1e-5F};
}

void toy_build(toy_model *toy, toy_shape shape) {
    int head_size = shape.head_size;
    *toy = (toy_model){.seed = 7};
    quant_type types[] = {QUANT_Q4_K, QUANT_Q6_K, QUANT_IQ3_S, QUANT_Q8_0};
    for (size_t i = 0; !shape.quantised && i < COUNT_OF(types); i++)
        types[i] = i % 2 ? QUANT_F16 : QUANT_F32;
    int q = shape.heads * head_size, kv = shape.kv_heads * head_size;
    plan_builder builder = {0};
    plan_buffer x = plan_add_buffer(&builder, WIDTH), qkv = plan_add_buffer(&builder, q + 2 * kv);
    plan_buffer mixed = plan_add_buffer(&builder, q), hidden = plan_add_buffer(&builder, HIDDEN);
    plan_buffer logits = plan_add_buffer(&builder, TOY_VOCABULARY);
    double frequencies[MAX_HEAD_SIZE / 2];
    for (int i = 0; i < head_size / 2; i++)
        frequencies[i] = pow(1e4, -2.0 * i / head_size);
    const double *table =
        plan_add_rotation(&builder, (rope){.dims = head_size, .frequencies = frequencies})
            .frequencies;

    plan_add_embed(&builder, (embed_op){toy_add_tensor(toy, QUANT_F32, WIDTH, TOY_VOCABULARY), x});
    for (int layer = 0; layer < 2; layer++) {
        builder.layer = layer;
        plan_add_project(
            &builder,
            (project_op){x, qkv, add_norm(toy, WIDTH),
                         .matrices = {toy_add_tensor(toy, types[0], WIDTH, q),
                                      toy_add_tensor(toy, types[0], WIDTH, kv),
                                      toy_add_tensor(toy, types[1], WIDTH, kv)},
                         .biases = {NULL, layer ? NULL : toy_add_tensor(toy, QUANT_F32, kv, 1)}});
        attend_op attend = {qkv,
                            mixed,
                            .heads = shape.heads,
                            .kv_heads = shape.kv_heads,
                            .head_size = head_size,
                            .scale = 2 / sqrtf((float)head_size),
                            .rotation = {ROPE_ADJACENT, head_size, table, 1}};
        if (layer == 0) {
            attend.query_norm = add_norm(toy, head_size);
            attend.key_norm = add_norm(toy, head_size);
            attend.rotation = (rope){ROPE_HALVES, head_size - 8, table, 1.1F};
            attend.window = 37;
        }
        plan_add_attend(&builder, attend);
        if (layer == 1)
            plan_add_keep_outputs(&builder, (keep_outputs_op){2, {x, mixed}});
        plan_add_project(&builder,
                         (project_op){mixed, x, .ending = PROJECT_ADD,
                                      .matrices = {toy_add_tensor(toy, QUANT_F16, q, WIDTH)}});
        plan_add_project(&builder,
                         (project_op){x, hidden, add_norm(toy, WIDTH), .ending = PROJECT_GATE,
                                      .curve = ACTIVATION_SILU,
                                      .matrices = {toy_add_tensor(toy, types[2], WIDTH, HIDDEN),
                                                   toy_add_tensor(toy, types[0], WIDTH, HIDDEN)}});
        plan_add_project(&builder,
                         (project_op){hidden, x, .ending = PROJECT_ADD,
                                      .matrices = {toy_add_tensor(toy, types[3], HIDDEN, WIDTH)}});
    }
    plan_add_project(
        &builder, (project_op){x, logits, add_norm(toy, WIDTH),
                               .matrices = {toy_add_tensor(toy, types[1], WIDTH, TOY_VOCABULARY)}});
    assert_true(plan_builder_finish(&builder, logits, &toy->forward, NULL));
}

void toy_free(toy_model *toy) {
    plan_free(&toy->forward);
    for (int i = 0; i < toy->tensor_count; i++)
        free((void *)toy->tensors[i].data);
}

double relative_error(const float *got, const float *wanted, size_t count) {
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(got[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    return sqrt(error / size);
}
