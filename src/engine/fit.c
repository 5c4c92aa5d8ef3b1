// The memory budget. Sizes are doubles, which a model's wild dimensions cannot overflow.
#include "engine/fit.h"

#include <stdio.h>

#include "cache/cache.h"

enum {
    SMALLEST_CONTEXT = 512,
    TYPICAL_CONTEXT = 16384,  // what must fit beside widened weights, if no context was asked for
    POOL_CONTEXTS = 64,       // a pool larger than this many contexts would seldom be reused
    GPU_LEAST_CONTEXT = 4096, // layers leave the GPU to make room for this, if none was asked for
    GPU_STEP_ROWS = 2048,     // tensor cores need longer steps than a CPU to reach their speed
    GPU_RESERVE = 512 << 20,  // for the driver's code and graphs, but at most an eighth
};

#define USABLE_SHARE 0.9    // of available memory; the rest is for requests and other programs
#define WIDENING_SHARE 0.75 // that a model may take and still trade memory for speed
#define POOL_SHARE 0.5      // of what the weights and scratch leave

size_text format_size(double bytes) {
    size_text out;
    if (bytes >= 0x1p30)
        snprintf(out.text, sizeof out.text, "%.1f GiB", bytes / 0x1p30);
    else if (bytes >= 0x1p20)
        snprintf(out.text, sizeof out.text, "%.0f MiB", bytes / 0x1p20);
    else
        snprintf(out.text, sizeof out.text, "%.0f KiB", bytes / 0x1p10);
    return out;
}

static double fixed_bytes(const backend_memory *memory) {
    return (double)memory->weights + (double)memory->scratch;
}

static double page_bytes(const backend_memory *memory) {
    return (double)(memory->page[PAGE_FULL] - memory->gpu_page[PAGE_FULL]);
}

static double context_bytes(const backend_memory *memory, int32_t context) {
    int32_t pages = DIV_UP(context, KV_PAGE_TOKENS);
    return page_bytes(memory) * pages;
}

static double total_bytes(const backend_memory *memory, int32_t context) {
    return fixed_bytes(memory) + context_bytes(memory, context);
}

// What the GPU has left beside so many pages, which are all reserved at once. 0 without a GPU.
static double gpu_spare(const backend_config *config, const backend_memory *memory, int32_t pages) {
    double unused = (double)config->gpu.free_memory;
    return unused - MIN(unused / 8, GPU_RESERVE) - (double)memory->gpu_weights -
           (double)memory->gpu_scratch - (double)memory->gpu_page[PAGE_FULL] * pages;
}

static int32_t least_pages(int32_t context) {
    return cache_most_pages(context, KV_PAGE_TOKENS);
}

static bool fits(const backend_config *config, const backend_memory *memory, double budget) {
    int32_t context = config->context_tokens;
    return total_bytes(memory, context) <= budget &&
           gpu_spare(config, memory, least_pages(context)) >= 0;
}

// Scratch may depend on the context, so each context is estimated afresh.
static bool estimate(const fit_request *request, backend_config *config, int32_t context,
                     backend_memory *memory, brisk_error *error) {
    config->context_tokens = context;
    backend_config whole = *config;
    whole.cpu_layers = 0;
    backend_memory more = {0};
    if (!request->class->estimate(request->model, config, memory, error) ||
        (request->draft && !request->class->estimate(request->draft, &whole, &more, error)))
        return false;
    memory->weights += more.weights;
    memory->widening += more.widening;
    memory->scratch += more.scratch;
    memory->page[PAGE_FULL] += more.page[PAGE_FULL];
    memory->gpu_weights += more.gpu_weights;
    memory->gpu_scratch += more.gpu_scratch;
    memory->gpu_page[PAGE_FULL] += more.gpu_page[PAGE_FULL];
    return true;
}

// The longest context of whole pages, below `limit`, within the budget; 0 if there is none.
static int32_t longest_context(const fit_request *request, backend_config config, int32_t limit,
                               double budget) {
    int32_t fitting = 0;
    for (int32_t failing = DIV_UP(limit, KV_PAGE_TOKENS); failing - fitting > 1;) {
        int32_t pages = (fitting + failing) / 2;
        backend_memory memory;
        if (estimate(request, &config, pages * KV_PAGE_TOKENS, &memory, NULL) &&
            fits(&config, &memory, budget))
            fitting = pages;
        else
            failing = pages;
    }
    return fitting * KV_PAGE_TOKENS;
}

static bool refuse(const fit_request *request, const backend_config *config,
                   const backend_memory *memory, brisk_error *error) {
    int32_t context = config->context_tokens;
    double available = (double)request->available;
    int32_t longest = longest_context(request, *config, context, available * USABLE_SHARE);
    bool context_at_fault = request->asked_context > 0 && longest > 0;
    char fix[96] = "free some memory, or use a smaller model or quantisation";
    if (context_at_fault)
        snprintf(fix, sizeof fix, "ask for a context of %d tokens or fewer", longest);
    error_field(
        error, context_at_fault ? "context_tokens" : "",
        "the model needs %s of memory (%s of weights, %s of scratch and %s for a context "
        "of %d tokens) but %s is available; %s",
        format_size(total_bytes(memory, context)).text, format_size((double)memory->weights).text,
        format_size((double)memory->scratch).text, format_size(context_bytes(memory, context)).text,
        context, format_size(available).text, fix);
    if (error)
        error->status = BRISK_OUT_OF_MEMORY;
    return false;
}

// Moves layers to the CPU until the rest fit on the GPU.
static bool fit_layers(const fit_request *request, backend_config *config, int32_t context,
                       fit_result *result, brisk_error *error) {
    int32_t layers = request->model->kv_layers, cpu_rows = config->max_rows;
    int32_t first = request->gpu_layers > 0 ? MAX(layers - request->gpu_layers, 0) : 0;
    double spare = 0;
    for (config->cpu_layers = first; config->cpu_layers < layers; config->cpu_layers++) {
        config->max_rows = config->cpu_layers == 0 ? GPU_STEP_ROWS : cpu_rows;
        if (!estimate(request, config, context, &result->memory, error))
            return false;
        spare = gpu_spare(config, &result->memory, least_pages(context));
        if (spare >= 0)
            return true;
        result->gpu_shortfall = MAX(result->gpu_shortfall, -spare);
    }
    return error_set(error, BRISK_OUT_OF_MEMORY,
                     "%s has %s of memory free, which is %s too little for even one layer; stop "
                     "what else uses it, or ask for a smaller context",
                     config->gpu.name, format_size((double)config->gpu.free_memory).text,
                     format_size(-spare).text);
}

static int32_t pool_pages(const backend_config *config, const backend_memory *memory,
                          double budget) {
    int32_t context = config->context_tokens;
    int32_t context_pages = DIV_UP(context, KV_PAGE_TOKENS);
    int32_t most = MIN(context_pages * POOL_CONTEXTS, FIT_MAX_CONTEXT / KV_PAGE_TOKENS);
    double share = (budget - fixed_bytes(memory)) * POOL_SHARE / MAX(page_bytes(memory), 1);
    if (memory->gpu_page[PAGE_FULL] > 0)
        share = MIN(share, gpu_spare(config, memory, 0) * POOL_SHARE /
                               (double)memory->gpu_page[PAGE_FULL]);
    return (int32_t)MAX(MIN(share, most), least_pages(context));
}

bool fit_memory(const fit_request *request, backend_config *config, fit_result *result,
                brisk_error *error) {
    *result = (fit_result){0};
    backend_memory *memory = &result->memory;
    double available = (double)request->available;
    double budget = available * USABLE_SHARE;
    bool asked = request->asked_context > 0;
    int32_t context =
        asked ? request->asked_context : MIN(request->trained_context, FIT_MAX_CONTEXT);

    config->compact = false;
    if (config->gpu.capability > 0 &&
        !fit_layers(request, config, asked ? context : MIN(context, GPU_LEAST_CONTEXT), result,
                    error))
        return false;
    if (!estimate(request, config, asked ? context : MIN(context, TYPICAL_CONTEXT), memory, error))
        return false;
    config->compact = total_bytes(memory, config->context_tokens) > available * WIDENING_SHARE;
    result->forgone_widening = config->compact ? memory->widening : 0;

    if (!estimate(request, config, context, memory, error))
        return false;
    if (!asked && !fits(config, memory, budget)) {
        int32_t longest = longest_context(request, *config, context, budget);
        context = MAX(longest, MIN(context, SMALLEST_CONTEXT));
        if (!estimate(request, config, context, memory, error))
            return false;
    }
    if (total_bytes(memory, context) > available)
        return refuse(request, config, memory, error);
    result->tight = total_bytes(memory, context) > budget;
    config->kv_pages = pool_pages(config, memory, budget);
    return true;
}
