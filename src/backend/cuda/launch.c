// Turns a plan's ops into kernel launches. They depend on a step's shape and not on its contents,
// so those for decoding are captured once as graphs.
#include "backend/cuda/launcher.h"

enum { THREAD_VALUES = 4, MOST_JOIN_TURNS = 256 };

// ---- Rows ----

void launch_combine_job(const executor *self, combine_job job, int32_t rows) {
    if (job.run_width == 0)
        job.run_width = MIN(job.width, THREAD_VALUES * ROW_THREADS);
    int threads = threads_for(DIV_UP(job.run_width, THREAD_VALUES));
    card_launch(self->gpu, self->kernels.combine,
                (grid){rows, DIV_UP(job.width, job.run_width), threads}, &job);
}

static void launch_combine(const launcher *step, const gpu_op *combine) {
    static const merge_kind merges[] = {[COMBINE_STORE] = MERGE_STORE,
                                        [COMBINE_ADD] = MERGE_ADD,
                                        [COMBINE_MULTIPLY] = MERGE_MULTIPLY};
    const combine_op *source = &combine->source->combine;
    const row_array *buffers = step->self->buffers;
    bool norms = source->norm_width > 0;
    combine_job job = {
        .row_count = step->row_count,
        .tokens = source->inputs_only ? step->tables.tokens : NULL,
        .input = columns_from(buffers[source->input.buffer], source->input.first),
        .output = columns_from(buffers[source->output.buffer], source->output.first),
        .norm = {norms ? combine->norm : NULL, source->norm.epsilon},
        .width = source->width,
        .run_width = source->norm_width,
        .norms = norms,
        .spreads = source->spreads,
        .curve = curve_of(source->curve),
        .merge = merges[source->kind],
        .input_scale = source->input_scale,
        .output_scale = source->output_scale,
    };
    launch_combine_job(step->self, job, step->room.rows);
}

static void launch_keep(const launcher *step, plan_buffer from, plan_buffer to) {
    const executor *self = step->self;
    keep_job job = {
        .output_count = &step->tables.kept.counts->rows,
        .output_rows = step->tables.output_rows,
        .from = self->buffers[from],
        .to = self->buffers[to],
        .from_width = self->model->buffer_widths[from],
        .to_width = self->model->buffer_widths[to],
        .turns = from == to ? 1 : MIN(step->shape->kept.rows, MOST_JOIN_TURNS),
    };
    card_launch(self->gpu, self->kernels.keep_outputs,
                (grid){DIV_UP(job.to_width, ROW_THREADS), job.turns, ROW_THREADS}, &job);
}

static void launch_keep_outputs(const launcher *step, const keep_outputs_op *keep) {
    bool moves = step->shape->kept.rows < step->shape->all.rows;
    for (int b = 0; moves && b < keep->buffer_count; b++)
        launch_keep(step, keep->buffers[b], keep->buffers[b]);
}

static void launch_layer_norm(const launcher *step, const gpu_op *norm) {
    const executor *self = step->self;
    const layer_norm_op *source = &norm->source->layer_norm;
    layer_norm_job job = {
        .row_count = step->row_count,
        .input = self->buffers[source->input],
        .output = self->buffers[source->output],
        .norm = {norm->norm, source->epsilon},
        .bias = norm->norm_bias,
        .width = self->model->buffer_widths[source->input],
    };
    card_launch(self->gpu, self->kernels.layer_norm,
                (grid){DIV_UP(step->room.rows, ROW_THREADS / WARP_LANES), 1, ROW_THREADS}, &job);
}

// ---- The whole step ----

// The GPU waits meanwhile. Such a step is never a graph, so its room is exact.
static void run_on_host(launcher *step, const experts_op *experts) {
    executor *self = step->self;
    row_format intake = host_experts_intake(&self->hosted, experts);
    row_format yield = host_experts_yield(&self->hosted, experts);
    executor_get_rows(self, &intake, step->room.rows, self->hosted_rows);
    card_finish(self->gpu);
    if (self->gpu->status != CUDA_OK)
        return;
    const float *results =
        host_experts_run(&self->hosted, step->hosted_count++, self->hosted_rows, step->room.rows);
    if (results)
        executor_put_rows(self, &yield, MERGE_ADD, 0, step->room.rows, results);
}

static void launch_op(launcher *step, const gpu_op *next) {
    const op *source = next->source;
    switch (source->kind) {
    case OP_EMBED:
        launch_embed(step, next);
        break;
    case OP_PROJECT:
        launch_project(step, next);
        break;
    case OP_ATTEND:
        launch_attend(step, next);
        break;
    case OP_KEEP_OUTPUTS:
        launch_keep_outputs(step, &source->keep_outputs);
        break;
    case OP_LAYER_NORM:
        launch_layer_norm(step, next);
        break;
    case OP_JOIN_ROWS:
        launch_keep(step, source->join_rows.input, source->join_rows.output);
        break;
    case OP_COMBINE:
        launch_combine(step, next);
        break;
    case OP_EXPERTS:
        if (stays_on_host(source, &step->self->config))
            run_on_host(step, &source->experts);
        else
            launch_experts(step, next);
        break;
    case OP_RECUR:
        launch_recur(step, next);
        break;
    }
}

static void go_on_with(launcher *step, row_tables live, step_counts room) {
    step->live = live;
    step->row_count = &live.counts->rows;
    step->room = room;
}

void executor_launch(executor *self, const step_shape *shape) {
    const plan *model = self->model;
    int32_t outputs = shape->kept.rows;
    launcher step = {self, shape, tables_at(self->tables, (step_room){shape->all.rows, outputs})};
    go_on_with(&step, step.tables.all, shape->all);
    for (int i = shape->first_op; i < (shape->end_op ? shape->end_op : model->op_count); i++) {
        bool keeps = model->ops[i].kind == OP_KEEP_OUTPUTS || model->ops[i].kind == OP_JOIN_ROWS;
        if (keeps && outputs == 0)
            return;
        launch_op(&step, &self->ops[i]);
        if (keeps)
            go_on_with(&step, step.tables.kept, shape->kept);
    }
    pick_job job = {&step.tables.kept.counts->rows, step.tables.picks,
                    self->buffers[model->logits].values, self->picked, model->vocabulary_size};
    if (!model->is_encoder && outputs > 0)
        card_launch(self->gpu, self->kernels.pick, (grid){outputs, 1, PICK_THREADS}, &job);
}

static void capture_graph(executor *self, int32_t sequences, uint64_t adapters,
                          cuda_runnable **out) {
    card *gpu = self->gpu;
    CARD_CALL(gpu, StreamBeginCapture, gpu->stream, CUDA_CAPTURE_THREAD_LOCAL);
    if (gpu->status != CUDA_OK)
        return;
    step_counts room = {sequences, sequences, sequences};
    executor_launch(self, &(step_shape){room, room, .tile_rows = 1, .adapters = adapters});
    cuda_graph *graph = NULL;
    card_note(gpu, gpu->api->StreamEndCapture(gpu->stream, &graph), "cuStreamEndCapture");
    CARD_CALL(gpu, GraphInstantiateWithFlags, out, graph, 0);
    if (graph)
        gpu->api->GraphDestroy(graph);
}

void executor_capture_graphs(executor *self) {
    for (int i = 0; i < GRAPH_COUNT && (1 << i) / 2 < self->config.max_outputs; i++) {
        capture_graph(self, 1 << i, 0, &self->graphs[0][i]);
        if (self->adapters)
            capture_graph(self, 1 << i, self->adapters, &self->graphs[1][i]);
    }
}
