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

static float *allot_vector(allotment *from, const tensor *source) {
    if (!source)
        return NULL;
    size_t count = ROUND_UP((size_t)tensor_columns(source), MAX_STRIP_ROWS);
    float *values = allot(from, count * sizeof(float));
    if (values)
        tensor_decode_row(source, 0, values);
    return values;
}

static int matrix_count(const cpu_op *step) {
    return step->source->kind == OP_PROJECT ? step->source->project.matrix_count : 0;
}

static bool stays_in_file(const cpu_state *cpu, const matrix *weights) {
    return cpu->config.compact && matrix_is_widened(weights);
}

static void allot_weights(cpu_state *cpu, allotment *from) {
    for (cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++) {
        const op *source = step->source;
        if (source->kind == OP_ATTEND) {
            step->norm = allot_vector(from, source->attend.query_norm.weight);
            step->key_norm = allot_vector(from, source->attend.key_norm.weight);
        }
        if (source->kind == OP_LAYER_NORM) {
            step->norm = allot_vector(from, source->layer_norm.weight);
            step->norm_bias = allot_vector(from, source->layer_norm.bias);
        }
        if (source->kind == OP_PROJECT)
            step->norm = allot_vector(from, source->project.norm.weight);
        for (int m = 0; m < matrix_count(step); m++) {
            matrix *weights = &step->matrices[m];
            step->biases[m] = allot_vector(from, source->project.biases[m]);
            if (!stays_in_file(cpu, weights))
                weights->packed = allot(from, matrix_packed_size(weights));
        }
    }
}

static void allot_scratch(cpu_state *cpu, allotment *from) {
    const plan *model = cpu->model;
    size_t rows = (size_t)cpu->config.max_rows;
    scratch_need most = {0};
    int turn_count = 0;
    for (const cpu_op *step = cpu->ops; step < cpu->ops + model->op_count; step++) {
        scratch_need need = {0};
        if (step->source->kind == OP_PROJECT)
            need = project_scratch(cpu, step);
        if (step->source->kind == OP_ATTEND) {
            need = attention_scratch(cpu, step);
            turn_count = MAX(turn_count, step->source->attend.rotation.dims);
        }
        most.shared = MAX(most.shared, need.shared);
        most.each_thread = MAX(most.each_thread, need.each_thread);
    }
    cpu->places = allot(from, rows * sizeof *cpu->places);
    cpu->turns = allot(from, rows * (size_t)turn_count * sizeof(float));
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
    if (step->source->kind == OP_ATTEND) {
        const attend_op *attend = &step->source->attend;
        step->kv_offset = cpu->model->is_encoder ? 0 : cpu->page_size;
        cpu->page_size =
            step->kv_offset + (size_t)attend->kv_heads * head_page_size(head_shape(cpu, attend));
    }
    packing style = packing_for(cpu->kernels);
    style.int16_pairs = cpu->model->is_encoder && cpu->kernels->multiply[LAYOUT_INT16_PAIRS];
    for (int m = 0; m < matrix_count(step); m++) {
        matrix *weights = &step->matrices[m];
        if (!matrix_describe(step->source->project.matrices[m], style, weights, error))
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
    memory->page[PAGE_FULL] = cpu->page_size;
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
        for (int m = 0; m < matrix_count(step); m++) {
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
        !region_reserve(&cpu->scratch, memory->scratch, error) ||
        !region_reserve(&cpu->kv, memory->page[PAGE_FULL] * (size_t)cpu->config.kv_pages, error))
        return false;
    allot_weights(cpu, &(allotment){.memory = cpu->weights.data});
    allot_scratch(cpu, &(allotment){.memory = cpu->scratch.data});
    int task_count = 0;
    for (const cpu_op *step = cpu->ops; step < cpu->ops + cpu->model->op_count; step++)
        for (int m = 0; m < matrix_count(step); m++)
            task_count += pack_task_count(&step->matrices[m]);
    pool_run(cpu->workers, task_count, pack_task, cpu);
    return true;
}
