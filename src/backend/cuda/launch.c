// Turns a plan's ops into kernel launches. They depend on a step's room and not on its contents,
// so those for decoding are captured once as graphs.
#include <math.h>

#include "backend/cuda/executor.h"

enum {
    DOT_MAX_ROWS = 2,
    WIDE_MIN_ROWS = 3 * NARROW_TOKENS + 1,
    MAX_SPLITS = 32,
};

typedef struct launcher {
    executor *self;
    step_tables tables;
    int32_t rows;             // the room for them, which falls to the outputs' at OP_KEEP_OUTPUTS
    const int32_t *row_count; // on the device
    int32_t tile_count;
} launcher;

static strips strips_of(const matrix *weights) {
    strips out = {.data = weights->packed,
                  .strip_size = weights->strip_size,
                  .unit = weights->form.unit,
                  .zero = weights->form.zero};
    memcpy(out.levels, weights->levels, sizeof out.levels);
    return out;
}

static void launch_embed(const launcher *step, const gpu_op *embed) {
    const gpu_matrix *table = &embed->matrices[0];
    embed_job job = {
        .table = strips_of(&table->form),
        .row_count = step->row_count,
        .tokens = step->tables.tokens,
        .picked = step->self->picked,
        .output = step->self->buffers[embed->source->embed.output],
        .columns = table->form.columns,
    };
    card_launch(step->self->gpu, table->embed, (grid){step->rows, 1, ROW_THREADS}, &job);
}

// ---- Projections ----

static void launch_parts(const launcher *step, const gpu_matrix *kernels, const project_job *job) {
    const project_part *last = &job->parts[job->part_count - 1];
    int strip_count = last->first_strip + DIV_UP(last->rows, GPU_STRIP_ROWS), rows = step->rows;
    int wide_groups = DIV_UP(rows, WIDE_TOKENS);
    card *gpu = step->self->gpu;
    if (rows <= DOT_MAX_ROWS) {
        int warps = MIN(DIV_UP(job->input.columns, DOT_WARP_CHUNKS * CHUNK_COLUMNS), DOT_MAX_WARPS);
        card_launch(gpu, kernels->dot, (grid){rows, strip_count, warps * WARP_LANES}, job);
    } else if (rows >= WIDE_MIN_ROWS && strip_count * wide_groups >= step->self->wide_from_warps) {
        grid shape = {wide_groups, DIV_UP(strip_count, WIDE_WARPS), WIDE_WARPS * WARP_LANES};
        card_launch(gpu, kernels->wide, shape, job);
    } else {
        grid shape = {DIV_UP(rows, NARROW_TOKENS), strip_count, NARROW_WARPS * WARP_LANES};
        card_launch(gpu, kernels->narrow, shape, job);
    }
}

static input_rows ready_input(const launcher *step, const gpu_op *project) {
    const executor *self = step->self;
    input_rows input = {
        .row_count = step->row_count,
        .values = self->buffers[project->source->project.input],
        .norm = project->norm,
        .halves = self->halves,
        .scales = self->scales,
        .capacity = ROUND_UP(step->rows, step->rows < WIDE_MIN_ROWS ? NARROW_TOKENS : WIDE_TOKENS),
        .columns = project->matrices[0].form.columns,
        .epsilon = project->source->project.norm.epsilon,
    };
    if (step->rows > DOT_MAX_ROWS)
        card_launch(self->gpu, self->prepare, (grid){step->rows, 1, ROW_THREADS}, &input);
    return input;
}

static part_ending ending_of(const project_op *project, int matrix_index) {
    static const part_ending stores[] = {
        [ACTIVATION_NONE] = PART_STORE,
        [ACTIVATION_GELU] = PART_GELU,
        [ACTIVATION_GELU_TANH] = PART_GELU_TANH,
        [ACTIVATION_GELU_QUICK] = PART_GELU_QUICK,
    };
    if (project->ending == PROJECT_STORE)
        return stores[project->curve];
    return project->ending == PROJECT_ADD ? PART_ADD : matrix_index == 1 ? PART_GATE : PART_STORE;
}

// Neighbouring matrices with one layout share a launch.
static void launch_project(const launcher *step, const gpu_op *project) {
    const project_op *source = &project->source->project;
    project_job job = {.input = ready_input(step, project),
                       .output_stride = step->self->model->buffer_widths[source->output]};
    bool gated = source->ending == PROJECT_GATE;
    float *output = step->self->buffers[source->output];
    for (int m = 0, first_strip = 0; m < project->matrix_count; m++) {
        const gpu_matrix *each = &project->matrices[m];
        job.parts[job.part_count++] = (project_part){
            .weights = strips_of(&each->form),
            .bias = each->bias,
            .output = output,
            .rows = each->form.rows,
            .first_strip = first_strip,
            .ending = ending_of(source, m),
        };
        if (!gated) {
            output += each->form.rows;
            first_strip += each->form.strip_count;
        }
        if (m + 1 == project->matrix_count || each[1].form.id != each->form.id) {
            launch_parts(step, each, &job);
            job.part_count = first_strip = 0;
        }
    }
}

// ---- Attention ----

static attend_job attend_job_of(const launcher *step, const gpu_op *attend) {
    const executor *self = step->self;
    const attend_op *source = &attend->source->attend;
    return (attend_job){
        .counts = step->tables.counts,
        .rows = step->tables.rows,
        .tiles = step->tables.tiles,
        .runs = step->tables.runs,
        .input = self->buffers[source->input],
        .output = self->buffers[source->output],
        .queries = self->halves,
        .partials = self->partials,
        .pages = self->pages + attend->kv_offset,
        .page_size = self->page_size,
        .speeds = attend->speeds,
        .query_norm = {attend->norm, source->query_norm.epsilon},
        .key_norm = {attend->key_norm, source->key_norm.epsilon},
        .layout = attend->heads,
        .heads = source->heads,
        .kv_heads = source->kv_heads,
        .head_size = source->head_size,
        .turned_dims = source->rotation.dims,
        .adjacent_pairs = source->rotation.layout == ROPE_ADJACENT,
        .magnitude = source->rotation.magnitude,
        .scale = source->scale * (float)M_LOG2E,
        .window = source->window,
        .tile_warps = DIV_UP(self->tile_rows * (source->heads / source->kv_heads), ATTEND_QUERIES),
    };
}

static void launch_attend(const launcher *step, const gpu_op *attend) {
    enum { THREADS = ATTEND_WARPS * WARP_LANES };
    const executor *self = step->self;
    attend_job job = attend_job_of(step, attend);
    int warps = step->tile_count * job.tile_warps;
    int most_splits = MIN(DIV_UP(self->config.context_tokens, KV_PAGE_TOKENS), MAX_SPLITS);
    job.splits = MAX(MIN(ATTEND_GOAL_WARPS / (warps * job.kv_heads), most_splits), 1);
    card_launch(self->gpu, self->store_heads,
                (grid){step->rows, DIV_UP(job.heads + job.kv_heads, ATTEND_WARPS), THREADS}, &job);
    card_launch(self->gpu, attend->attend,
                (grid){DIV_UP(warps * job.splits, ATTEND_WARPS), job.kv_heads, THREADS}, &job);
    if (job.splits > 1)
        card_launch(self->gpu, self->merge_splits, (grid){step->rows, job.heads, job.layout.size},
                    &job);
}

// ---- The whole step ----

static void launch_keep(const launcher *step, plan_buffer from, plan_buffer to) {
    const executor *self = step->self;
    const int *widths = self->model->buffer_widths;
    keep_job job = {&step->tables.counts->outputs,
                    step->tables.output_rows,
                    self->buffers[from],
                    self->buffers[to],
                    widths[from],
                    widths[to]};
    card_launch(self->gpu, self->keep_outputs,
                (grid){DIV_UP(job.to_width, ROW_THREADS), 1, ROW_THREADS}, &job);
}

static void launch_layer_norm(const launcher *step, const gpu_op *norm) {
    const executor *self = step->self;
    const layer_norm_op *source = &norm->source->layer_norm;
    layer_norm_job job = {
        .row_count = step->row_count,
        .input = self->buffers[source->input],
        .output = self->buffers[source->output],
        .weights = norm->norm,
        .bias = norm->norm_bias,
        .width = self->model->buffer_widths[source->input],
        .epsilon = source->epsilon,
    };
    card_launch(self->gpu, self->layer_norm,
                (grid){DIV_UP(step->rows, ROW_THREADS / WARP_LANES), 1, ROW_THREADS}, &job);
}

static void launch_op(const launcher *step, const gpu_op *next, bool all_outputs) {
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
        for (int b = 0; !all_outputs && b < source->keep_outputs.buffer_count; b++)
            launch_keep(step, source->keep_outputs.buffers[b], source->keep_outputs.buffers[b]);
        break;
    case OP_LAYER_NORM:
        launch_layer_norm(step, next);
        break;
    case OP_JOIN_ROWS:
        launch_keep(step, source->join_rows.input, source->join_rows.output);
        break;
    default:
        break;
    }
}

void executor_launch(executor *self, const flight *shape, int32_t tile_count, bool all_outputs) {
    step_room room = shape->room;
    launcher step = {self, tables_at(self->tables, room), room.rows, .tile_count = tile_count};
    step.row_count = &step.tables.counts->rows;
    const gpu_op *end = self->ops + (shape->end_op ? shape->end_op : self->model->op_count);
    for (const gpu_op *next = self->ops + shape->first_op; next < end; next++) {
        bool keeps = next->source->kind == OP_KEEP_OUTPUTS || next->source->kind == OP_JOIN_ROWS;
        if (keeps && room.outputs == 0)
            return;
        launch_op(&step, next, all_outputs);
        if (keeps) {
            step.rows = room.outputs;
            step.row_count = &step.tables.counts->outputs;
        }
    }
    pick_job job = {&step.tables.counts->outputs, step.tables.picks,
                    self->buffers[self->model->logits], self->picked, self->model->vocabulary_size};
    if (!self->model->is_encoder)
        card_launch(self->gpu, self->pick, (grid){room.outputs, 1, PICK_THREADS}, &job);
}

void executor_capture_graphs(executor *self) {
    card *gpu = self->gpu;
    for (int i = 0; i < GRAPH_COUNT && (1 << i) / 2 < self->config.max_outputs; i++) {
        CARD_CALL(gpu, StreamBeginCapture, gpu->stream, CUDA_CAPTURE_THREAD_LOCAL);
        if (gpu->status != CUDA_OK)
            return;
        executor_launch(self, &(flight){.room = {1 << i, 1 << i}}, 1 << i, true);
        cuda_graph *graph = NULL;
        card_note(gpu, gpu->api->StreamEndCapture(gpu->stream, &graph), "cuStreamEndCapture");
        CARD_CALL(gpu, GraphInstantiateWithFlags, &self->graphs[i], graph, 0);
        if (graph)
            gpu->api->GraphDestroy(graph);
    }
}
