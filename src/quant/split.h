// Each format's quant_format.split.
#pragma once

#include "quant/quant.h"

typedef void split_fn(const void *blocks, size_t block_count, const quant_parts *out);

split_fn split_q4_0, split_q4_1, split_q5_0, split_q5_1, split_q8_0, split_mxfp4;
split_fn split_q2_k, split_q3_k, split_q4_k, split_q5_k, split_q6_k, split_iq4_xs;
split_fn split_iq3_s, split_iq3_xxs, split_iq2_xxs, split_iq2_xs, split_iq2_s;
split_fn split_iq1_s, split_iq1_m;
