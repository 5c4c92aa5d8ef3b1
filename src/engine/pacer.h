// Turns a step's time budget into rows of prompt, from the speed of the steps so far.
#pragma once

#include "plan/plan.h"
#include "sched/scheduler.h"

typedef struct pacer {
    double budget_seconds;
    double row_seconds; // at the start of a prompt; 0 until measured
    int32_t doubling_position;
} pacer;

pacer pacer_for(const plan *model, double budget_seconds);
prefill_pace pacer_pace(const pacer *self);
// Takes in a step's time in the model.
void pacer_note(pacer *self, const scheduler_step *step, double seconds);
