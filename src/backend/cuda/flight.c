// Sends steps to the GPU, and keeps it one step ahead of the host.
//
// When the GPU picks every token, the next decoding step needs nothing from the host. It is queued
// at once, as a guess. If the batch that then comes is the same, it is already running; if not, the
// guess has only written to slots that nothing uses yet, and is ignored. A recurrent state could
// not be taken back so, and plans that have one never guess.
#include "backend/cuda/executor.h"

// Which graph runs so many sequences of one row each; GRAPH_COUNT for none.
static int graph_for(const executor *self, int32_t sequences) {
    int i = 0;
    while (i < GRAPH_COUNT && 1 << i < sequences)
        i++;
    return i < GRAPH_COUNT && self->graphs[0][i] ? i : GRAPH_COUNT;
}

static flight *other_flight(executor *self) {
    return &self->flights[self->current == self->flights];
}

// Returns its graph.
static int fill(const executor *self, flight *out, const batch *work, bool next) {
    bool decodes =
        next || (work->row_count == work->span_count && work->row_count == work->output_count);
    int graph = decodes ? graph_for(self, work->span_count) : GRAPH_COUNT;
    out->room = graph < GRAPH_COUNT ? (step_room){1 << graph, 1 << graph}
                                    : (step_room){work->row_count, work->output_count};
    tile_rule tiling = {self->tile_rows, self->model->is_encoder};
    out->size = tables_fill(out->tables, out->room, work, tiling, next);
    return graph;
}

static void download_logits(executor *self, step_tables tables) {
    int32_t first = 0, end = tables.kept.counts->rows;
    while (first < end && tables.picks[first].rule.top_k > 0)
        first++;
    while (first < end && tables.picks[end - 1].rule.top_k > 0)
        end--;
    size_t width = (size_t)self->model->vocabulary_size;
    if (first < end)
        card_download(self->gpu, self->logits + first * width,
                      row_at(self->buffers[self->model->logits], first),
                      (end - first) * width * sizeof(float));
}

static step_shape shape_of(const executor *self, step_tables tables, const batch *work) {
    step_shape shape = {*tables.all.counts, *tables.kept.counts, .first_op = work->first_op,
                        .end_op = work->end_op};
    for (const batch_span *span = work->spans; span < work->spans + work->span_count; span++) {
        shape.tile_rows = MAX(shape.tile_rows, MIN(span->row_count, self->tile_rows));
        shape.adapters |= adapter_bit(span->adapter) & self->adapters;
    }
    return shape;
}

static void send(executor *self, const flight *step, const batch *work, int graph) {
    card *gpu = self->gpu;
    step_tables tables = tables_at(step->tables, step->room);
    step_shape shape = shape_of(self, tables, work);
    card_upload(gpu, self->tables, step->tables, step->size);
    CARD_CALL(gpu, EventRecord, step->started, gpu->stream);
    if (graph < GRAPH_COUNT)
        CARD_CALL(gpu, GraphLaunch, self->graphs[shape.adapters != 0][graph], gpu->stream);
    else
        executor_launch(self, &shape);
    if (shape.kept.rows > 0)
        card_download(gpu, step->picked, self->picked, (size_t)shape.kept.rows * sizeof(int32_t));
    download_logits(self, tables);
    CARD_CALL(gpu, EventRecord, step->finished, gpu->stream);
}

// `wanted` has been filled in the flight of the step before, whose picks it still holds.
static bool was_guessed(const flight *wanted, const flight *guess, const batch *work) {
    size_t tokens_size = (size_t)wanted->room.rows * sizeof(int32_t);
    return work->copy_count == 0 && work->row_count == work->output_count &&
           wanted->size == guess->size && wanted->room.rows == guess->room.rows &&
           memcmp(wanted->tables + tokens_size, guess->tables + tokens_size,
                  wanted->size - tokens_size) == 0 &&
           memcmp(work->tokens, wanted->picked, (size_t)work->row_count * sizeof(int32_t)) == 0;
}

// Rows that lie side by side go in one copy. Layers on the CPU have taken them already.
static void upload_inputs(executor *self, const batch *work) {
    if (!work->inputs || self->follows_cpu)
        return;
    size_t width = (size_t)self->intake.width;
    for (int32_t row = 0, end; row < work->row_count; row = end) {
        const float *first = work->inputs[row];
        for (end = row + 1; first && end < work->row_count; end++)
            if (work->inputs[end] != work->inputs[end - 1] + width)
                break;
        if (first)
            executor_put_rows(self, &self->intake, MERGE_STORE, row, end - row, first);
    }
}

static bool can_guess(const executor *self, const batch *work) {
    return !self->follows_cpu && self->page_sizes[PAGE_STATE] == 0 && tables_can_continue(work) &&
           graph_for(self, work->span_count) < GRAPH_COUNT;
}

bool executor_submit(executor *self, const batch *work) {
    if (work->row_count > self->config.max_rows || work->output_count > self->config.max_outputs ||
        tables_count_runs(work) > self->most_runs)
        return false;
    if (self->gpu->status != CUDA_OK)
        return true;
    int graph = fill(self, self->current, work, false);
    if (self->is_ahead && was_guessed(self->current, other_flight(self), work)) {
        self->current = other_flight(self);
    } else {
        for (int32_t i = 0; i < work->copy_count; i++)
            executor_copy_page(self, work->copies[i]);
        upload_inputs(self, work);
        send(self, self->current, work, graph);
        if (self->is_ahead) // its tables may be yet to be copied
            CARD_CALL(self->gpu, EventSynchronize, other_flight(self)->finished);
    }
    self->is_ahead = can_guess(self, work);
    if (self->is_ahead)
        send(self, other_flight(self), work, fill(self, other_flight(self), work, true));
    return true;
}

double executor_wait(executor *self) {
    float milliseconds = 0;
    CARD_CALL(self->gpu, EventSynchronize, self->current->finished);
    CARD_CALL(self->gpu, EventElapsedTime, &milliseconds, self->current->started,
              self->current->finished);
    return milliseconds / 1e3;
}
