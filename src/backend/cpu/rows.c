// The ops that fill, norm and move whole rows.
#include "backend/cpu/state.h"

enum { NORM_ROWS = 16 }; // of a task

typedef struct row_job {
    const cpu_state *cpu;
    const cpu_op *step;
} row_job;

static size_t row_size(const cpu_state *cpu, plan_buffer buffer) {
    return (size_t)cpu->model->buffer_widths[buffer] * sizeof(float);
}

void rows_take_inputs(cpu_state *cpu) {
    const float *const *inputs = cpu->work->inputs;
    for (int row = 0; inputs && row < cpu->row_count; row++)
        if (inputs[row])
            memcpy(buffer_row(cpu, PLAN_INPUT_BUFFER, row), inputs[row],
                   row_size(cpu, PLAN_INPUT_BUFFER));
}

static void embed_row(void *context, int row, int thread) {
    (void)thread;
    const row_job *job = context;
    const embed_op *embed = &job->step->source->embed;
    int32_t token = job->cpu->work->tokens[row];
    if (token >= 0)
        tensor_decode_row(embed->table, token, buffer_row(job->cpu, embed->output, row));
}

void rows_embed(cpu_state *cpu, const cpu_op *step) {
    pool_run(cpu->workers, cpu->row_count, embed_row, &(row_job){cpu, step});
}

static void norm_rows(void *context, int task, int thread) {
    (void)thread;
    const row_job *job = context;
    const cpu_state *cpu = job->cpu;
    const layer_norm_op *norm = &job->step->source->layer_norm;
    for (int row = task * NORM_ROWS; row < MIN((task + 1) * NORM_ROWS, cpu->row_count); row++) {
        input_row input = {buffer_row(cpu, norm->input, row),
                           cpu->model->buffer_widths[norm->input], job->step->norm, norm->epsilon};
        cpu->kernels->layer_norm(&input, job->step->norm_bias, buffer_row(cpu, norm->output, row));
    }
}

void rows_layer_norm(cpu_state *cpu, const cpu_op *step) {
    pool_run(cpu->workers, DIV_UP(cpu->row_count, NORM_ROWS), norm_rows, &(row_job){cpu, step});
}

void rows_keep_outputs(cpu_state *cpu, const keep_outputs_op *keep) {
    cpu->row_count = cpu->work->output_count;
    for (int b = 0; b < keep->buffer_count; b++) {
        plan_buffer buffer = keep->buffers[b];
        for (int row = 0; row < cpu->row_count; row++)
            memmove(buffer_row(cpu, buffer, row),
                    buffer_row(cpu, buffer, cpu->work->output_rows[row]), row_size(cpu, buffer));
    }
}

void rows_join(cpu_state *cpu, const join_rows_op *join) {
    int width = cpu->model->buffer_widths[join->input];
    int group = cpu->model->buffer_widths[join->output] / width;
    cpu->row_count = cpu->work->output_count;
    for (int row = 0; row < cpu->row_count; row++)
        for (int part = 0; part < group; part++)
            memcpy(buffer_row(cpu, join->output, row) + (size_t)part * width,
                   buffer_row(cpu, join->input, cpu->work->output_rows[row] + part),
                   row_size(cpu, join->input));
}
