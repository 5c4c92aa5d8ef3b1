#include "engine/pacer.h"

enum {
    // With no stream to hold up, a step still ends in time for a newcomer.
    IDLE_BUDGETS = 4,
    // Fewer rows than these would leave the weights' reading as most of a step's cost.
    LEAST_BUSY_ROWS = 16,
    LEAST_IDLE_ROWS = 128,
    FIRST_BUSY_ROWS = 32,
    FLOAT_SLOWNESS = 3,  // of attention's and recurrence's arithmetic, beside quantised matrices'
    RECUR_PASSES = 3,    // over a state, for each row
    SHORT_WINDOW = 4096, // is soon full, and from then on costs the same at any position
};

pacer pacer_for(const plan *model, double budget_seconds) {
    double each_row = 0, each_position = 1;
    for (const op *step = model->ops;
         step < model->ops + model->op_count && step->kind != OP_KEEP_OUTPUTS; step++) {
        each_row += op_products(step);
        if (step->kind == OP_RECUR)
            each_row += RECUR_PASSES * FLOAT_SLOWNESS * (double)recur_state_floats(&step->recur);
        if (step->kind != OP_ATTEND)
            continue;
        double each_key = 2.0 * FLOAT_SLOWNESS * step->attend.heads * step->attend.head_size;
        if (step->attend.window > 0 && step->attend.window <= SHORT_WINDOW)
            each_row += each_key * step->attend.window;
        else
            each_position += each_key;
    }
    return (pacer){budget_seconds, 0, (int32_t)MIN(MAX(each_row / each_position, 1), INT32_MAX)};
}

prefill_pace pacer_pace(const pacer *self) {
    double rows =
        self->row_seconds > 0 ? self->budget_seconds / self->row_seconds : FIRST_BUSY_ROWS;
    return (prefill_pace){
        .busy = {(int32_t)MIN(rows, INT32_MAX), LEAST_BUSY_ROWS},
        .idle = {(int32_t)MIN(IDLE_BUDGETS * rows, INT32_MAX), LEAST_IDLE_ROWS},
        .doubling_position = self->doubling_position,
    };
}

// It is quicker to believe bad news, since a step that is too long is the greater harm.
void pacer_note(pacer *self, const scheduler_step *step, double seconds) {
    if (step->prompt_rows < LEAST_BUSY_ROWS)
        return;
    double rows = 0;
    for (int32_t i = 0; i < step->work.span_count; i++) {
        const batch_span *span = &step->work.spans[i];
        rows += span->row_count *
                (1 + (span->position + span->row_count / 2.0) / self->doubling_position);
    }
    // A short step is mostly fixed cost, and says little about a longer one.
    double sample = seconds / rows, share = MIN(seconds / self->budget_seconds, 1);
    double weight = self->row_seconds == 0 ? 1 : sample > self->row_seconds ? 0.7 * share : 0.4;
    self->row_seconds += (sample - self->row_seconds) * weight;
}
