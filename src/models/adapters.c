// Weaving adapters into a plan.
#include "models/adapters.h"

#include <stdlib.h>

#include "plan/builder.h"

typedef struct weaver {
    plan_builder builder;
    const adapter_changes *changes;
    plan_buffer narrow; // between an adapter's two matrices
} weaver;

static bool is_changed(const weaver *self, const project_op *project) {
    for (size_t i = 0; i < self->changes->count; i++)
        for (int m = 0; m < project->matrix_count; m++)
            if (self->changes->items[i].matrix == project->matrices[m])
                return true;
    return false;
}

// Returns the width of the projection's results.
static int add_changes(weaver *self, const project_op *project) {
    int column = project->output_column;
    for (int m = 0; m < PROJECT_MAX_MATRICES && project->matrices[m]; m++) {
        const adapter_change *end = self->changes->items + self->changes->count;
        for (const adapter_change *change = self->changes->items; change < end; change++) {
            if (change->matrix != project->matrices[m])
                continue;
            plan_widen_buffer(&self->builder, self->narrow, (int)tensor_row_count(change->in));
            plan_add_project(&self->builder,
                             (project_op){project->input, self->narrow, project->norm,
                                          .matrices = {change->in}, .adapter = change->adapter});
            plan_add_project(&self->builder,
                             (project_op){self->narrow, project->output, .matrices = {change->out},
                                          .ending = PROJECT_ADD, .output_column = column,
                                          .adapter = change->adapter});
        }
        column += (int)tensor_row_count(project->matrices[m]);
    }
    return column - project->output_column;
}

// A curve or a gate comes after the changes, so it becomes an op of its own.
static void add_changed(weaver *self, const project_op *whole) {
    project_op plain = *whole;
    bool gated = whole->ending == PROJECT_GATE;
    plain.curve = ACTIVATION_NONE;
    for (int m = 0; gated && m < 2; m++) {
        plain.ending = PROJECT_STORE;
        plain.matrices[m] = whole->matrices[1 - m];
        plain.biases[m] = whole->biases[1 - m];
    }
    plan_add_project(&self->builder, plain);
    int width = add_changes(self, &plain);
    row_slice results = {plain.output, plain.output_column};
    plan_widen_buffer(&self->builder, plain.output, results.first + width);
    if (gated)
        plan_add_combine(&self->builder, (combine_op){COMBINE_MULTIPLY,
                                                      {plain.output, results.first + width / 2},
                                                      results,
                                                      width / 2,
                                                      .curve = whole->curve});
    else if (whole->curve != ACTIVATION_NONE)
        plan_add_combine(&self->builder, (combine_op){COMBINE_STORE, results, results, width,
                                                      .curve = whole->curve});
}

static bool weave(plan *forward, const adapter_changes *changes, brisk_error *error) {
    plan old = *forward;
    weaver self = {.builder.built = old, .changes = changes};
    self.builder.built.ops = NULL;
    self.builder.built.op_count = 0;
    self.narrow = plan_add_buffer(&self.builder, 0);
    for (const op *step = old.ops; step < old.ops + old.op_count; step++) {
        self.builder.layer = step->layer;
        if (step->kind == OP_PROJECT && is_changed(&self, &step->project))
            add_changed(&self, &step->project);
        else
            plan_add_op(&self.builder, *step);
    }
    free(old.ops);
    return plan_builder_finish(&self.builder, old.logits, forward, error);
}

bool adapters_apply(const adapter_source *sources, int count, const adapter_base *base,
                    brisk_error *error) {
    if (count > MAX_ADAPTERS)
        return error_field(error, "adapters", "%d adapters are too many; the most is %d", count,
                           MAX_ADAPTERS);
    adapter_changes changes = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = adapter_read(sources[i], i + 1, base, &changes, error);
    ok = ok && (count == 0 || weave(base->forward, &changes, error));
    free(changes.items);
    return ok;
}
