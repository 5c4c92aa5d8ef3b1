#include "engine/embed_fit.h"

enum {
    CPU_STEP_ROWS = 512,
    GPU_STEP_ROWS = 4096,
    ROWS_FOR_EACH_TEXT = 8, // a batch of shorter texts is not filled
    SMALLEST_CONTEXT = 512,
};

#define USABLE_SHARE 0.8 // of the memory that is available

int32_t embed_long_pages(const backend_config *config) {
    int32_t context = config->context_tokens;
    return context > config->max_rows ? DIV_UP(context, KV_PAGE_TOKENS) : 0;
}

// A decoder's pages are far larger than an encoder's, which serve one layer at a time.
int32_t embed_most_texts(const embedding_model *source, const backend_config *config) {
    int32_t rows = source->body->forward.is_encoder ? config->max_rows : CPU_STEP_ROWS / 2;
    return rows / ROWS_FOR_EACH_TEXT;
}

static void set_sizes(const embedding_model *source, int32_t context, backend_config *config) {
    const plan *forward = &source->body->forward;
    int32_t rows = config->gpu.capability > 0 ? GPU_STEP_ROWS : CPU_STEP_ROWS;
    config->context_tokens = context;
    config->max_rows = forward->is_encoder ? MAX(rows, context) : rows;
    int32_t texts = embed_most_texts(source, config);
    config->max_outputs = source->pooling == POOLING_MEAN ? config->max_rows : texts;
    config->kv_pages = embed_long_pages(config) + config->max_rows / KV_PAGE_TOKENS + texts;
    config->states = forward->state_layers > 0 ? texts + 1 : 0;
}

// In the place that has more of the model, which is all that can be short.
static bool fits(const backend_memory *memory, const backend_config *config, double available,
                 brisk_error *error) {
    bool on_gpu = config->gpu.capability > 0;
    double needed = on_gpu ? (double)(memory->gpu_weights + memory->gpu_scratch)
                           : (double)(memory->weights + memory->scratch);
    needed += fit_pool_bytes(config, memory, on_gpu);
    available = on_gpu ? (double)config->gpu.free_memory : available;
    return needed <= available * USABLE_SHARE ||
           error_set(error, BRISK_OUT_OF_MEMORY,
                     "with a context of %d tokens, the model needs %s of the %s of %smemory that "
                     "is available, which is too much; use a smaller context or quantisation",
                     config->context_tokens, format_size(needed).text, format_size(available).text,
                     on_gpu ? "GPU " : "");
}

bool embed_fit(const embedding_model *source, const fit_request *request, backend_config *config,
               fit_result *result, brisk_error *error) {
    int32_t asked = request->asked_context;
    if (asked > source->most_tokens)
        return error_field(error, "context_tokens",
                           "the model has positions for only %d tokens; ask for no more than that",
                           source->most_tokens);
    *result = (fit_result){0};
    for (int32_t context = asked ? asked : request->trained_context;; context /= 2) {
        set_sizes(source, context, config);
        if (!request->class->estimate(request->model, config, &result->memory, error))
            return false;
        bool is_last = asked || context <= SMALLEST_CONTEXT;
        bool fitted =
            fits(&result->memory, config, (double)request->available, is_last ? error : NULL);
        if (fitted || is_last)
            return fitted;
    }
}
