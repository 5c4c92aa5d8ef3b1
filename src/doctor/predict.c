#include "doctor/predict.h"

#include "engine/engine.h"

static const step_shape ONE_TOKEN = {.streams = 1, .tokens = 1};

static const attend_op *first_attention(const plan *forward) {
    for (const op *next = forward->ops; next < forward->ops + forward->op_count; next++)
        if (next->kind == OP_ATTEND)
            return &next->attend;
    return NULL;
}

bool predictor_init(predictor *out, const brisk_engine *engine, int threads, double bandwidth,
                    const probe_control *control, brisk_error *error) {
    *out = (predictor){
        .model = &engine->loaded->forward, .config = engine->config, .bandwidth = bandwidth};
    out->config.threads = threads;
    out->config.kernels = NULL;
    step_cost token = cost_of_step(out->model, &out->config, ONE_TOKEN);
    for (quant_type format = 0; format < QUANT_TYPE_LIMIT; format++)
        if (token.products[format] > 0 &&
            !probe_products(format, &out->config, control, &out->products[format], error))
            return false;
    const attend_op *attend = first_attention(out->model);
    return (!attend || probe_attention(attend, &out->config, control, &out->attention, error)) &&
           probe_op_overhead(&out->config, control, &out->op_seconds, error);
}

// The first row pays for unpacking, which later ones need not repeat.
static double arithmetic_seconds(double first_row, double all_rows, arithmetic_rate rate) {
    if (all_rows == 0)
        return 0;
    return MAX(first_row / rate.one_row, all_rows / rate.many_rows);
}

// Reading and arithmetic overlap, but a core that is calculating has fewer reads under way. Half
// of the shorter is hidden behind the longer.
static double overlap(double reading, double arithmetic) {
    return MAX(reading, arithmetic) + MIN(reading, arithmetic) / 2;
}

static prediction predict_on_cpu(const predictor *rates, step_shape shape) {
    step_cost cost = cost_of_step(rates->model, &rates->config, shape);
    step_cost token =
        cost_of_step(rates->model, &rates->config, (step_shape){1, 1, .depth = shape.depth});
    double multiplying = 0;
    for (quant_type format = 0; format < QUANT_TYPE_LIMIT; format++)
        multiplying += arithmetic_seconds(token.products[format], cost.products[format],
                                          rates->products[format]);
    double attending =
        arithmetic_seconds(token.attention * shape.streams, cost.attention, rates->attention);
    double reading_weights = cost.weight_bytes / rates->bandwidth;
    double reading_cache = (cost.bytes - cost.weight_bytes) / rates->bandwidth;
    return (prediction){
        .seconds = overlap(reading_weights, multiplying) + overlap(reading_cache, attending) +
                   rates->model->op_count * rates->op_seconds,
        .memory_bound = reading_weights + reading_cache > multiplying + attending,
    };
}

// The roofline, at the tensor cores' rate on the weakest cards that brisk runs on.
static prediction predict_on_gpu(const predictor *rates, step_shape shape) {
    enum { MULTIPLY_ADDS_PER_CYCLE = 256 };
    step_cost cost = cost_of_step(rates->model, &rates->config, shape);
    double reading = cost.bytes / rates->gpu_bandwidth;
    double multiplying =
        cost.multiply_adds / (rates->config.gpu.cycles_per_second * MULTIPLY_ADDS_PER_CYCLE);
    return (prediction){overlap(reading, multiplying), reading > multiplying};
}

prediction predict_step(const predictor *rates, step_shape shape) {
    prediction cpu = predict_on_cpu(rates, shape);
    if (rates->gpu_bandwidth == 0)
        return cpu;
    prediction gpu = predict_on_gpu(rates, shape);
    double share = (double)rates->config.cpu_layers / rates->model->layers;
    return (prediction){share * cpu.seconds + (1 - share) * gpu.seconds,
                        share > 0 ? cpu.memory_bound : gpu.memory_bound};
}

// Each row after a step's first counts as one more stream at the greatest depth.
double predict_steps(const predictor *rates, int64_t steps, int64_t rows, int32_t depth) {
    enum { MANY = 64 };
    double first_row = predict_step(rates, (step_shape){1, 1, depth}).seconds;
    double later_row = predict_step(rates, (step_shape){MANY, 1, depth}).seconds / MANY;
    return (double)steps * first_row + (double)(rows - steps) * later_row;
}
