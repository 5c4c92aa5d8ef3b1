// The CPU backend: opens, closes, and runs a plan's ops in order.
#include <stdlib.h>

#include "backend/backends.h"
#include "backend/cpu/state.h"
#include "base/cpu_features.h"

static bool describe(cpu_state *cpu, const plan *model, const backend_config *config,
                     backend_memory *memory, brisk_error *error) {
    *cpu = (cpu_state){.base.class = &cpu_backend, .model = model, .config = *config};
    cpu->config.threads = MAX(config->threads, 1);
    cpu->set = kernel_set_choose(config->kernels, cpu_features(), error);
    if (!cpu->set)
        return false;
    cpu->kernels = cpu->set->kernels;
    cpu->streams_unaided = (cpu_features() & (CPU_ZEN | CPU_AVX_VNNI)) == CPU_ZEN; // Zen 4
    cpu->base.kernels = cpu->set->name;
    cpu->base.kernels_reason = config->kernels ? "as asked" : "the fastest that this CPU can run";
    return cpu_describe(cpu, memory, error);
}

static bool estimate(const plan *model, const backend_config *config, backend_memory *memory,
                     brisk_error *error) {
    cpu_state cpu;
    bool described = describe(&cpu, model, config, memory, error);
    free(cpu.ops);
    return described;
}

static void close_backend(backend *self) {
    cpu_state *cpu = (cpu_state *)self;
    if (!cpu)
        return;
    pool_free(cpu->workers);
    region_free(&cpu->weights);
    region_free(&cpu->scratch);
    region_free(&cpu->kv);
    free(cpu->ops);
    free(cpu);
}

static backend *open_backend(const plan *model, const backend_config *config, brisk_error *error) {
    cpu_state *cpu = malloc(sizeof *cpu);
    if (!cpu) {
        error_no_memory(error);
        return NULL;
    }
    backend_memory memory;
    if (describe(cpu, model, config, &memory, error))
        cpu->workers = pool_new(cpu->config.threads, error);
    if (cpu->workers && cpu_load(cpu, &memory, error))
        return &cpu->base;
    close_backend(&cpu->base);
    return NULL;
}

// Each task takes one slice of every copy, which keeps the copies in order.
enum { COPY_SLICE = 256 << 10 };

static void copy_slices(void *context, int task, int thread) {
    (void)thread;
    const cpu_state *cpu = context;
    size_t start = (size_t)task * COPY_SLICE;
    for (int i = 0; i < cpu->work->copy_count; i++) {
        page_copy copy = cpu->work->copies[i];
        memmove(cpu->kv.data + (size_t)copy.to * cpu->page_size + start,
                cpu->kv.data + (size_t)copy.from * cpu->page_size + start,
                MIN(cpu->page_size - start, COPY_SLICE));
    }
}

static bool submit(backend *self, const batch *work, brisk_error *error) {
    cpu_state *cpu = (cpu_state *)self;
    if (work->row_count > cpu->config.max_rows || work->output_count > cpu->config.max_outputs)
        return error_set(error, BRISK_INTERNAL_ERROR, "the batch is larger than was planned for");
    cpu->work = work;
    cpu->row_count = work->row_count;
    if (work->copy_count > 0)
        pool_run(cpu->workers, (int)DIV_UP(cpu->page_size, COPY_SLICE), copy_slices, cpu);
    heads_place_rows(cpu);
    rows_take_inputs(cpu);
    const cpu_op *end = cpu->ops + (work->end_op ? work->end_op : cpu->model->op_count);
    for (const cpu_op *step = cpu->ops + work->first_op; step < end && cpu->row_count > 0; step++) {
        switch (step->source->kind) {
        case OP_EMBED:
            rows_embed(cpu, step);
            break;
        case OP_PROJECT:
            project_run(cpu, step);
            break;
        case OP_ATTEND:
            attention_run(cpu, step, step + 1 < end && step[1].source->kind == OP_KEEP_OUTPUTS);
            break;
        case OP_KEEP_OUTPUTS:
            rows_keep_outputs(cpu, &step->source->keep_outputs);
            break;
        case OP_LAYER_NORM:
            rows_layer_norm(cpu, step);
            break;
        case OP_JOIN_ROWS:
            rows_join(cpu, &step->source->join_rows);
            break;
        default:
            return error_set(error, BRISK_BAD_MODEL, "the CPU backend cannot run this op");
        }
    }
    return true;
}

// The submitting thread is one of the pool's, so the step is already done.
static float *wait_for_logits(backend *self, brisk_error *error) {
    (void)error;
    cpu_state *cpu = (cpu_state *)self;
    return cpu->buffers[cpu->model->logits];
}

static void blank_slots(const cpu_state *cpu, const cpu_op *step, int32_t first, uint8_t *page) {
    static const float zeros[MAX_HEAD_SIZE];
    kv_shape shape = head_shape(cpu, &step->source->attend);
    uint8_t *keys = page + step->kv_offset;
    for (int head = 0; head < step->source->attend.kv_heads; head++, keys += head_page_size(shape))
        for (int slot = first; slot < KV_PAGE_TOKENS; slot++)
            cpu->kernels->store_kv(shape, zeros, zeros, slot, keys, head_values(shape, keys));
}

static bool read_page(backend *self, page_kind kind, int32_t page, int32_t slots, void *bytes,
                      brisk_error *error) {
    (void)kind;
    (void)error;
    const cpu_state *cpu = (cpu_state *)self;
    memcpy(bytes, cpu->kv.data + (size_t)page * cpu->page_size, cpu->page_size);
    for (const cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++)
        if (step->source->kind == OP_ATTEND)
            blank_slots(cpu, step, slots, bytes);
    return true;
}

static bool write_page(backend *self, page_kind kind, int32_t page, const void *bytes,
                       brisk_error *error) {
    (void)kind;
    (void)error;
    cpu_state *cpu = (cpu_state *)self;
    memcpy(cpu->kv.data + (size_t)page * cpu->page_size, bytes, cpu->page_size);
    return true;
}

const backend_class cpu_backend = {
    .device = "CPU",
    .estimate = estimate,
    .open = open_backend,
    .close = close_backend,
    .submit = submit,
    .wait = wait_for_logits,
    .read_page = read_page,
    .write_page = write_page,
};
