// The memory budget. Sizes are doubles, which a model's wild dimensions cannot overflow.
#include "engine/fit.h"

#include <stdio.h>

#include "cache/cache.h"

enum {
    SMALLEST_CONTEXT = 512,
    TYPICAL_CONTEXT = 16384, // what must fit beside widened weights, if no context was asked for
    POOL_CONTEXTS = 64,      // a pool larger than this many contexts would seldom be reused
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

static double context_bytes(const backend_memory *memory, int32_t context) {
    int32_t pages = DIV_UP(context, KV_PAGE_TOKENS);
    return (double)memory->kv_page * pages;
}

static double total_bytes(const backend_memory *memory, int32_t context) {
    return fixed_bytes(memory) + context_bytes(memory, context);
}

// Scratch may depend on the context, so each context is estimated afresh.
static bool estimate(const fit_request *request, backend_config *config, int32_t context,
                     backend_memory *memory, brisk_error *error) {
    config->context_tokens = context;
    return request->class->estimate(request->model, config, memory, error);
}

// The longest context of whole pages, below `limit`, within the budget; 0 if there is none.
static int32_t longest_context(const fit_request *request, backend_config config, int32_t limit,
                               double budget) {
    int32_t fitting = 0;
    for (int32_t failing = DIV_UP(limit, KV_PAGE_TOKENS); failing - fitting > 1;) {
        int32_t pages = (fitting + failing) / 2;
        backend_memory memory;
        if (estimate(request, &config, pages * KV_PAGE_TOKENS, &memory, NULL) &&
            total_bytes(&memory, pages * KV_PAGE_TOKENS) <= budget)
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

static int32_t pool_pages(const backend_memory *memory, int32_t context, double budget) {
    int32_t context_pages = DIV_UP(context, KV_PAGE_TOKENS);
    int32_t most = MIN(context_pages * POOL_CONTEXTS, FIT_MAX_CONTEXT / KV_PAGE_TOKENS);
    double share = (budget - fixed_bytes(memory)) * POOL_SHARE / (double)MAX(memory->kv_page, 1);
    return (int32_t)MAX(MIN(share, most), cache_most_pages(context, KV_PAGE_TOKENS));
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
    if (!estimate(request, config, asked ? context : MIN(context, TYPICAL_CONTEXT), memory, error))
        return false;
    config->compact = total_bytes(memory, config->context_tokens) > available * WIDENING_SHARE;
    result->forgone_widening = config->compact ? memory->widening : 0;

    if (!estimate(request, config, context, memory, error))
        return false;
    if (!asked && total_bytes(memory, context) > budget) {
        int32_t longest = longest_context(request, *config, context, budget);
        context = MAX(longest, MIN(context, SMALLEST_CONTEXT));
        if (!estimate(request, config, context, memory, error))
            return false;
    }
    if (total_bytes(memory, context) > available)
        return refuse(request, config, memory, error);
    result->tight = total_bytes(memory, context) > budget;
    config->kv_pages = pool_pages(memory, context, budget);
    return true;
}
