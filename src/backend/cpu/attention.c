// Runs attention: cuts it into tasks, and walks the page tables.
//
// A context is cut into segments at places that depend only on its page table. Each segment gives
// a query one partial, and partials are merged in order. So it makes no difference whether one task
// walks a whole context or, when there are few queries, each segment is a task of its own.
#include <math.h>

#include "backend/cpu/state.h"

enum {
    BAND_QUERIES = 48, // share each segment while it is in the cache
    TASKS_PER_THREAD = 4,
    SPLIT_PARTIALS = 8192,
};

// Consecutive rows of one span. A band makes one task for each KV head or, if it is split, one for
// each segment too.
typedef struct band {
    const batch_span *span;
    int first_row;
    int row_count;
    int first_task; // among one KV head's
    int task_count;
} band;

typedef struct attention {
    const cpu_state *cpu;
    const cpu_op *step;
    const attend_op *op;
    kv_shape shape;
    int group; // query heads for each KV head
    int band_rows;
    band *bands;
    int band_count;
    int head_tasks;
    float *split_partials; // [task][task_partials], or NULL when no band is split
    int task_partials;
} attention;

// Up to SEGMENT_RUNS runs with one offset.
typedef struct segment_cursor {
    int run;
    int run_count;
    int32_t position;
    int32_t end;
} segment_cursor;

typedef struct band_scratch {
    float *queries;
    float *totals;
    float *partials;
    int32_t *from;
    int32_t *to;
} band_scratch;

static int band_rows(const attend_op *attend) {
    return MAX(BAND_QUERIES / (attend->heads / attend->kv_heads), 1);
}

static size_t bands_size(const cpu_state *cpu) {
    return ROUND_UP((size_t)cpu->config.max_rows * sizeof(band), 64);
}

scratch_need attention_scratch(const cpu_state *cpu, const cpu_op *step) {
    const attend_op *attend = &step->source->attend;
    size_t partial_size = partial_floats(head_shape(cpu, attend).size) * sizeof(float);
    size_t queries = (size_t)band_rows(attend) * (size_t)(attend->heads / attend->kv_heads);
    return (scratch_need){
        .shared = bands_size(cpu) + SPLIT_PARTIALS * partial_size,
        .each_thread = (2 * queries + TILE_QUERIES) * partial_size + 2 * queries * sizeof(int32_t),
    };
}

static band_scratch scratch_of(const attention *job, int thread) {
    size_t queries = (size_t)job->band_rows * (size_t)job->group;
    size_t partial = partial_floats(job->shape.size);
    band_scratch scratch = {.queries = thread_scratch(job->cpu, thread)};
    scratch.totals = scratch.queries + queries * partial;
    scratch.partials = scratch.totals + queries * partial;
    scratch.from = (int32_t *)(scratch.partials + TILE_QUERIES * partial);
    scratch.to = scratch.from + queries;
    return scratch;
}

static int32_t first_visible(const attention *job, int row) {
    return job->op->window ? MAX(job->cpu->places[row].position + 1 - job->op->window, 0) : 0;
}

// Moves to the next segment that some row of the band sees. A zeroed cursor is before the first.
static bool next_segment(const attention *job, const band *rows, segment_cursor *at) {
    const batch_span *span = rows->span;
    int32_t last = job->cpu->places[rows->first_row + rows->row_count - 1].last_seen;
    do {
        *at = (segment_cursor){at->run + at->run_count, 0, at->end, at->end};
        if (at->position > last)
            return false;
        const kv_run *runs = span->runs + at->run;
        do
            at->end += runs[at->run_count++].length;
        while (at->end <= last && at->run_count < SEGMENT_RUNS &&
               runs[at->run_count].offset == runs->offset);
    } while (at->end <= first_visible(job, rows->first_row));
    return true;
}

static void find_pieces(const attention *job, const batch_span *span, int kv_head,
                        const segment_cursor *at, kv_piece *pieces) {
    int32_t position = at->position;
    for (int i = 0; i < at->run_count; i++) {
        const kv_run *run = &span->runs[at->run + i];
        const kv_run *later = &span->runs[MIN(at->run + at->run_count + i, span->run_count - 1)];
        uint8_t *keys = head_keys(job->cpu, job->step, run, kv_head);
        pieces[i] = (kv_piece){keys,
                               head_values(job->shape, keys),
                               head_keys(job->cpu, job->step, later, kv_head),
                               run->first_slot,
                               run->length,
                               position};
        position += run->length;
    }
}

static void ready_queries(const attention *job, const band *rows, int kv_head, int32_t offset,
                          const band_scratch *scratch) {
    for (int r = 0; r < rows->row_count; r++) {
        int row = rows->first_row + r;
        heads_queries(job->cpu, job->step, row, kv_head, offset,
                      scratch->queries + r * job->group * job->shape.size);
        for (int q = r * job->group; q < (r + 1) * job->group; q++) {
            scratch->from[q] = first_visible(job, row);
            scratch->to[q] = job->cpu->places[row].last_seen + 1;
        }
    }
}

// Merges one segment into each query's total.
static void attend_segment(const attention *job, const band *rows, int kv_head,
                           const segment_cursor *at, const band_scratch *scratch, float *totals) {
    const cpu_kernels *kernels = job->cpu->kernels;
    kv_piece pieces[SEGMENT_RUNS];
    find_pieces(job, rows->span, kv_head, at, pieces);
    int queries = rows->row_count * job->group, size = job->shape.size;
    int tile_queries = DIV_UP(queries, DIV_UP(queries, TILE_QUERIES));
    for (int first = 0; first < queries; first += tile_queries) {
        int count = MIN(tile_queries, queries - first);
        kernels->attend(&(attention_tile){job->shape, pieces, at->run_count, count,
                                          scratch->queries + first * size, scratch->from + first,
                                          scratch->to + first, scratch->partials});
        for (int q = 0; q < count; q++)
            kernels->merge(totals + (first + q) * partial_floats(size),
                           scratch->partials + q * partial_floats(size), size);
    }
}

static partial_header *header_of(const attention *job, float *partials, int query) {
    return (partial_header *)(partials + query * partial_floats(job->shape.size) + job->shape.size);
}

static void write_output(const attention *job, const band *rows, int kv_head, float *totals) {
    int size = job->op->head_size;
    for (int q = 0; q < rows->row_count * job->group; q++) {
        const float *total = totals + q * partial_floats(job->shape.size);
        int head = kv_head * job->group + q % job->group;
        float *output =
            buffer_row(job->cpu, job->op->output, rows->first_row + q / job->group) + head * size;
        const partial_header *header = header_of(job, totals, q);
        float sunk = job->step->sinks ? expf(job->step->sinks[head] - header->max) : 0;
        float factor = 1 / (header->sum + sunk);
        for (int i = 0; i < size; i++)
            output[i] = total[i] * factor;
    }
}

static float *split_partials(const attention *job, int task) {
    return job->split_partials +
           (size_t)task * (size_t)job->task_partials * partial_floats(job->shape.size);
}

static void attend_band(void *context, int task, int thread) {
    const attention *job = context;
    int kv_head = task / job->head_tasks, index = task % job->head_tasks;
    const band *rows = job->split_partials ? job->bands : &job->bands[index];
    while (index >= rows->first_task + rows->task_count)
        rows++;
    bool whole = rows->task_count == 1;
    band_scratch scratch = scratch_of(job, thread);
    float *totals = whole ? scratch.totals : split_partials(job, task);
    for (int q = 0; q < rows->row_count * job->group; q++)
        header_of(job, totals, q)->sum = 0;

    const kv_run *ready_for = NULL;
    segment_cursor at = {0};
    for (int segment = rows->first_task; next_segment(job, rows, &at); segment++) {
        if (!whole && segment != index)
            continue;
        const kv_run *run = &rows->span->runs[at.run];
        if (!ready_for || ready_for->offset != run->offset)
            ready_queries(job, rows, kv_head, run->offset, &scratch);
        ready_for = run;
        attend_segment(job, rows, kv_head, &at, &scratch, totals);
    }
    if (whole)
        write_output(job, rows, kv_head, totals);
}

static void merge_band(void *context, int task, int thread) {
    (void)thread;
    const attention *job = context;
    int kv_head = task / job->band_count;
    const band *rows = &job->bands[task % job->band_count];
    if (rows->task_count == 1)
        return;
    int first = kv_head * job->head_tasks + rows->first_task;
    size_t stride = partial_floats(job->shape.size);
    float *totals = split_partials(job, first);
    for (int segment = 1; segment < rows->task_count; segment++)
        for (int q = 0; q < rows->row_count * job->group; q++)
            job->cpu->kernels->merge(totals + q * stride,
                                     split_partials(job, first + segment) + q * stride,
                                     job->shape.size);
    write_output(job, rows, kv_head, totals);
}

static void add_row(attention *job, int row) {
    const batch_span *span = job->cpu->places[row].span;
    band *last = job->band_count ? &job->bands[job->band_count - 1] : NULL;
    if (last && last->span == span && last->first_row + last->row_count == row &&
        last->row_count < job->band_rows) {
        last->row_count++;
        return;
    }
    job->bands[job->band_count] = (band){span, row, 1, job->band_count, 1};
    job->head_tasks = ++job->band_count;
}

static void find_bands(attention *job, bool outputs_only) {
    const batch *work = job->cpu->work;
    for (int i = 0; i < (outputs_only ? work->output_count : job->cpu->row_count); i++)
        add_row(job, outputs_only ? work->output_rows[i] : i);
}

static int count_segments(const attention *job, const band *rows) {
    int count = 0;
    for (segment_cursor at = {0}; next_segment(job, rows, &at);)
        count++;
    return count;
}

// Gives each segment its own task, if the threads need more tasks and the partials fit.
static void split_bands(attention *job) {
    int threads = job->cpu->config.threads, tasks = 0, queries = 0;
    if (threads == 1 || job->band_count * job->op->kv_heads >= TASKS_PER_THREAD * threads)
        return;
    for (int b = 0; b < job->band_count; b++) {
        tasks += count_segments(job, &job->bands[b]);
        queries = MAX(queries, job->bands[b].row_count * job->group);
    }
    if (tasks == job->band_count || (int64_t)tasks * job->op->kv_heads * queries > SPLIT_PARTIALS)
        return;
    job->split_partials = (float *)(job->cpu->shared_scratch + bands_size(job->cpu));
    job->task_partials = queries;
    job->head_tasks = 0;
    for (band *rows = job->bands; rows < job->bands + job->band_count; rows++) {
        rows->first_task = job->head_tasks;
        rows->task_count = count_segments(job, rows);
        job->head_tasks += rows->task_count;
    }
}

void attention_run(cpu_state *cpu, const cpu_op *step, bool outputs_only) {
    const attend_op *attend = &step->source->attend;
    heads_turn(cpu, &attend->rotation);
    if (!attend->borrows)
        heads_store(cpu, step);
    attention job = {.cpu = cpu,
                     .step = step,
                     .op = attend,
                     .shape = head_shape(cpu, attend),
                     .group = attend->heads / attend->kv_heads,
                     .band_rows = band_rows(attend),
                     .bands = (band *)cpu->shared_scratch};
    find_bands(&job, outputs_only);
    split_bands(&job);
    pool_run(cpu->workers, job.head_tasks * attend->kv_heads, attend_band, &job);
    if (job.split_partials)
        pool_run(cpu->workers, job.band_count * attend->kv_heads, merge_band, &job);
}
