// Launches the ops through which a row meets the rest of its sequence.
#include <math.h>

#include "backend/cuda/launcher.h"

enum { MAX_SPLITS = 32 };

static attend_job attend_job_of(const launcher *step, const gpu_op *attend) {
    const executor *self = step->self;
    const attend_op *source = &attend->source->attend;
    int group = source->heads / source->kv_heads;
    return (attend_job){
        .counts = step->live.counts,
        .rows = step->live.rows,
        .tiles = step->live.tiles,
        .runs = step->tables.runs,
        .input = self->buffers[source->input],
        .output = self->buffers[source->output],
        .queries = self->halves,
        .partials = self->partials,
        .pages = self->pages[attend->pool] + attend->page_offset,
        .page_size = self->page_sizes[attend->pool],
        .speeds = attend->speeds,
        .axes = (const uint8_t *)(attend->speeds + source->rotation.dims / 2),
        .sinks = attend->sinks,
        .query_norm = {attend->norm, source->query_norm.epsilon},
        .key_norm = {attend->key_norm, source->key_norm.epsilon},
        .layout = attend->heads,
        .heads = source->heads,
        .kv_heads = source->kv_heads,
        .head_size = source->head_size,
        .turned_dims = source->rotation.dims,
        .adjacent_pairs = source->rotation.layout == ROPE_ADJACENT,
        .borrows = source->borrows,
        .in_window_pages = attend->pool == PAGE_WINDOW,
        .magnitude = source->rotation.magnitude,
        .scale = source->scale * (float)M_LOG2E,
        .window = source->window,
        .tile_teams = DIV_UP(step->shape->tile_rows * group, ATTEND_QUERIES),
    };
}

void launch_attend(const launcher *step, const gpu_op *attend) {
    enum { THREADS = ATTEND_WARPS * WARP_LANES };
    const executor *self = step->self;
    attend_job job = attend_job_of(step, attend);
    int rows = step->room.rows, teams = step->room.tiles * job.tile_teams;
    int32_t reach = job.window ? job.window : self->config.context_tokens;
    int most_splits =
        MIN(DIV_UP(MIN(reach, self->config.context_tokens), KV_PAGE_TOKENS), MAX_SPLITS);
    job.splits = MAX(MIN(ATTEND_GOAL_TEAMS / (teams * job.kv_heads), most_splits), 1);
    int stored = job.heads + (job.borrows ? 0 : job.kv_heads);
    card_launch(self->gpu, self->kernels.store_heads,
                (grid){rows, DIV_UP(stored, ATTEND_WARPS), THREADS}, &job);
    int slabs = job.layout.size / ATTEND_SLAB;
    grid shape = slabs > 1
                     ? (grid){teams * job.splits, job.kv_heads, slabs * WARP_LANES}
                     : (grid){DIV_UP(teams * job.splits, ATTEND_WARPS), job.kv_heads, THREADS};
    card_launch(self->gpu, attend->main, shape, &job);
    if (job.splits > 1)
        card_launch(self->gpu, self->kernels.merge_splits, (grid){rows, job.heads, job.layout.size},
                    &job);
}

void launch_recur(const launcher *step, const gpu_op *recur) {
    const executor *self = step->self;
    const recur_op *source = &recur->source->recur;
    recur_job job = {
        .counts = step->live.counts,
        .rows = step->live.rows,
        .spans = step->tables.spans,
        .input = self->buffers[source->input],
        .output = self->buffers[source->output],
        .states = self->pages[PAGE_STATE] + recur->page_offset,
        .page_size = self->page_sizes[PAGE_STATE],
        .convolution = recur->convolution,
        .decay_rates = recur->decay_rates,
        .decay_biases = recur->decay_biases,
        .norm = {recur->norm, source->norm.epsilon},
        .channels = recur_channels(source),
        .key_heads = source->key_heads,
        .value_heads = source->value_heads,
        .key_size = source->key_size,
        .value_size = source->value_size,
    };
    int spans = step->room.spans, columns = job.value_heads * job.value_size;
    int head_runs = DIV_UP(job.value_heads, RECUR_THREADS / WARP_LANES);
    card_launch(self->gpu, self->kernels.convolve,
                (grid){DIV_UP(job.channels, RECUR_THREADS), spans, RECUR_THREADS}, &job);
    card_launch(self->gpu, recur->main, (grid){columns / RECUR_COLUMNS, spans, RECUR_THREADS},
                &job);
    card_launch(self->gpu, self->kernels.gate_heads,
                (grid){step->room.rows, head_runs, RECUR_THREADS}, &job);
}
