// What runs a plan. One thread drives a backend, and a step allocates nothing.
#pragma once

#include "base/gpu.h"
#include "plan/batch.h"
#include "plan/plan.h"

// Part of the name of every page saved to disk. Raise it with any change that gives the same model
// and tokens other bytes in a KV page: to a kernel, a quantiser or the page's layout.
enum { KV_ARITHMETIC_VERSION = 2 };

typedef struct backend backend;

typedef struct backend_config {
    int threads;
    const char *kernels; // NULL for the best that the machine can run
    int32_t max_rows;    // of a batch
    int32_t max_outputs;
    int32_t context_tokens; // of a sequence
    int32_t kv_pages;       // reserved at once and committed as they are first written
    int32_t window_pages;   // likewise; with 0, layers with a window use kv_pages as the others do
    int32_t states;         // likewise
    quant_type key_type;    // QUANT_F16 or QUANT_Q8_0
    quant_type value_type;
    bool compact; // never trade memory for speed by widening weights
    // For the CUDA backend.
    cuda_device gpu;
    int32_t cpu_layers;        // the first so many stay on the CPU
    int32_t cpu_expert_layers; // and so do the experts of the first so many
} backend_config;

// From the names that users give; NULL is f16.
bool backend_config_set_kv_types(backend_config *config, const char *key_type,
                                 const char *value_type, brisk_error *error);

static inline int32_t backend_page_count(const backend_config *config, page_kind kind) {
    return kind == PAGE_FULL     ? config->kv_pages
           : kind == PAGE_WINDOW ? config->window_pages
                                 : config->states;
}

static inline page_kind attend_page_kind(const attend_op *attend, const backend_config *config) {
    return attend->window > 0 && config->window_pages > 0 ? PAGE_WINDOW : PAGE_FULL;
}

// In bytes. None of it depends on how many pages there are, and a page may have 0 bytes.
typedef struct backend_memory {
    size_t weights;
    size_t widening; // the part of weights that `compact` would save
    size_t scratch;
    size_t page[PAGE_KINDS];
    // On the GPU. Only the last is also counted above, as a part of each page.
    size_t gpu_weights;
    size_t gpu_scratch;
    size_t gpu_page[PAGE_KINDS];
} backend_memory;

typedef struct backend_class {
    const char *device;
    bool (*estimate)(const plan *model, const backend_config *config, backend_memory *memory,
                     brisk_error *error);
    // The plan and its tensors must outlive the backend.
    backend *(*open)(const plan *model, const backend_config *config, brisk_error *error);
    void (*close)(backend *self);
    // The batch must stay unchanged until wait returns.
    bool (*submit)(backend *self, const batch *work, brisk_error *error);
    // Logits, [output_count][vocabulary_size], which the caller may overwrite. Valid until the
    // next submit; NULL on failure.
    float *(*wait)(backend *self, brisk_error *error);
    // Between steps, these copy a whole page to or from backend_memory.page[kind] bytes of host
    // memory, in the backend's own layout. They are done with those bytes when they return. Reading
    // keys and values gives the first `slots` and blanks the rest, which hold others' leavings.
    bool (*read_page)(backend *self, page_kind kind, int32_t page, int32_t slots, void *bytes,
                      brisk_error *error);
    bool (*write_page)(backend *self, page_kind kind, int32_t page, const void *bytes,
                       brisk_error *error);
} backend_class;

// The first member of each backend's own struct.
struct backend {
    const backend_class *class;
    const char *kernels;        // the set in use
    const char *kernels_reason; // why that one, as a phrase for the start-up report
    // NULL unless it follows pick rules. After wait, each such output's token, or PICK_FAILED if
    // its logits were not finite.
    const int32_t *picked;
    double busy_seconds; // that a GPU has spent on steps, by its own clock
    bool lost;           // the device has failed for good
};
