// Each format's quant_format.encode.
#pragma once

#include "quant/quant.h"

typedef void encode_fn(const float *values, size_t block_count, void *blocks);

encode_fn encode_f32, encode_f16, encode_bf16;
encode_fn encode_q4_0, encode_q4_1, encode_q5_0, encode_q5_1, encode_q8_0;
encode_fn encode_q4_k, encode_q5_k, encode_q6_k;
