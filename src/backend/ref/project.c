// The ops that multiply by weights.
#include <math.h>

#include "backend/ref/state.h"

static void take_input(reference *self, plan_buffer input, const rms_norm *norm, int width) {
    for (int32_t row = 0; row < self->row_count; row++)
        memcpy(self->normed + (size_t)row * width, ref_row(self, input, row),
               sizeof(float) * width);
    if (norm->weight)
        ref_normalize(self, norm, self->normed, self->row_count, width);
}

static const float *read_bias(reference *self, const tensor *biases, int row, int64_t count) {
    if (biases)
        tensor_decode_row(biases, row, self->work[BIAS_ROW]);
    else
        memset(self->work[BIAS_ROW], 0, sizeof(float) * count);
    return self->work[BIAS_ROW];
}

static float project_end(const project_op *project, int matrix, float present, float result) {
    if (project->ending == PROJECT_ADD)
        return present + result;
    if (project->ending == PROJECT_GATE && matrix == 1)
        return present * result;
    return ref_activate(project->curve, result);
}

void ref_project(reference *self, const project_op *project) {
    int width = (int)tensor_columns(project->matrices[0]);
    take_input(self, project->input, &project->norm, width);
    float *weights = self->work[WEIGHT_ROW];
    int64_t first_column = project->output_column;
    for (int matrix = 0; matrix < project->matrix_count; matrix++) {
        int64_t columns = tensor_row_count(project->matrices[matrix]);
        const float *bias = read_bias(self, project->biases[matrix], 0, columns);
        for (int64_t column = 0; column < columns; column++) {
            tensor_decode_row(project->matrices[matrix], column, weights);
            for (int32_t row = 0; row < self->row_count; row++) {
                if (project->adapter && project->adapter != ref_span(self, row)->adapter)
                    continue;
                float result =
                    ref_dot(self->normed + (size_t)row * width, weights, width) + bias[column];
                float *out = ref_row(self, project->output, row) + first_column + column;
                *out = project_end(project, matrix, *out, result);
            }
        }
        if (project->ending == PROJECT_STORE)
            first_column += columns;
    }
}

// ---- Experts ----

static void multiply_expert(reference *self, const tensor *stack, const tensor *biases, int expert,
                            const float *input, float *results) {
    const float *bias = read_bias(self, biases, expert, stack->dims[1]);
    for (int64_t i = 0; i < stack->dims[1]; i++) {
        tensor_decode_row(stack, expert * stack->dims[1] + i, self->work[WEIGHT_ROW]);
        results[i] = ref_dot(input, self->work[WEIGHT_ROW], (int)stack->dims[0]) + bias[i];
    }
}

static void add_expert(reference *self, const experts_op *experts, int expert, float share,
                       int32_t row) {
    const float *input = self->normed + row * tensor_columns(experts->gates);
    float *gates = self->work[FIRST_ROW], *ups = self->work[SECOND_ROW];
    float *results = self->work[THIRD_ROW];
    multiply_expert(self, experts->gates, experts->gate_biases, expert, input, gates);
    multiply_expert(self, experts->ups, experts->up_biases, expert, input, ups);
    float limit = experts->limit;
    for (int64_t i = 0; i < experts->ups->dims[1]; i++) {
        if (limit > 0) {
            gates[i] = fminf(gates[i], limit);
            ups[i] = fmaxf(fminf(ups[i], limit), -limit) + 1;
        }
        ups[i] *= ref_activate(experts->curve, gates[i]);
    }
    multiply_expert(self, experts->downs, experts->down_biases, expert, ups, results);
    for (int64_t i = 0; i < experts->downs->dims[1]; i++)
        ref_row(self, experts->output, row)[i] += share * results[i];
}

static bool is_chosen(const experts_op *experts, const float *scores, int expert) {
    int better = 0;
    for (int other = 0; other < experts->count; other++)
        better += other < expert ? scores[other] >= scores[expert] : scores[other] > scores[expert];
    return better < experts->chosen;
}

void ref_experts(reference *self, const experts_op *experts) {
    take_input(self, experts->input, &experts->norm, (int)tensor_columns(experts->gates));
    float shares[MAX_EXPERTS], scales[MAX_EXPERTS] = {0};
    if (experts->scales)
        tensor_decode_row(experts->scales, 0, scales);
    for (int32_t row = 0; row < self->row_count; row++) {
        const float *scores = ref_row(self, experts->scores, row);
        for (int e = 0; e < experts->count; e++)
            shares[e] =
                experts->weighs_all || is_chosen(experts, scores, e) ? scores[e] : -INFINITY;
        ref_softmax(shares, experts->count);
        for (int e = 0; e < experts->count; e++)
            if (is_chosen(experts, scores, e))
                add_expert(self, experts, e, shares[e] * (experts->scales ? scales[e] : 1), row);
    }
}
