#include "plan/plan.h"

#include <stdlib.h>

void plan_free(plan *model) {
    free(model->ops);
    for (int i = 0; i < PLAN_MAX_ROTATIONS; i++)
        free(model->rotations[i]);
    *model = (plan){0};
}

static double weight_count(const tensor *weights) {
    return (double)tensor_columns(weights) * (double)tensor_row_count(weights);
}

double op_products(const op *step) {
    double products = 0;
    if (step->kind == OP_EXPERTS)
        products = 3 * weight_count(step->experts.ups) * step->experts.chosen / step->experts.count;
    if (step->kind == OP_PROJECT && step->project.adapter == 0)
        for (int m = 0; m < step->project.matrix_count; m++)
            products += weight_count(step->project.matrices[m]);
    return products;
}
