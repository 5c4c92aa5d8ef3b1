#include "support/plan_fault.h"

#include <math.h>

#include "plan/batch.h"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)

static bool has_room(const plan *whole, plan_buffer rows, int64_t first, int64_t width) {
    return rows >= 0 && rows < whole->buffer_count && first >= 0 && width >= 1 &&
           first + width <= whole->buffer_widths[rows];
}

static bool is_matrix(const tensor *given, int64_t columns, int64_t rows) {
    return given && tensor_columns(given) == columns && tensor_row_count(given) == rows &&
           columns % quant_format_of(given->type)->block_values == 0 &&
           columns % quant_format_of(given->stored_type)->block_values == 0;
}

static bool is_any_vector(const tensor *given, int64_t columns) {
    return !given || is_matrix(given, columns, 1);
}

static bool is_stack(const tensor *given, int64_t columns, int64_t rows, int count) {
    return is_matrix(given, columns, rows * count) && given->dims[1] == rows &&
           rows % EXPERT_ROW_MULTIPLE == 0;
}

static const char *project_fault(const plan *whole, const project_op *project) {
    EXPECT(project->matrix_count >= 1);
    int64_t columns = tensor_columns(project->matrices[0]), width = 0;
    for (int m = 0; m < project->matrix_count; m++) {
        int64_t rows = tensor_row_count(project->matrices[m]);
        EXPECT(rows >= 1 && is_matrix(project->matrices[m], columns, rows));
        EXPECT(is_any_vector(project->biases[m], rows));
        EXPECT(project->ending == PROJECT_STORE || m == 0 || rows == width);
        width = project->ending == PROJECT_STORE ? width + rows : rows;
    }
    EXPECT(has_room(whole, project->input, 0, columns));
    EXPECT(has_room(whole, project->output, project->output_column, width));
    EXPECT(is_any_vector(project->norm.weight, columns));
    return NULL;
}

static const attend_op *lender_of(const plan *whole, const attend_op *borrower) {
    for (const op *step = whole->ops; &step->attend != borrower; step++)
        if (step->kind == OP_ATTEND && step->attend.kv_layer == borrower->kv_layer)
            return &step->attend;
    return NULL;
}

static const char *attend_fault(const plan *whole, const attend_op *attend) {
    int size = attend->head_size, dims = attend->rotation.dims;
    EXPECT(size >= 1 && size <= MAX_HEAD_SIZE && dims <= size && dims % 2 == 0);
    EXPECT(attend->kv_heads >= 1 && attend->heads % attend->kv_heads == 0);
    int heads = attend->heads + (attend->borrows ? 0 : 2 * attend->kv_heads);
    EXPECT(has_room(whole, attend->input, 0, (int64_t)heads * size));
    EXPECT(has_room(whole, attend->output, 0, (int64_t)attend->heads * size));
    EXPECT(is_any_vector(attend->query_norm.weight, size));
    EXPECT(is_any_vector(attend->key_norm.weight, size));
    EXPECT(is_any_vector(attend->sinks, attend->heads));
    EXPECT(attend->kv_layer >= 0 && attend->kv_layer < whole->kv_layers && attend->window >= 0);
    for (int pair = 0; pair < dims / 2; pair++)
        EXPECT(isfinite(attend->rotation.frequencies[pair]));
    const attend_op *lender = attend->borrows ? lender_of(whole, attend) : attend;
    EXPECT(lender && lender->kv_heads == attend->kv_heads && lender->head_size == size &&
           lender->window == attend->window);
    return NULL;
}

static const char *combine_fault(const plan *whole, const combine_op *combine) {
    row_slice in = combine->input, out = combine->output;
    EXPECT(has_room(whole, in.buffer, in.first, combine->spreads ? 1 : combine->width));
    EXPECT(has_room(whole, out.buffer, out.first, combine->width));
    EXPECT(combine->norm_width == 0 || combine->width % combine->norm_width == 0);
    EXPECT(is_any_vector(combine->norm.weight, combine->norm_width));
    return NULL;
}

static const char *experts_fault(const plan *whole, const experts_op *experts) {
    int count = experts->count;
    int64_t width = tensor_columns(experts->gates), inner = experts->gates->dims[1];
    EXPECT(count <= MAX_EXPERTS && has_room(whole, experts->scores, 0, count));
    EXPECT(experts->chosen >= 1 && experts->chosen <= MIN(count, MAX_CHOSEN_EXPERTS));
    EXPECT(has_room(whole, experts->input, 0, width) && has_room(whole, experts->output, 0, width));
    EXPECT(is_stack(experts->gates, width, inner, count));
    EXPECT(is_stack(experts->ups, width, inner, count));
    EXPECT(is_stack(experts->downs, inner, width, count));
    EXPECT(is_any_vector(experts->norm.weight, width) && is_any_vector(experts->scales, count));
    EXPECT(!experts->down_biases || (is_matrix(experts->gate_biases, inner, count) &&
                                     is_matrix(experts->up_biases, inner, count) &&
                                     is_matrix(experts->down_biases, width, count)));
    return NULL;
}

static const char *recur_fault(const plan *whole, const recur_op *recur) {
    int heads = recur->value_heads, values = heads * recur->value_size;
    EXPECT(MAX(recur->key_size, recur->value_size) <= RECUR_MAX_SIZE);
    EXPECT((recur->key_size | recur->value_size) % RECUR_SIZE_MULTIPLE == 0);
    EXPECT(has_room(whole, recur->input, 0, recur_channels(recur) + values + 2 * heads));
    EXPECT(has_room(whole, recur->output, 0, values));
    EXPECT(is_matrix(recur->convolution, RECUR_TAPS, recur_channels(recur)));
    EXPECT(is_matrix(recur->decay_rates, heads, 1) && is_matrix(recur->decay_biases, heads, 1));
    EXPECT(is_matrix(recur->norm.weight, recur->value_size, 1));
    return NULL;
}

static const char *layer_norm_fault(const plan *whole, const layer_norm_op *norm) {
    int width = whole->buffer_widths[norm->input];
    EXPECT(is_matrix(norm->weight, width, 1) && is_matrix(norm->bias, width, 1));
    EXPECT(has_room(whole, norm->output, 0, width));
    return NULL;
}

static const char *op_fault(const plan *whole, const op *step) {
    const int *widths = whole->buffer_widths;
    switch (step->kind) {
    case OP_EMBED:
        EXPECT(has_room(whole, step->embed.output, 0, tensor_columns(step->embed.table)));
        return NULL;
    case OP_PROJECT:
        return project_fault(whole, &step->project);
    case OP_ATTEND:
        return attend_fault(whole, &step->attend);
    case OP_KEEP_OUTPUTS:
        return NULL;
    case OP_LAYER_NORM:
        return layer_norm_fault(whole, &step->layer_norm);
    case OP_JOIN_ROWS:
        EXPECT(widths[step->join_rows.output] % widths[step->join_rows.input] == 0);
        return NULL;
    case OP_COMBINE:
        return combine_fault(whole, &step->combine);
    case OP_EXPERTS:
        return experts_fault(whole, &step->experts);
    case OP_RECUR:
        return recur_fault(whole, &step->recur);
    }
    return "an op is of a known kind";
}

const char *plan_fault(const plan *checked) {
    const char *fault = NULL;
    bool narrowed = false;
    for (const op *step = checked->ops; !fault && step < checked->ops + checked->op_count; step++) {
        narrowed |= step->kind == OP_KEEP_OUTPUTS || step->kind == OP_JOIN_ROWS;
        bool stores = step->kind == OP_RECUR || (step->kind == OP_ATTEND && !step->attend.borrows);
        EXPECT(!narrowed || !(stores || (step->kind == OP_COMBINE && step->combine.inputs_only)));
        fault = op_fault(checked, step);
    }
    EXPECT(fault || (narrowed && checked->vocabulary_size >= 1));
    return fault;
}
