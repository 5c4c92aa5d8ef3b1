#include "plan/plan.h"

// A layer starts with the projection that feeds its attention, whose input is all that lives on.
plan_halves plan_split(const plan *model, int layers) {
    plan_halves halves = {*model, *model};
    int cut = 0;
    for (int i = 1; layers > 0 && i < model->op_count; i++)
        if (model->ops[i].kind == OP_ATTEND && model->ops[i].attend.kv_layer == layers)
            cut = i - 1;
    halves.first.op_count = cut;
    halves.first.kv_layers = layers;
    halves.first.buffer_widths[model->logits] = 0;
    if (cut > 0)
        halves.first.logits = model->ops[cut].project.input;
    halves.second.ops += cut;
    halves.second.op_count -= cut;
    halves.second.kv_layers -= layers;
    return halves;
}
