#include "backend/cuda/tables.h"

#include "base/mix.h"

typedef struct table_offsets {
    size_t counts, rows, tiles, kept_counts, kept_rows, kept_tiles, spans, output_rows, picks, runs;
} table_offsets;

static size_t take(size_t *used, int32_t count, size_t item_size) {
    size_t offset = *used;
    *used += ROUND_UP((size_t)count * item_size, 16);
    return offset;
}

static table_offsets offsets_for(step_room room) {
    table_offsets at;
    size_t used = 0;
    take(&used, room.rows, sizeof(int32_t));
    at.counts = take(&used, 1, sizeof(step_counts));
    at.rows = take(&used, room.rows, sizeof(step_row));
    at.tiles = take(&used, room.rows, sizeof(step_tile));
    at.kept_counts = take(&used, 1, sizeof(step_counts));
    at.kept_rows = take(&used, room.outputs, sizeof(step_row));
    at.kept_tiles = take(&used, room.outputs, sizeof(step_tile));
    at.spans = take(&used, room.rows, sizeof(step_span));
    at.output_rows = take(&used, room.outputs, sizeof(int32_t));
    at.picks = take(&used, room.outputs, sizeof(step_pick));
    at.runs = used;
    return at;
}

step_tables tables_at(uint8_t *block, step_room room) {
    table_offsets at = offsets_for(room);
    return (step_tables){
        .tokens = (void *)block,
        .all = {(void *)(block + at.counts), (void *)(block + at.rows), (void *)(block + at.tiles)},
        .kept = {(void *)(block + at.kept_counts), (void *)(block + at.kept_rows),
                 (void *)(block + at.kept_tiles)},
        .spans = (void *)(block + at.spans),
        .output_rows = (void *)(block + at.output_rows),
        .picks = (void *)(block + at.picks),
        .runs = (void *)(block + at.runs),
    };
}

size_t tables_size(step_room room, size_t run_count) {
    return offsets_for(room).runs + run_count * sizeof(step_run);
}

// The run that holds the span's last row, cut after that row.
static kv_run last_run(const batch_span *span, int32_t *index) {
    int32_t left = span->position + span->row_count;
    for (*index = 0; left > span->runs[*index].length; ++*index)
        left -= span->runs[*index].length;
    kv_run last = span->runs[*index];
    last.length = left;
    return last;
}

size_t tables_count_runs(const batch *work) {
    size_t count = 0;
    for (int32_t s = 0, index; s < work->span_count; s++) {
        last_run(&work->spans[s], &index);
        count += (size_t)index + 1;
    }
    return count;
}

bool tables_can_continue(const batch *work) {
    bool can = work->continues && work->picks && work->output_count == work->span_count;
    for (int32_t s = 0, index; can && s < work->span_count; s++) {
        kv_run last = last_run(&work->spans[s], &index);
        can = work->picks[s].top_k > 0 && last.first_slot + last.length < KV_PAGE_TOKENS;
    }
    return can;
}

// ---- Filling ----

typedef struct filler {
    step_tables out;
    const batch *work;
    tile_rule tiling;
    bool next;
    int32_t first_run; // of the span in hand
    int32_t run_count; // of all so far
} filler;

static void add_runs(filler *self, const batch_span *span) {
    int32_t last_index, position = 0;
    kv_run last = last_run(span, &last_index);
    last.length += self->next;
    self->first_run = self->run_count;
    for (int32_t i = 0; i <= last_index; i++) {
        self->out.runs[self->run_count++] =
            (step_run){i < last_index ? span->runs[i] : last, position};
        position += span->runs[i].length;
    }
}

// A tile's rows share a span and an offset.
static void add_row(const filler *self, row_tables to, step_row added) {
    int32_t row = to.counts->rows++;
    to.rows[row] = added;
    step_tile *tile = row > 0 ? &to.tiles[to.counts->tiles - 1] : NULL;
    if (!tile || tile->first_run != self->first_run || tile->row_count == self->tiling.most_rows ||
        to.rows[row - 1].offset != added.offset) {
        tile = &to.tiles[to.counts->tiles++];
        *tile = (step_tile){row, 0, self->first_run, self->run_count - self->first_run};
    }
    tile->row_count++;
    tile->last_seen = MAX(tile->last_seen, added.last_seen);
}

// A state is written only as the span leaves its page.
static int32_t state_after(const batch *work, const batch_span *span, int32_t row) {
    bool last = row == span->first_row + span->row_count - 1;
    if (!work->states)
        return last ? span->state : NO_PAGE;
    return last || work->states[row + 1] != work->states[row] ? work->states[row] : NO_PAGE;
}

// The batch's row or, with `next`, the one after it, which has its shifts.
static step_row describe_row(const filler *self, const batch_span *span, int32_t row, int32_t run) {
    const batch *work = self->work;
    int32_t position = span->position + row - span->first_row + self->next;
    while (position >= self->out.runs[run].position + self->out.runs[run].run.length)
        run++;
    step_run held = self->out.runs[run];
    row_geometry geometry = work->geometry ? work->geometry[row] : (row_geometry){0};
    step_row out = {
        .run = run,
        .slot = held.run.first_slot + position - held.position,
        .position = position,
        .offset = held.run.offset,
        .last_seen = self->tiling.sees_all ? span->position + span->row_count - 1
                                           : position + geometry.sees_ahead,
        .state = state_after(work, span, row),
        .adapter = span->adapter,
    };
    memcpy(out.shifts, geometry.shifts, sizeof out.shifts);
    return out;
}

static void add_span(filler *self, const batch_span *span) {
    step_tables out = self->out;
    const batch *work = self->work;
    add_runs(self, span);
    int32_t end = span->first_row + span->row_count, first = self->next ? end - 1 : span->first_row;
    bool is_new = span->position == 0 && !self->next;
    out.spans[out.all.counts->spans++] =
        (step_span){out.all.counts->rows, end - first, is_new ? NO_PAGE : span->state};
    for (int32_t row = first, run = self->first_run; row < end; row++) {
        step_row added = describe_row(self, span, row, run);
        int32_t index = out.all.counts->rows, output = out.kept.counts->rows;
        run = added.run;
        out.tokens[index] = self->next ? TOKEN_JUST_PICKED : work->tokens[row];
        add_row(self, out.all, added);
        if (self->next || (output < work->output_count && work->output_rows[output] == row)) {
            out.output_rows[output] = index;
            add_row(self, out.kept, added);
        }
    }
}

size_t tables_fill(uint8_t *block, step_room room, const batch *work, tile_rule tiling, bool next) {
    memset(block, 0, tables_size(room, 0));
    filler self = {tables_at(block, room), work, tiling, next};
    for (int32_t s = 0; s < work->span_count; s++)
        add_span(&self, &work->spans[s]);
    for (int32_t i = 0; work->picks && i < work->output_count; i++) {
        step_pick *pick = &self.out.picks[i];
        pick->rule = work->picks[i];
        pick->rule.draw += next;
        pick->fraction = (float)mix_fraction(pick->rule.stream, pick->rule.draw);
    }
    return tables_size(room, (size_t)self.run_count);
}
