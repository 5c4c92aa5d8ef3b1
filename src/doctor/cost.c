#include "doctor/cost.h"

#include <math.h>

#include "backend/backends.h"
#include "engine/engine.h"

// In bytes as the files have them.
typedef struct weight_tally {
    double held;
    double read;
} weight_tally;

// `passes` is how many times the weights are multiplied by, and `share` how much of them is read.
static void add_weights(const tensor *weights, double passes, double share, step_cost *cost,
                        weight_tally *tally) {
    double products = passes * (double)tensor_row_count(weights) * (double)tensor_columns(weights);
    cost->products[weights->type] += products;
    cost->multiply_adds += products;
    tally->held += (double)tensor_size(weights);
    tally->read += share * (double)tensor_size(weights);
}

static void add_project(const project_op *project, double rows, step_cost *cost,
                        weight_tally *tally) {
    bool used = project->adapter == 0;
    for (int m = 0; m < project->matrix_count; m++)
        add_weights(project->matrices[m], used * rows, used, cost, tally);
}

// As if rows chose their experts at random.
static void add_experts(const experts_op *experts, double rows, step_cost *cost,
                        weight_tally *tally) {
    double chance = (double)experts->chosen / experts->count;
    const tensor *stacks[] = {experts->gates, experts->ups, experts->downs};
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        add_weights(stacks[i], rows * chance, 1 - pow(1 - chance, rows), cost, tally);
}

// Each row decays, recalls, updates and reads the state, which a step reads and writes once.
static void add_recurrence(const recur_op *recur, step_shape shape, step_cost *cost) {
    double floats = (double)shape.streams * (double)recur_state_floats(recur);
    cost->attention += 4 * floats * shape.tokens;
    cost->multiply_adds += 4 * floats * shape.tokens;
    cost->bytes += 2 * floats * sizeof(float);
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
    weight_tally tally = {0};
    bool kept = false;
    for (const op *next = forward->ops; next < end; next++) {
        kept |= next + 1 < end && next[1].kind == OP_KEEP_OUTPUTS;
        if (next->kind == OP_PROJECT)
            add_project(&next->project, rows, &cost, &tally);
        else if (next->kind == OP_EXPERTS)
            add_experts(&next->experts, rows, &cost, &tally);
        else if (next->kind == OP_ATTEND)
            add_attention(&next->attend, config, shape, kept, &cost);
        else if (next->kind == OP_RECUR)
            add_recurrence(&next->recur, shape, &cost);
        else if (next->kind == OP_KEEP_OUTPUTS)
            rows = shape.streams;
    }
    cost.weight_bytes = tally.read;
    backend_memory memory;
    if (tally.held > 0 && config->gpu.capability == 0 &&
        cpu_backend.estimate(forward, config, &memory, NULL))
        cost.weight_bytes *= (double)memory.weights / tally.held;
    cost.bytes += cost.weight_bytes;
    return cost;
}

step_cost cost_of_engine_step(const brisk_engine *engine, step_shape shape) {
    return cost_of_step(&engine->loaded->forward, &engine->config, shape);
}
