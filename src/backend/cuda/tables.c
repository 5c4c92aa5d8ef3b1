#include "backend/cuda/tables.h"

#include "base/mix.h"

enum { TOKENS, COUNTS, ROWS, TILES, OUTPUT_ROWS, PICKS, RUNS };

static size_t offset_of(step_room room, int table) {
    size_t rows = (size_t)room.rows, outputs = (size_t)room.outputs, offset = 0;
    const size_t sizes[] = {
        [TOKENS] = rows * sizeof(int32_t),         [COUNTS] = sizeof(step_counts),
        [ROWS] = rows * sizeof(step_row),          [TILES] = rows * sizeof(step_tile),
        [OUTPUT_ROWS] = outputs * sizeof(int32_t), [PICKS] = outputs * sizeof(step_pick),
    };
    for (int i = 0; i < table; i++)
        offset += ROUND_UP(sizes[i], 16);
    return offset;
}

step_tables tables_at(uint8_t *block, step_room room) {
    return (step_tables){
        .tokens = (void *)block,
        .counts = (void *)(block + offset_of(room, COUNTS)),
        .rows = (void *)(block + offset_of(room, ROWS)),
        .tiles = (void *)(block + offset_of(room, TILES)),
        .output_rows = (void *)(block + offset_of(room, OUTPUT_ROWS)),
        .picks = (void *)(block + offset_of(room, PICKS)),
        .runs = (void *)(block + offset_of(room, RUNS)),
    };
}

size_t tables_size(step_room room, size_t run_count) {
    return offset_of(room, RUNS) + run_count * sizeof(step_run);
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

static void add_runs(step_tables out, const batch_span *span, bool next) {
    int32_t last_index, position = 0;
    kv_run last = last_run(span, &last_index);
    last.length += next;
    for (int32_t i = 0; i <= last_index; i++) {
        out.runs[out.counts->runs++] = (step_run){i < last_index ? span->runs[i] : last, position};
        position += span->runs[i].length;
    }
}

// A tile's rows share one offset.
static void add_rows(step_tables out, int32_t first_run, int32_t from, int32_t to,
                     tile_rule tiling) {
    step_tile *tile = NULL;
    const step_run *held = &out.runs[first_run];
    for (int32_t position = from; position < to; position++) {
        while (position >= held->position + held->run.length)
            held++;
        int32_t row = out.counts->rows++;
        out.rows[row] =
            (step_row){held->run.page, held->run.first_slot + position - held->position, position,
                       held->run.offset, tiling.sees_ahead ? to - 1 : position};
        if (!tile || tile->row_count == tiling.most_rows ||
            out.rows[row - 1].offset != held->run.offset) {
            tile = &out.tiles[out.counts->tiles++];
            *tile = (step_tile){.first_row = row, .first_run = first_run};
        }
        tile->row_count++;
        int32_t end_run = tiling.sees_ahead ? out.counts->runs : (int32_t)(held - out.runs) + 1;
        tile->run_count = end_run - first_run;
    }
}

size_t tables_fill(uint8_t *block, step_room room, const batch *work, tile_rule tiling, bool next) {
    memset(block, 0, tables_size(room, 0));
    step_tables out = tables_at(block, room);
    for (const batch_span *span = work->spans; span < work->spans + work->span_count; span++) {
        int32_t first_run = out.counts->runs, end = span->position + span->row_count;
        add_runs(out, span, next);
        add_rows(out, first_run, next ? end : span->position, end + next, tiling);
    }
    for (int32_t row = 0; row < out.counts->rows; row++)
        out.tokens[row] = next ? TOKEN_JUST_PICKED : work->tokens[row];
    out.counts->outputs = work->output_count;
    for (int32_t i = 0; i < work->output_count; i++) {
        out.output_rows[i] = next ? i : work->output_rows[i];
        if (!work->picks)
            continue;
        pick_rule *rule = &out.picks[i].rule;
        *rule = work->picks[i];
        rule->draw += next;
        out.picks[i].fraction = (float)mix_fraction(rule->stream, rule->draw);
    }
    return tables_size(room, (size_t)out.counts->runs);
}
