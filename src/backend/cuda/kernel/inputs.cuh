// Reads a projection's input.
#pragma once

#include "backend/cuda/kernel/warp.cuh"

// The last chunk is padded with zeros, as the weights' is.
DEVICE int chunk_count(const input_rows *input) {
    return DIV_UP(input->columns, CHUNK_COLUMNS);
}

// Four columns, times the norm's weights. Their own squares are added to *squares.
DEVICE four_floats load_inputs(const input_rows *input, int row, int column, four_floats *squares) {
    int within = MIN(column, input->columns - LOAD_FLOATS);
    four_floats values = load_floats(row_at(input->rows, row) + within) * (float)(within == column);
    *squares += values * values;
    return input->norm.weights ? values * load_floats(input->norm.weights + within) : values;
}

DEVICE float input_factor(const input_rows *input, float squares) {
    return input->norm.weights ? norm_factor(squares, input->columns, input->norm.epsilon) : 1;
}
