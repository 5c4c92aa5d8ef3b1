// Launches the ops that read matrices.
#include "backend/cuda/launcher.h"

enum {
    DOT_MAX_ROWS = 2,
    WIDE_MIN_ROWS = 3 * NARROW_TOKENS + 1,
    WIDE_MIN_SHARE = WIDE_TOKENS / 2, // of the tokens, for the average expert
};

static strips strips_of(const matrix *weights) {
    strips out = {.data = weights->packed,
                  .strip_size = weights->strip_size,
                  .unit = weights->form.unit,
                  .zero = weights->form.zero};
    memcpy(out.levels, weights->levels, sizeof out.levels);
    return out;
}

void launch_embed(const launcher *step, const gpu_op *embed) {
    const embed_op *source = &embed->source->embed;
    const gpu_matrix *table = &embed->matrices[0];
    embed_job job = {
        .table = strips_of(&table->form),
        .row_count = step->row_count,
        .tokens = step->tables.tokens,
        .picked = step->self->picked,
        .output = step->self->buffers[source->output],
        .columns = table->form.columns,
        .scale = source->scale != 0 ? source->scale : 1,
    };
    card_launch(step->self->gpu, table->embed, (grid){step->room.rows, 1, ROW_THREADS}, &job);
}

// ---- Products ----

// Matrices that take the same input. Their results lie side by side, or are a gate's.
typedef struct product {
    const gpu_matrix *matrices;
    int matrix_count;
    project_job job;     // but for its parts
    project_part ending; // its output, limit, curve and merge
    bool is_gated;
    int stack_size;   // 1 unless they are experts
    int group_tokens; // 1, NARROW_TOKENS or WIDE_TOKENS; 0 to choose between the last two
    int group_count;  // of experts' tokens
} product;

static void launch_parts(const launcher *step, const product *work, const gpu_matrix *kernels) {
    const project_job *job = &work->job;
    const project_part *last = &job->parts[job->part_count - 1];
    int strip_count = last->first_strip + DIV_UP(last->rows, GPU_STRIP_ROWS);
    int rows = step->room.rows, tokens = work->group_tokens;
    if (tokens == 0) {
        bool fills = strip_count * DIV_UP(rows, WIDE_TOKENS) >= step->self->wide_from_warps;
        tokens = rows >= WIDE_MIN_ROWS && fills ? WIDE_TOKENS : NARROW_TOKENS;
    }
    cuda_function *kernel = kernels->narrow;
    int warps = NARROW_WARPS, blocks = strip_count;
    if (tokens == 1) {
        kernel = kernels->dot;
        warps = MIN(DIV_UP(job->input.columns, DOT_WARP_CHUNKS * CHUNK_COLUMNS), DOT_MAX_WARPS);
    } else if (tokens == WIDE_TOKENS) {
        kernel = kernels->wide;
        warps = WIDE_WARPS;
        blocks = DIV_UP(strip_count, WIDE_WARPS);
    }
    grid shape = job->groups ? (grid){blocks, work->group_count, warps * WARP_LANES}
                             : (grid){DIV_UP(rows, tokens), blocks, warps * WARP_LANES};
    card_launch(step->self->gpu, kernel, shape, job);
}

// Neighbouring matrices with one layout share a launch.
static void launch_product(const launcher *step, product work, int32_t input_count) {
    const executor *self = step->self;
    project_job *job = &work.job;
    job->input.halves = self->halves;
    job->input.scales = self->scales;
    job->input.columns = work.matrices[0].form.columns;
    if (work.group_tokens != 1)
        card_launch(self->gpu, self->kernels.prepare,
                    (grid){input_count, 1, threads_for(job->input.columns / LOAD_FLOATS)},
                    &job->input);
    project_part part = work.ending;
    for (int m = 0; m < work.matrix_count; m++) {
        const gpu_matrix *each = &work.matrices[m];
        part.weights = strips_of(&each->form);
        part.bias = each->bias;
        part.rows = each->form.rows / work.stack_size;
        job->parts[job->part_count++] = part;
        if (work.is_gated) {
            part.curve = CURVE_NONE;
            part.merge = MERGE_MULTIPLY;
        } else {
            part.output += part.rows;
            part.first_strip += each->form.strip_count;
        }
        if (m + 1 == work.matrix_count || each[1].form.id != each->form.id) {
            launch_parts(step, &work, each);
            job->part_count = part.first_strip = 0;
        }
    }
}

void launch_project(const launcher *step, const gpu_op *project) {
    const project_op *source = &project->source->project;
    if (source->adapter && !(step->shape->adapters & adapter_bit(source->adapter)))
        return;
    const row_array *buffers = step->self->buffers;
    int32_t rows = step->room.rows;
    bool adds = source->ending == PROJECT_ADD;
    input_rows input = {
        .row_count = step->row_count,
        .rows = buffers[source->input],
        .norm = {project->norm, source->norm.epsilon},
        .copies = 1,
        .capacity = ROUND_UP(rows, rows < WIDE_MIN_ROWS ? NARROW_TOKENS : WIDE_TOKENS),
    };
    product work = {
        .matrices = project->matrices,
        .matrix_count = project->matrix_count,
        .job = {input, .output_stride = buffers[source->output].stride, .rows = step->live.rows,
                .adapter = source->adapter},
        .ending = {.output = buffers[source->output].values + source->output_column,
                   .curve = adds ? CURVE_NONE : curve_of(source->curve),
                   .merge = adds ? MERGE_ADD : MERGE_STORE},
        .is_gated = source->ending == PROJECT_GATE,
        .stack_size = 1,
        .group_tokens = rows <= DOT_MAX_ROWS ? 1 : 0,
    };
    launch_product(step, work, rows);
}

// ---- Experts ----

static experts_job experts_job_of(const launcher *step, const gpu_op *experts) {
    const executor *self = step->self;
    const experts_op *source = &experts->source->experts;
    int choices = step->room.rows * source->chosen, width = (int)source->downs->dims[1];
    int tokens = step->room.rows <= DOT_MAX_ROWS             ? 1
                 : choices >= WIDE_MIN_SHARE * source->count ? WIDE_TOKENS
                                                             : NARROW_TOKENS;
    return (experts_job){
        .row_count = step->row_count,
        .scores = self->buffers[source->scores],
        .results = {self->experts.results, width},
        .output = self->buffers[source->output],
        .scales = experts->expert_scales,
        .choices = self->experts.choices,
        .shares = self->experts.shares,
        .slots = self->experts.slots,
        .slot_count = self->experts.slot_count,
        .groups = tokens == 1 ? self->experts.choices : self->experts.groups,
        .most_groups = MIN(choices, choices / tokens + source->count),
        .group_tokens = tokens,
        .count = source->count,
        .chosen = source->chosen,
        .width = width,
        .weighs_all = source->weighs_all,
    };
}

static void launch_stacks(const launcher *step, const gpu_op *experts, const experts_job *routing) {
    const experts_op *source = &experts->source->experts;
    row_array hidden = {step->self->experts.hidden, (int32_t)source->ups->dims[1]};
    int32_t choices = step->room.rows * source->chosen;
    input_rows input = {
        .row_count = step->row_count,
        .rows = step->self->buffers[source->input],
        .norm = {experts->norm, source->norm.epsilon},
        .slots = routing->slots,
        .copies = source->chosen,
        .capacity = choices + WIDE_TOKENS,
    };
    product work = {
        .matrices = &experts->matrices[EXPERT_GATES],
        .matrix_count = 2,
        .job = {input, .output_stride = hidden.stride, .groups = routing->groups},
        .ending = {.output = hidden.values,
                   .limit = source->limit,
                   .curve = curve_of(source->curve)},
        .is_gated = true,
        .stack_size = source->count,
        .group_tokens = routing->group_tokens,
        .group_count = routing->most_groups,
    };
    launch_product(step, work, step->room.rows);

    work.matrices = &experts->matrices[EXPERT_DOWNS];
    work.matrix_count = 1;
    work.job.input =
        (input_rows){routing->slot_count, hidden, .copies = 1, .capacity = input.capacity};
    work.job.output_stride = routing->results.stride;
    work.ending = (project_part){.output = routing->results.values};
    work.is_gated = false;
    launch_product(step, work, choices);
}

// The grids allow for any routing, so the host never learns it.
void launch_experts(const launcher *step, const gpu_op *experts) {
    card *gpu = step->self->gpu;
    const shared_kernels *kernels = &step->self->kernels;
    experts_job job = experts_job_of(step, experts);
    card_launch(gpu, kernels->route, (grid){step->room.rows, 1, threads_for(job.count)}, &job);
    if (job.group_tokens > 1)
        card_launch(gpu, kernels->sort_choices, (grid){1, 1, ROW_THREADS}, &job);
    launch_stacks(step, experts, &job);
    int quads = job.width / LOAD_FLOATS, threads = threads_for(quads);
    card_launch(gpu, kernels->mix_experts, (grid){step->room.rows, DIV_UP(quads, threads), threads},
                &job);
}
