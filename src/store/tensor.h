// A tensor in a mapped model file. Immutable once the model is open, so any thread may read it.
#pragma once

#include "quant/quant.h"

enum { TENSOR_MAX_DIMS = 4 };

typedef struct tensor {
    const char *name;
    quant_type type;        // what readers get
    quant_type stored_type; // what the file holds; differs when quantising on load
    int dim_count;
    int64_t dims[TENSOR_MAX_DIMS];  // fastest first, as in GGUF; unused ones are 1
    const uint8_t *data;            // in stored_type
    bool mapped;                    // data lies in a file mapping
    const struct tensor_view *view; // unless NULL, it stands in for data
} tensor;

// Shows a file's matrices in another arrangement, without copying them.
typedef struct tensor_view {
    // One that holds every matrix of the stack, or one for each. They are not views.
    const tensor *const *sources;
    int source_count;
    const int32_t *rows;    // of a source's matrix, for each of the view's; NULL for the same
    const int32_t *columns; // likewise; for floats only
    bool transposed;        // a source's matrix has the view's rows as columns; for floats only
    // Unless NULL, the source is MXFP4 as safetensors has it: codes in order, and scales here.
    const uint8_t *exponents;
} tensor_view;

// Whether readers get something other than the file's bytes.
static inline bool tensor_is_converted(const tensor *source) {
    return source->type != source->stored_type || source->view;
}

static inline int64_t tensor_columns(const tensor *source) {
    return source->dims[0];
}

static inline int64_t tensor_row_count(const tensor *source) {
    return source->dims[1] * source->dims[2] * source->dims[3];
}

// Bytes in `type`.
size_t tensor_row_size(const tensor *source);
size_t tensor_size(const tensor *source);

// Rows in `type`: a pointer into the file or, when they need converting, to scratch, which has
// room for count * tensor_row_size bytes.
const void *tensor_rows(const tensor *source, int64_t first, int64_t count, void *scratch);
// One row as floats, with the values that `type` gives.
void tensor_decode_row(const tensor *source, int64_t row, float *values);
// Takes rows that have been copied out of the resident set. They can still be read.
void tensor_evict_rows(const tensor *source, int64_t first, int64_t count);
