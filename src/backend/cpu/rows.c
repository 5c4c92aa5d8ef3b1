// The ops that fill, norm and move whole rows.
#include <math.h>

#include "backend/cpu/state.h"

enum { NORM_ROWS = 16, COMBINE_VALUES = 16 << 10 }; // of a task

typedef struct row_job {
    const cpu_state *cpu;
    const cpu_op *step;
} row_job;

static size_t row_size(const cpu_state *cpu, plan_buffer buffer) {
    return (size_t)cpu->model->buffer_widths[buffer] * sizeof(float);
}

static void forget_turns(cpu_state *cpu) {
    for (int i = 0; i < PLAN_MAX_ROTATIONS; i++)
        cpu->turn_tables[i].rotation = NULL;
}

static void place_span(cpu_state *cpu, const batch_span *span) {
    bool attends = cpu->page_sizes[PAGE_FULL] + cpu->page_sizes[PAGE_WINDOW] > 0;
    const kv_run *run = attends ? span->runs : NULL;
    int32_t index = span->position; // within *run
    for (int32_t i = 0; i < span->row_count; i++, index++) {
        int32_t row = span->first_row + i, position = span->position + i;
        for (; run && index >= run->length; run++)
            index -= run->length;
        const row_geometry *geometry = cpu->work->geometry ? &cpu->work->geometry[row] : NULL;
        int32_t last_seen = cpu->model->is_encoder
                                ? span->row_count - 1
                                : position + (geometry ? geometry->sees_ahead : 0);
        cpu->places[row] = (row_place){
            span, run, geometry, run ? run->first_slot + index : 0, position, last_seen};
    }
}

void rows_place(cpu_state *cpu) {
    forget_turns(cpu);
    for (int s = 0; s < cpu->work->span_count; s++)
        place_span(cpu, &cpu->work->spans[s]);
}

void rows_take_inputs(cpu_state *cpu) {
    const float *const *inputs = cpu->work->inputs;
    plan_buffer more = cpu->model->more_inputs;
    for (int row = 0; inputs && row < cpu->row_count; row++) {
        if (!inputs[row])
            continue;
        memcpy(buffer_row(cpu, PLAN_INPUT_BUFFER, row), inputs[row],
               row_size(cpu, PLAN_INPUT_BUFFER));
        if (more)
            memcpy(buffer_row(cpu, more, row),
                   inputs[row] + cpu->model->buffer_widths[PLAN_INPUT_BUFFER], row_size(cpu, more));
    }
}

static void embed_row(void *context, int row, int thread) {
    (void)thread;
    const row_job *job = context;
    const embed_op *embed = &job->step->source->embed;
    int32_t token = job->cpu->work->tokens[row];
    if (token < 0)
        return;
    float *out = buffer_row(job->cpu, embed->output, row), scale = embed->scale;
    tensor_decode_row(embed->table, token, out);
    for (int64_t i = 0; scale != 0 && i < tensor_columns(embed->table); i++)
        out[i] *= scale;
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
        input_row input = {buffer_row(cpu, norm->input, row), (int)tensor_columns(norm->weight),
                           job->step->norm, norm->epsilon};
        cpu->kernels->layer_norm(&input, job->step->norm_bias, buffer_row(cpu, norm->output, row));
    }
}

void rows_layer_norm(cpu_state *cpu, const cpu_op *step) {
    pool_run(cpu->workers, DIV_UP(cpu->row_count, NORM_ROWS), norm_rows, &(row_job){cpu, step});
}

static float norm_factor(const cpu_state *cpu, const combine_op *combine, const float *values) {
    int count = combine->spreads ? 1 : combine->norm_width;
    return 1 /
           sqrtf(cpu->kernels->sum_squares(values, count) / (float)count + combine->norm.epsilon);
}

static void combine_row(const cpu_state *cpu, const cpu_op *step, int row) {
    const combine_op *combine = &step->source->combine;
    const float *input = buffer_row(cpu, combine->input.buffer, row) + combine->input.first;
    float *output = buffer_row(cpu, combine->output.buffer, row) + combine->output.first;
    int run = combine->norm_width ? combine->norm_width : combine->width;
    for (int at = 0; at < combine->width; at += run) {
        const float *values = combine->spreads ? input : input + at;
        cpu->kernels->combine(&(combination){
            .kind = combine->kind,
            .input = values,
            .output = output + at,
            .width = run,
            .spreads = combine->spreads,
            .factor = combine->norm_width ? norm_factor(cpu, combine, values) : 1,
            .weights = combine->norm_width ? step->norm : NULL,
            .input_scale = combine->input_scale,
            .curve = combine->curve,
            .output_scale = combine->output_scale,
        });
    }
}

static int combine_task_rows(const cpu_op *step) {
    return DIV_UP(COMBINE_VALUES, step->source->combine.width);
}

static void combine_rows(void *context, int task, int thread) {
    (void)thread;
    const row_job *job = context;
    const cpu_state *cpu = job->cpu;
    int rows = combine_task_rows(job->step);
    for (int row = task * rows; row < MIN((task + 1) * rows, cpu->row_count); row++)
        if (!job->step->source->combine.inputs_only || cpu->work->tokens[row] < 0)
            combine_row(cpu, job->step, row);
}

void rows_combine(cpu_state *cpu, const cpu_op *step) {
    pool_run(cpu->workers, DIV_UP(cpu->row_count, combine_task_rows(step)), combine_rows,
             &(row_job){cpu, step});
}

void rows_keep_outputs(cpu_state *cpu, const keep_outputs_op *keep) {
    cpu->row_count = cpu->work->output_count;
    forget_turns(cpu);
    for (int row = 0; row < cpu->row_count; row++)
        cpu->places[row] = cpu->places[cpu->work->output_rows[row]];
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
