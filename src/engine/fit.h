// Fitting a model, its context and its pools of pages into memory, before anything is allocated.
#pragma once

#include "plan/backend.h"

enum { FIT_MAX_CONTEXT = 1 << 24 };

typedef struct fit_request {
    const backend_class *class;
    const plan *model;
    int32_t trained_context;
    int32_t asked_context; // or 0
    uint64_t available;    // bytes
    int32_t gpu_layers;    // the most, for the CUDA backend; 0 or less for all
    const plan *draft;     // or NULL; it has as many pages, and all its layers on the same device
} fit_request;

typedef struct fit_result {
    backend_memory memory;
    size_t forgone_widening; // bytes that faster weights would have taken
    bool tight;              // it fits only by using the share left for everything else
    double gpu_shortfall;    // bytes more that would hold every layer, if any do not fit
} fit_result;

// Sets config's context_tokens, pages and compact, and for a GPU its max_rows and what stays on the
// CPU.
bool fit_memory(const fit_request *request, backend_config *config, fit_result *result,
                brisk_error *error);

// Of all the pages of every kind, in the host's memory or the GPU's.
double fit_pool_bytes(const backend_config *config, const backend_memory *memory, bool on_gpu);

typedef struct size_text {
    char text[24];
} size_text;

// Such as "1.4 GiB".
size_text format_size(double bytes);
