// Works out the form of an executor's weights and pages, and how much memory it needs.
#include <stdlib.h>

#include "backend/cuda/executor.h"

enum {
    WIDE_WARPS_A_PROCESSOR = 4,
    SPARE_RUNS = 64, // for each sequence, beyond its whole pages: more than cuts ever leave
};

static const packing GPU_PACKING = {GPU_STRIP_ROWS, .bf16_pairs = true, .f16_pairs = true};

_Static_assert((int)JOB_MAX_PARTS == PROJECT_MAX_MATRICES &&
                   (int)ATTEND_MAX_SIZE == MAX_HEAD_SIZE && (int)ROUTE_MAX_EXPERTS == MAX_EXPERTS &&
                   (int)WARP_LANES >= MAX_CHOSEN_EXPERTS &&
                   EXPERT_ROW_MULTIPLE % GPU_STRIP_ROWS == 0 && RECUR_HISTORY == RECUR_TAPS - 1 &&
                   RECUR_SIZE_MULTIPLE % RECUR_COLUMNS == 0,
               "the kernels must take all that a plan may hold");

// Floats may end within a chunk, and their strips are then padded with zeros.
static bool describe_matrix(gpu_op *step, const tensor *source, brisk_error *error) {
    size_t columns = (size_t)tensor_columns(source);
    if (columns % LOAD_FLOATS != 0)
        return error_set(error, BRISK_BAD_MODEL,
                         "tensor %s is %zu wide, and the GPU's kernels need a multiple of %d",
                         source->name, columns, LOAD_FLOATS);
    matrix *form = &step->matrices[step->matrix_count++].form;
    if (!matrix_describe(source, GPU_PACKING, form, error))
        return false;
    if (columns % CHUNK_COLUMNS != 0)
        form->strip_size = form->strip_size / columns * ROUND_UP(columns, CHUNK_COLUMNS);
    return true;
}

// A second table, such as one with a part for each layer, can be half of a model.
static bool describe_embed(executor *self, gpu_op *step, brisk_error *error) {
    for (const gpu_op *earlier = self->ops; earlier < step; earlier++)
        step->matrices[0].is_pinned |= earlier->source->kind == OP_EMBED;
    return describe_matrix(step, step->source->embed.table, error);
}

static bool describe_project(executor *self, gpu_op *step, brisk_error *error) {
    const project_op *project = &step->source->project;
    const op *first = self->model->ops;
    self->adapters |= adapter_bit(project->adapter);
    for (int m = 0; m < project->matrix_count; m++) {
        if (!describe_matrix(step, project->matrices[m], error))
            return false;
        step->matrices[m].is_borrowed =
            first->kind == OP_EMBED && first->embed.table == project->matrices[m];
    }
    return true;
}

static void add_to_page(executor *self, gpu_op *step, size_t size) {
    step->page_offset = self->page_sizes[step->pool];
    self->page_sizes[step->pool] += size;
}

static void describe_attend(executor *self, gpu_op *step) {
    const attend_op *attend = &step->source->attend;
    int size = attend->head_size;
    step->heads = (head_layout){
        .size = size > ATTEND_SLAB ? ROUND_UP(size, ATTEND_SLAB) : MAX(ROUND_UP(size, 32), 64),
        .int8_keys = self->config.key_type == QUANT_Q8_0,
        .int8_values = self->config.value_type == QUANT_Q8_0,
    };
    self->tile_rows = MAX(self->tile_rows, ATTEND_QUERIES / (attend->heads / attend->kv_heads));
    step->pool = attend_page_kind(attend, &self->config);
    const gpu_op *owner = self->ops;
    while (owner->source->kind != OP_ATTEND || owner->source->attend.kv_layer != attend->kv_layer)
        owner++;
    if (owner == step)
        add_to_page(self, step, (size_t)attend->kv_heads * (size_t)head_bytes(step->heads));
    step->page_offset = owner->page_offset;
}

static bool describe_op(executor *self, gpu_op *step, brisk_error *error) {
    const op *source = step->source;
    switch (source->kind) {
    case OP_EMBED:
        return describe_embed(self, step, error);
    case OP_PROJECT:
        return describe_project(self, step, error);
    case OP_EXPERTS:
        return stays_on_host(source, &self->config) ||
               (describe_matrix(step, source->experts.gates, error) &&
                describe_matrix(step, source->experts.ups, error) &&
                describe_matrix(step, source->experts.downs, error));
    case OP_ATTEND:
        describe_attend(self, step);
        return true;
    case OP_RECUR:
        step->pool = PAGE_STATE;
        add_to_page(self, step, recur_state_floats(&source->recur) * sizeof(float));
        return true;
    default:
        return true;
    }
}

static row_format batch_intake(const plan *model) {
    row_format format = {0};
    row_format_add(&format, PLAN_INPUT_BUFFER, model->buffer_widths[PLAN_INPUT_BUFFER]);
    if (model->more_inputs)
        row_format_add(&format, model->more_inputs, model->buffer_widths[model->more_inputs]);
    return format;
}

static void add_memory(executor *self, backend_memory *memory) {
    weight_space on_card = {0}, pinned = {0};
    weights_place(self, &on_card, &pinned);
    memory->gpu_weights += on_card.size;
    memory->weights += pinned.size;
    memory->gpu_scratch += scratch_reserve(self);
    memory->scratch +=
        scratch_logits_size(self) + COUNT_OF(self->flights) * scratch_tables_size(self) +
        (size_t)self->config.max_rows * (size_t)host_experts_widest(&self->hosted) * sizeof(float);
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++) {
        memory->gpu_page[kind] += self->page_sizes[kind];
        memory->page[kind] += self->page_sizes[kind];
    }
}

bool executor_describe(executor *self, const plan *model, const row_format *carried,
                       const backend_config *config, backend_memory *memory, brisk_error *error) {
    size_t sequence_runs = (size_t)DIV_UP(config->context_tokens, KV_PAGE_TOKENS) + SPARE_RUNS;
    *self = (executor){
        .model = model,
        .config = *config,
        .ops = calloc((size_t)model->op_count, sizeof *self->ops),
        .intake = carried ? *carried : batch_intake(model),
        .follows_cpu = carried != NULL,
        .tile_rows = 1,
        .wide_from_warps = WIDE_WARPS_A_PROCESSOR * config->gpu.processors,
        .most_runs = (size_t)(config->max_outputs + 1) * sequence_runs,
    };
    if (!self->ops)
        return error_no_memory(error);
    for (int i = 0; i < model->op_count; i++) {
        self->ops[i].source = &model->ops[i];
        if (!describe_op(self, &self->ops[i], error))
            return false;
    }
    if (!host_experts_describe(&self->hosted, model, config, memory, error))
        return false;
    add_memory(self, memory);
    return true;
}
