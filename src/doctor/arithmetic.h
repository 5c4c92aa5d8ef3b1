// Measuring the CPU's kernels on made-up weights that stay in the cache. Of a config, only threads,
// kernels, compact and the KV types count.
#pragma once

#include "doctor/probe.h"
#include "plan/backend.h"

// Multiply-adds a second.
typedef struct arithmetic_rate {
    double one_row;   // as in decoding, when unpacking the weights is much of the work
    double many_rows; // as in prefill
} arithmetic_rate;

bool probe_products(quant_type format, const backend_config *config, const probe_control *control,
                    arithmetic_rate *rate, brisk_error *error);
// With heads in the shape of `like`.
bool probe_attention(const attend_op *like, const backend_config *config,
                     const probe_control *control, arithmetic_rate *rate, brisk_error *error);
// The seconds that an op takes however small it is, to start its threads and wait for them.
bool probe_op_overhead(const backend_config *config, const probe_control *control, double *seconds,
                       brisk_error *error);
