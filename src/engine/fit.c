// The memory budget. Sizes are doubles, which a model's wild dimensions cannot overflow.
#include "engine/fit.h"

#include <stdio.h>

#include "cache/cache.h"
#include "engine/draft_model.h"

enum {
    SMALLEST_CONTEXT = 512,
    TYPICAL_CONTEXT = 16384,  // what must fit beside widened weights, if no context was asked for
    POOL_CONTEXTS = 64,       // a pool larger than this many contexts would seldom be reused
    GPU_LEAST_CONTEXT = 4096, // layers leave the GPU to make room for this, if none was asked for
    GPU_STEP_ROWS = 2048,     // tensor cores need longer steps than a CPU to reach their speed
    GPU_RESERVE = 512 << 20,  // for the driver's code and graphs, but at most an eighth
    WINDOW_SLACK = 4 * KV_PAGE_TOKENS, // a context that is not this much longer gains nothing
    LEAST_STATES = 6,                  // for one sequence, where it resumed from, and its marks
    POOL_WINDOWS = 2,                  // at most, for each sequence that can run
    POOL_STATES = 4,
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

static double page_bytes(const backend_memory *memory, page_kind kind) {
    return (double)(memory->page[kind] - memory->gpu_page[kind]);
}

double fit_pool_bytes(const backend_config *config, const backend_memory *memory, bool on_gpu) {
    double bytes = 0;
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++)
        bytes += (on_gpu ? (double)memory->gpu_page[kind] : page_bytes(memory, kind)) *
                 backend_page_count(config, kind);
    return bytes;
}

// Until the pools are sized, config has the fewest pages of each kind that its context needs.
static void set_context(const plan *forward, backend_config *config, int32_t context) {
    cache_shape shape = {
        .page_tokens = KV_PAGE_TOKENS, .window = forward->window, .max_rows = config->max_rows};
    bool slides =
        forward->window > 0 && context - config->max_rows - WINDOW_SLACK > forward->window;
    config->context_tokens = context;
    config->kv_pages = cache_most_pages(context, KV_PAGE_TOKENS);
    config->window_pages = slides ? cache_most_window_pages(&shape, context) : 0;
    config->states = forward->state_layers > 0 ? LEAST_STATES : 0;
}

static double context_bytes(const backend_config *config, const backend_memory *memory) {
    backend_config uncut = *config;
    uncut.kv_pages = DIV_UP(config->context_tokens, KV_PAGE_TOKENS);
    return fit_pool_bytes(&uncut, memory, false);
}

static double total_bytes(const backend_config *config, const backend_memory *memory) {
    return fixed_bytes(memory) + context_bytes(config, memory);
}

// What the GPU has left beside the pools, which are all reserved at once. 0 without a GPU.
static double gpu_spare(const backend_config *config, const backend_memory *memory) {
    double unused = (double)config->gpu.free_memory;
    return unused - MIN(unused / 8, GPU_RESERVE) - (double)memory->gpu_weights -
           (double)memory->gpu_scratch - fit_pool_bytes(config, memory, true);
}

static bool fits(const backend_config *config, const backend_memory *memory, double budget) {
    return total_bytes(config, memory) <= budget && gpu_spare(config, memory) >= 0;
}

static bool add_draft(const fit_request *request, const backend_config *config,
                      backend_memory *memory, brisk_error *error) {
    backend_config own = draft_model_config(request->draft, config);
    backend_memory more;
    if (!request->class->estimate(request->draft, &own, &more, error))
        return false;
    memory->weights += more.weights;
    memory->widening += more.widening;
    memory->scratch += more.scratch + (size_t)page_bytes(&more, PAGE_STATE) * own.states;
    memory->page[PAGE_FULL] += more.page[PAGE_FULL];
    memory->gpu_weights += more.gpu_weights;
    memory->gpu_scratch += more.gpu_scratch + more.gpu_page[PAGE_STATE] * own.states;
    memory->gpu_page[PAGE_FULL] += more.gpu_page[PAGE_FULL];
    return true;
}

// Scratch may depend on the context, so each context is estimated afresh.
static bool estimate(const fit_request *request, backend_config *config, int32_t context,
                     backend_memory *memory, brisk_error *error) {
    set_context(request->model, config, context);
    return request->class->estimate(request->model, config, memory, error) &&
           (!request->draft || add_draft(request, config, memory, error));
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
        format_size(total_bytes(config, memory)).text, format_size((double)memory->weights).text,
        format_size((double)memory->scratch).text, format_size(context_bytes(config, memory)).text,
        context, format_size(available).text, fix);
    if (error)
        error->status = BRISK_OUT_OF_MEMORY;
    return false;
}

static bool has_experts(const plan *forward) {
    for (int i = 0; i < forward->op_count; i++)
        if (forward->ops[i].kind == OP_EXPERTS)
            return true;
    return false;
}

// Experts go first: they are most of the weights, and a token reads only a few of them.
static void move_to_cpu(const plan *forward, backend_config *config) {
    if (has_experts(forward) && config->cpu_expert_layers < forward->layers)
        config->cpu_expert_layers = MAX(config->cpu_expert_layers, config->cpu_layers) + 1;
    else
        config->cpu_layers++;
}

// Moves parts of the model to the CPU until the rest fits on the GPU.
static bool fit_layers(const fit_request *request, backend_config *config, int32_t context,
                       fit_result *result, brisk_error *error) {
    int32_t layers = request->model->layers, cpu_rows = config->max_rows;
    config->cpu_layers = request->gpu_layers > 0 ? MAX(layers - request->gpu_layers, 0) : 0;
    double spare = 0;
    for (; config->cpu_layers < layers; move_to_cpu(request->model, config)) {
        config->max_rows =
            config->cpu_layers + config->cpu_expert_layers == 0 ? GPU_STEP_ROWS : cpu_rows;
        // Layers that share keys cannot be parted.
        if (!estimate(request, config, context, &result->memory, error))
            return spare < 0 &&
                   error_prefix(error, "the GPU's memory is %s short", format_size(-spare).text);
        spare = gpu_spare(config, &result->memory);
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

// Memory for the pools on the CPU or the GPU.
typedef struct pool_budget {
    double share; // of each pool
    double left;  // beyond what the pools have so far
} pool_budget;

static double pages_within(const pool_budget *budget, double bytes, int32_t least) {
    return bytes > 0 ? MIN(budget->share / bytes, least + budget->left / bytes) : INT32_MAX;
}

// Each kind of page that takes memory gets an equal share, as far as it can use that.
static void size_pools(backend_config *config, const backend_memory *memory, double budget) {
    int32_t *counts[PAGE_KINDS] = {&config->kv_pages, &config->window_pages, &config->states};
    int32_t contexts = MIN(DIV_UP(config->context_tokens, KV_PAGE_TOKENS) * POOL_CONTEXTS,
                           FIT_MAX_CONTEXT / KV_PAGE_TOKENS);
    int32_t most[PAGE_KINDS] = {
        contexts, MIN(config->window_pages * POOL_WINDOWS * config->max_outputs, contexts),
        config->states > 0 ? POOL_STATES * config->max_outputs : 0};
    int kinds = 0;
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++)
        kinds += *counts[kind] > 0 && memory->page[kind] > 0;
    double share = POOL_SHARE / MAX(kinds, 1);
    double room = budget - fixed_bytes(memory), gpu_left = gpu_spare(config, memory);
    pool_budget host = {room * share, room - fit_pool_bytes(config, memory, false)};
    pool_budget gpu = {(gpu_left + fit_pool_bytes(config, memory, true)) * share, gpu_left};
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++) {
        int32_t least = *counts[kind];
        double bytes = page_bytes(memory, kind), gpu_bytes = (double)memory->gpu_page[kind];
        double pages = MIN(pages_within(&host, bytes, least), pages_within(&gpu, gpu_bytes, least));
        *counts[kind] = (int32_t)MAX(MIN(pages, most[kind]), least);
        host.left -= bytes * (*counts[kind] - least);
        gpu.left -= gpu_bytes * (*counts[kind] - least);
    }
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
    config->compact = total_bytes(config, memory) > available * WIDENING_SHARE;
    result->forgone_widening = config->compact ? memory->widening : 0;

    if (!estimate(request, config, context, memory, error))
        return false;
    if (!asked && !fits(config, memory, budget)) {
        int32_t longest = longest_context(request, *config, context, budget);
        context = MAX(longest, MIN(context, SMALLEST_CONTEXT));
        if (!estimate(request, config, context, memory, error))
            return false;
    }
    if (total_bytes(config, memory) > available)
        return refuse(request, config, memory, error);
    result->tight = total_bytes(config, memory) > budget;
    size_pools(config, memory, budget);
    return true;
}
