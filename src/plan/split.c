#include "plan/split.h"

#include <stdlib.h>

void row_format_add(row_format *self, plan_buffer added, int width) {
    self->parts[self->part_count++] = (row_part){added, self->width, width};
    self->width += width;
}

// ---- What lives across the cut. Both are counts of each buffer's leading columns. ----

typedef struct liveness {
    int written[PLAN_MAX_BUFFERS]; // in every row, since the cut
    int needed[PLAN_MAX_BUFFERS];  // from before it
} liveness;

static void note_read(liveness *self, row_slice slice, int width) {
    if (slice.first + width > self->written[slice.buffer])
        self->needed[slice.buffer] = MAX(self->needed[slice.buffer], slice.first + width);
}

static void note_write(liveness *self, row_slice slice, int width) {
    if (slice.first <= self->written[slice.buffer])
        self->written[slice.buffer] = MAX(self->written[slice.buffer], slice.first + width);
}

static void note_flow(liveness *self, plan_buffer input, int read, plan_buffer output,
                      int written) {
    note_read(self, (row_slice){input}, read);
    note_write(self, (row_slice){output}, written);
}

static void note_project(liveness *self, const project_op *project) {
    int width = 0;
    for (int m = 0; m < (project->ending == PROJECT_STORE ? project->matrix_count : 1); m++)
        width += (int)tensor_row_count(project->matrices[m]);
    row_slice output = {project->output, project->output_column};
    note_read(self, (row_slice){project->input}, (int)tensor_columns(project->matrices[0]));
    if (project->ending == PROJECT_ADD)
        note_read(self, output, width);
    else if (project->adapter == 0)
        note_write(self, output, width);
}

static void note_combine(liveness *self, const combine_op *combine) {
    note_read(self, combine->input, combine->spreads ? 1 : combine->width);
    if (combine->kind != COMBINE_STORE)
        note_read(self, combine->output, combine->width);
    else if (!combine->inputs_only)
        note_write(self, combine->output, combine->width);
}

static void note_attend(liveness *self, const attend_op *attend) {
    int heads = attend->heads + (attend->borrows ? 0 : 2 * attend->kv_heads);
    note_flow(self, attend->input, heads * attend->head_size, attend->output,
              attend->heads * attend->head_size);
}

static void note_recur(liveness *self, const recur_op *recur) {
    int values = recur->value_heads * recur->value_size;
    note_flow(self, recur->input, recur_channels(recur) + values + 2 * recur->value_heads,
              recur->output, values);
}

static void note_experts(liveness *self, const experts_op *experts) {
    note_read(self, (row_slice){experts->input}, (int)tensor_columns(experts->gates));
    note_read(self, (row_slice){experts->scores}, experts->count);
    note_read(self, (row_slice){experts->output}, (int)experts->downs->dims[1]);
}

static void note_whole(liveness *self, const plan *model, plan_buffer input, plan_buffer output) {
    note_flow(self, input, model->buffer_widths[input], output, model->buffer_widths[output]);
}

static void note_op(liveness *self, const plan *model, const op *step) {
    switch (step->kind) {
    case OP_PROJECT:
        note_project(self, &step->project);
        break;
    case OP_COMBINE:
        note_combine(self, &step->combine);
        break;
    case OP_ATTEND:
        note_attend(self, &step->attend);
        break;
    case OP_RECUR:
        note_recur(self, &step->recur);
        break;
    case OP_EXPERTS:
        note_experts(self, &step->experts);
        break;
    case OP_LAYER_NORM:
        note_whole(self, model, step->layer_norm.input, step->layer_norm.output);
        break;
    case OP_JOIN_ROWS:
        note_whole(self, model, step->join_rows.input, step->join_rows.output);
        break;
    case OP_EMBED: // leaves some rows as they are
    case OP_KEEP_OUTPUTS:
        break;
    }
}

static row_format find_carried(const plan *second) {
    liveness live = {0};
    for (int i = 0; i < second->op_count; i++)
        note_op(&live, second, &second->ops[i]);
    row_format carried = {0};
    for (plan_buffer b = 0; b < second->buffer_count; b++)
        if (live.needed[b] > 0 && b != second->logits)
            row_format_add(&carried, b, live.needed[b]);
    return carried;
}

// ---- The two plans ----

static bool check_cut(const plan *model, int cut, int layers, brisk_error *error) {
    const char *obstacle = cut == model->op_count ? "no layer would be left" : NULL;
    int stored = 0;
    for (int i = 0; i < model->op_count && !obstacle; i++) {
        const op *step = &model->ops[i];
        if (i < cut && (step->kind == OP_KEEP_OUTPUTS || step->kind == OP_JOIN_ROWS))
            obstacle = "it has dropped the rows that want no logits by then";
        else if (i < cut && step->kind == OP_ATTEND)
            stored = MAX(stored, step->attend.kv_layer + 1);
        else if (step->kind == OP_ATTEND && step->attend.borrows && step->attend.kv_layer < stored)
            obstacle = "a later layer uses an earlier one's keys";
    }
    return !obstacle ||
           error_set(error, BRISK_INVALID_ARGUMENT,
                     "the model cannot be divided after %d layers: %s", layers, obstacle);
}

static void count_layers(plan *part) {
    part->kv_layers = part->state_layers = 0;
    for (const op *step = part->ops; step < part->ops + part->op_count; step++) {
        if (step->kind == OP_ATTEND && !step->attend.borrows)
            part->kv_layers = part->is_encoder ? 1 : part->kv_layers + 1;
        part->state_layers += step->kind == OP_RECUR;
    }
}

// No op before the cut uses the logits' buffer, so the carried rows are gathered there.
static void add_gathering(plan *first, const row_format *carried) {
    first->vocabulary_size = first->buffer_widths[first->logits] = carried->width;
    for (const row_part *part = carried->parts; part < carried->parts + carried->part_count;
         part++) {
        combine_op copy = {COMBINE_STORE, {part->buffer},   {first->logits, part->column},
                           part->width,   .input_scale = 1, .output_scale = 1};
        first->ops[first->op_count++] = (op){OP_COMBINE, first->layers - 1, .combine = copy};
    }
}

bool split_plan_make(split_plan *self, const plan *model, int layers, brisk_error *error) {
    *self = (split_plan){.second = *model};
    if (layers == 0)
        return true;
    int cut = 0;
    while (cut < model->op_count && model->ops[cut].layer < layers)
        cut++;
    if (!check_cut(model, cut, layers, error))
        return false;
    self->second.ops += cut;
    self->second.op_count -= cut;
    self->second.layers -= layers;
    self->carried = find_carried(&self->second);

    self->first = *model;
    self->first.ops = malloc((size_t)(cut + PLAN_MAX_BUFFERS) * sizeof(op));
    if (!self->first.ops)
        return error_no_memory(error);
    memcpy(self->first.ops, model->ops, (size_t)cut * sizeof(op));
    self->first.op_count = cut;
    self->first.layers = layers;
    add_gathering(&self->first, &self->carried);
    count_layers(&self->first);
    count_layers(&self->second);
    return true;
}

void split_plan_free(split_plan *self) {
    free(self->first.ops);
}
