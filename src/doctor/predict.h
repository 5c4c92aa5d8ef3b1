// Predicting a step's time from the probes and a model's shapes, without running the model.
#pragma once

#include "doctor/arithmetic.h"
#include "doctor/cost.h"

// What the machine should give a model: with the best kernels, and no more threads than cores.
typedef struct predictor {
    const plan *model;
    backend_config config;
    double bandwidth;
    double gpu_bandwidth; // for the caller to set, if the engine uses one
    double op_seconds;
    arithmetic_rate products[QUANT_TYPE_LIMIT]; // for the formats that the model has
    arithmetic_rate attention;
} predictor;

// Probes the arithmetic that the engine's model needs, on so many threads.
bool predictor_init(predictor *out, const brisk_engine *engine, int threads, double bandwidth,
                    const probe_control *control, brisk_error *error);

typedef struct prediction {
    double seconds;
    bool memory_bound; // otherwise arithmetic is the limit
} prediction;

prediction predict_step(const predictor *rates, step_shape shape);
// Seconds for steps of which only the totals and the greatest depth are known. It errs on the long
// side, however the rows fell into steps and sequences.
double predict_steps(const predictor *rates, int64_t steps, int64_t rows, int32_t depth);
