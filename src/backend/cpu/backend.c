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
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        region_free(&cpu->pages[kind]);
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

static void run_op(cpu_state *cpu, const cpu_op *step, bool last) {
    switch (step->source->kind) {
    case OP_EMBED:
        rows_embed(cpu, step);
        break;
    case OP_PROJECT:
        project_run(cpu, step);
        break;
    case OP_ATTEND:
        attention_run(cpu, step, !last && step[1].source->kind == OP_KEEP_OUTPUTS);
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
    case OP_COMBINE:
        rows_combine(cpu, step);
        break;
    case OP_EXPERTS:
        experts_run(cpu, step);
        break;
    case OP_RECUR:
        recur_run(cpu, step);
        break;
    }
}

static bool submit(backend *self, const batch *work, brisk_error *error) {
    cpu_state *cpu = (cpu_state *)self;
    if (work->row_count > cpu->config.max_rows || work->output_count > cpu->config.max_outputs)
        return error_set(error, BRISK_INTERNAL_ERROR, "the batch is larger than was planned for");
    cpu->work = work;
    cpu->row_count = work->row_count;
    pages_copy(cpu);
    rows_place(cpu);
    rows_take_inputs(cpu);
    int end = work->end_op ? work->end_op : cpu->model->op_count;
    for (int i = work->first_op; i < end && cpu->row_count > 0; i++)
        run_op(cpu, &cpu->ops[i], i + 1 == end);
    return true;
}

// The submitting thread is one of the pool's, so the step is already done.
static float *wait_for_logits(backend *self, brisk_error *error) {
    (void)error;
    cpu_state *cpu = (cpu_state *)self;
    return cpu->buffers[cpu->model->logits];
}

const backend_class cpu_backend = {
    .device = "CPU",
    .estimate = estimate,
    .open = open_backend,
    .close = close_backend,
    .submit = submit,
    .wait = wait_for_logits,
    .read_page = pages_read,
    .write_page = pages_write,
};
