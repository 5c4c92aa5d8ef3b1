#include "doctor/cost.h"

#include "backend/backends.h"
#include "engine/engine.h"

static double add_products(const project_op *project, double rows, step_cost *cost) {
    double file_bytes = 0;
    for (int m = 0; m < project->matrix_count; m++) {
        const tensor *matrix = project->matrices[m];
        double products = rows * (double)tensor_row_count(matrix) * (double)tensor_columns(matrix);
        cost->products[matrix->type] += products;
        cost->multiply_adds += products;
        file_bytes += (double)tensor_size(matrix);
    }
    return file_bytes;
}

// The keys that rows at positions below `end` see, added up.
static double keys_seen_before(double end, int window) {
    double growing = window ? MIN(end, window) : end;
    return growing * (growing + 1) / 2 + (end - growing) * window;
}

static void add_attention(const attend_op *attend, const backend_config *config, step_shape shape,
                          bool last_row_only, step_cost *cost) {
    double end = (double)shape.depth + shape.tokens;
    double first = last_row_only ? end - 1 : shape.depth;
    double pairs = keys_seen_before(end, attend->window) - keys_seen_before(first, attend->window);
    double products = shape.streams * pairs * attend->heads * attend->head_size * 2;
    cost->attention += products;
    cost->multiply_adds += products;

    enum { BLOCK = 32 };
    double value_bytes =
        (double)(quant_size(config->key_type, BLOCK) + quant_size(config->value_type, BLOCK)) /
        BLOCK;
    double keys = attend->window ? MIN(end, end - first - 1 + attend->window) : end;
    cost->bytes += shape.streams * keys * attend->kv_heads * attend->head_size * value_bytes;
}

step_cost cost_of_step(const plan *forward, const backend_config *config, step_shape shape) {
    step_cost cost = {0};
    double rows = (double)shape.streams * shape.tokens;
    const op *end = forward->ops + forward->op_count;
    for (const op *next = forward->ops; next < end; next++) {
        if (next->kind == OP_PROJECT)
            cost.weight_bytes += add_products(&next->project, rows, &cost);
        else if (next->kind == OP_ATTEND)
            add_attention(&next->attend, config, shape,
                          next + 1 < end && next[1].kind == OP_KEEP_OUTPUTS, &cost);
        else if (next->kind == OP_KEEP_OUTPUTS)
            rows = shape.streams;
    }
    backend_memory memory;
    if (config->gpu.capability == 0 && cpu_backend.estimate(forward, config, &memory, NULL))
        cost.weight_bytes = (double)memory.weights;
    cost.bytes += cost.weight_bytes;
    return cost;
}

step_cost cost_of_engine_step(const brisk_engine *engine, step_shape shape) {
    return cost_of_step(&engine->loaded->forward, &engine->config, shape);
}
