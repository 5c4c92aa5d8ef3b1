// Lays out the CPU backend's memory, and packs the weights into it.
#include <stdlib.h>

#include "backend/cpu/state.h"

enum { ALIGNMENT = 64, PACK_TASK_BYTES = 4 << 20 };

// Hands out parts of a region. With no region yet, it only adds up their sizes, so the same code
// makes the estimate and the layout.
typedef struct allotment {
    uint8_t *memory;
    size_t used;
} allotment;

static void *allot(allotment *from, size_t size) {
    void *part = from->memory ? from->memory + from->used : NULL;
    from->used += ROUND_UP(size, ALIGNMENT);
    return part;
}

// Decodes each row, padded to whole strips.
static float *allot_floats(allotment *from, const tensor *source) {
    if (!source)
        return NULL;
    size_t stride = ROUND_UP((size_t)tensor_columns(source), MAX_STRIP_ROWS);
    float *values = allot(from, (size_t)tensor_row_count(source) * stride * sizeof(float));
    for (int64_t row = 0; values && row < tensor_row_count(source); row++)
        tensor_decode_row(source, row, values + row * stride);
    return values;
}

static float *allot_taps(allotment *from, const recur_op *recur) {
    int64_t channels = recur_channels(recur);
    float *taps = allot(from, RECUR_TAPS * (size_t)channels * sizeof(float));
    for (int64_t channel = 0; taps && channel < channels; channel++) {
        float own[RECUR_TAPS];
        tensor_decode_row(recur->convolution, channel, own);
        for (int tap = 0; tap < RECUR_TAPS; tap++)
            taps[tap * channels + channel] = own[tap];
    }
    return taps;
}

static void allot_vectors(cpu_op *step, allotment *from) {
    const op *source = step->source;
    switch (source->kind) {
    case OP_PROJECT:
        step->norm = allot_floats(from, source->project.norm.weight);
        for (int m = 0; m < step->matrix_count; m++)
            step->biases[m] = allot_floats(from, source->project.biases[m]);
        break;
    case OP_ATTEND:
        step->norm = allot_floats(from, source->attend.query_norm.weight);
        step->key_norm = allot_floats(from, source->attend.key_norm.weight);
        step->sinks = allot_floats(from, source->attend.sinks);
        break;
    case OP_LAYER_NORM:
        step->norm = allot_floats(from, source->layer_norm.weight);
        step->norm_bias = allot_floats(from, source->layer_norm.bias);
        break;
    case OP_COMBINE:
        step->norm = allot_floats(from, source->combine.norm.weight);
        break;
    case OP_EXPERTS:
        step->norm = allot_floats(from, source->experts.norm.weight);
        step->expert_scales = allot_floats(from, source->experts.scales);
        step->biases[GATES] = allot_floats(from, source->experts.gate_biases);
        step->biases[UPS] = allot_floats(from, source->experts.up_biases);
        step->biases[DOWNS] = allot_floats(from, source->experts.down_biases);
        break;
    case OP_RECUR:
        step->norm = allot_floats(from, source->recur.norm.weight);
        step->taps = allot_taps(from, &source->recur);
        step->decay_rates = allot_floats(from, source->recur.decay_rates);
        step->decay_biases = allot_floats(from, source->recur.decay_biases);
        break;
    default:
        break;
    }
}

static bool stays_in_file(const cpu_state *cpu, const matrix *weights) {
    return cpu->config.compact && matrix_is_widened(weights);
}

static void allot_weights(cpu_state *cpu, allotment *from) {
    for (cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++) {
        allot_vectors(step, from);
        for (int m = 0; m < step->matrix_count; m++) {
            matrix *weights = &step->matrices[m];
            if (!stays_in_file(cpu, weights))
                weights->packed = allot(from, matrix_packed_size(weights));
        }
    }
}

static scratch_need op_scratch(const cpu_state *cpu, const cpu_op *step) {
    switch (step->source->kind) {
    case OP_PROJECT:
        return project_scratch(cpu, step);
    case OP_ATTEND:
        return attention_scratch(cpu, step);
    case OP_EXPERTS:
        return experts_scratch(cpu, step);
    case OP_RECUR:
        return recur_scratch();
    default:
        return (scratch_need){0};
    }
}

static void allot_scratch(cpu_state *cpu, allotment *from) {
    const plan *model = cpu->model;
    size_t rows = (size_t)cpu->config.max_rows;
    scratch_need most = {0};
    int turn_count = 0;
    for (const cpu_op *step = cpu->ops; step < cpu->ops + model->op_count; step++) {
        if (step->source->kind == OP_ATTEND)
            turn_count = MAX(turn_count, step->source->attend.rotation.dims);
        scratch_need need = op_scratch(cpu, step);
        most.shared = MAX(most.shared, need.shared);
        most.each_thread = MAX(most.each_thread, need.each_thread);
    }
    cpu->places = allot(from, rows * sizeof *cpu->places);
    for (int i = 0; i < PLAN_MAX_ROTATIONS; i++)
        cpu->turn_tables[i].turns = allot(from, rows * (size_t)turn_count * sizeof(float));
    cpu->thread_scratch_size = ROUND_UP(most.each_thread, ALIGNMENT);
    cpu->thread_scratch = allot(from, cpu->thread_scratch_size * (size_t)cpu->config.threads);
    cpu->shared_scratch = allot(from, most.shared);
    for (plan_buffer b = 0; b < model->buffer_count; b++) {
        size_t width = (size_t)model->buffer_widths[b];
        bool logits = b == model->logits;
        // An odd number of cache lines keeps a column from falling into one cache set.
        cpu->strides[b] = logits ? width : ROUND_UP(width, 32) + 16;
        cpu->buffers[b] = allot(from, (logits ? (size_t)cpu->config.max_outputs : rows) *
                                          cpu->strides[b] * sizeof(float));
    }
}

static bool describe_op(cpu_state *cpu, cpu_op *step, backend_memory *memory, brisk_error *error) {
    const tensor *sources[PROJECT_MAX_MATRICES] = {0};
    if (step->source->kind == OP_PROJECT) {
        step->matrix_count = step->source->project.matrix_count;
        memcpy(sources, step->source->project.matrices, sizeof sources);
    }
    if (step->source->kind == OP_EXPERTS) {
        step->matrix_count = EXPERT_MATRICES;
        sources[GATES] = step->source->experts.gates;
        sources[UPS] = step->source->experts.ups;
        sources[DOWNS] = step->source->experts.downs;
    }
    packing style = packing_for(cpu->kernels);
    style.int16_pairs = cpu->model->is_encoder && cpu->kernels->multiply[LAYOUT_INT16_PAIRS];
    for (int m = 0; m < step->matrix_count; m++) {
        matrix *weights = &step->matrices[m];
        if (!matrix_describe(sources[m], style, weights, error))
            return false;
        if (stays_in_file(cpu, weights))
            memory->weights += tensor_size(weights->source);
        else if (matrix_is_widened(weights))
            memory->widening += matrix_packed_size(weights) - tensor_size(weights->source);
    }
    return true;
}

bool cpu_describe(cpu_state *cpu, backend_memory *memory, brisk_error *error) {
    *memory = (backend_memory){0};
    cpu->ops = calloc((size_t)cpu->model->op_count, sizeof *cpu->ops);
    if (!cpu->ops)
        return error_no_memory(error);
    for (int i = 0; i < cpu->model->op_count; i++) {
        cpu->ops[i].source = &cpu->model->ops[i];
        if (!describe_op(cpu, &cpu->ops[i], memory, error))
            return false;
    }
    allotment weights = {0}, scratch = {0};
    allot_weights(cpu, &weights);
    allot_scratch(cpu, &scratch);
    memory->weights += weights.used;
    memory->scratch = scratch.used;
    pages_lay_out(cpu);
    memcpy(memory->page, cpu->page_sizes, sizeof memory->page);
    return true;
}

static int strips_per_task(const matrix *weights) {
    return (int)MAX(PACK_TASK_BYTES / weights->strip_size, 1);
}

static int pack_task_count(const matrix *weights) {
    return weights->packed ? DIV_UP(weights->strip_count, strips_per_task(weights)) : 0;
}

static void pack_part(const matrix *weights, int part, void *scratch) {
    int first = part * strips_per_task(weights);
    int end = MIN(first + strips_per_task(weights), weights->strip_count);
    for (int strip = first; strip < end; strip++)
        matrix_pack_strip(weights, strip, scratch, weights->packed + strip * weights->strip_size);
    int first_row = first * weights->strip_rows;
    tensor_evict_rows(weights->source, first_row,
                      MIN(end * weights->strip_rows, weights->rows) - first_row);
}

// The tasks run through every matrix of the model in order.
static void pack_task(void *context, int task, int thread) {
    const cpu_state *cpu = context;
    for (const cpu_op *step = cpu->ops;; step++) {
        for (int m = 0; m < step->matrix_count; m++) {
            if (task < pack_task_count(&step->matrices[m])) {
                pack_part(&step->matrices[m], task, thread_scratch(cpu, thread));
                return;
            }
            task -= pack_task_count(&step->matrices[m]);
        }
    }
}

bool cpu_load(cpu_state *cpu, const backend_memory *memory, brisk_error *error) {
    if (!region_reserve(&cpu->weights, memory->weights, error) ||
        !region_reserve(&cpu->scratch, memory->scratch, error))
        return false;
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++) {
        size_t count = (size_t)backend_page_count(&cpu->config, kind);
        if (!region_reserve(&cpu->pages[kind], memory->page[kind] * count, error))
            return false;
    }
    allot_weights(cpu, &(allotment){.memory = cpu->weights.data});
    allot_scratch(cpu, &(allotment){.memory = cpu->scratch.data});
    int task_count = 0;
    for (const cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++)
        for (int m = 0; m < step->matrix_count; m++)
            task_count += pack_task_count(&step->matrices[m]);
    pool_run(cpu->workers, task_count, pack_task, cpu);
    return true;
}
