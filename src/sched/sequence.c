// A sequence's memory, and where its tokens were before it slid.
#include "sched/sequence.h"

#include <stdlib.h>

bool sequence_init(sequence *line, const int32_t *tokens, int32_t length, int32_t capacity,
                   int32_t page_tokens) {
    size_t most_runs = DIV_UP(capacity, page_tokens) + CACHE_SPARE_RUNS;
    *line = (sequence){
        .tokens = malloc(capacity * sizeof *line->tokens),
        .length = length,
        .capacity = capacity,
        .table.runs = malloc(most_runs * sizeof *line->table.runs),
    };
    if (!line->tokens || !line->table.runs) {
        sequence_free(line);
        return false;
    }
    memcpy(line->tokens, tokens, length * sizeof *tokens);
    return true;
}

void sequence_free(sequence *line) {
    free(line->tokens);
    free(line->table.runs);
    *line = (sequence){0};
}

int32_t sequence_first_position(const sequence *line, int32_t position) {
    return position < line->slide.keep ? position : position + line->shifted_tokens;
}

int32_t sequence_slid_position(const sequence *line, int32_t first_position) {
    return MAX(first_position - line->shifted_tokens, MIN(first_position, line->slide.keep));
}

static row_geometry first_geometry(const sequence *line, int32_t position) {
    return line->geometry[MIN(sequence_first_position(line, position), line->geometry_length - 1)];
}

// A fixed table is cut between two tokens of text, and loses the shifts of the images between.
row_geometry sequence_geometry(const sequence *line, int32_t position) {
    if (!line->geometry)
        return (row_geometry){0};
    row_geometry found = first_geometry(line, position);
    int32_t keep = line->slide.keep;
    if (!line->table.fixed || line->shifted_tokens == 0 || position < keep)
        return found;
    row_geometry before = first_geometry(line, keep - 1), after = first_geometry(line, keep);
    for (int axis = 0; axis < ROPE_AXES; axis++)
        found.shifts[axis] -= after.shifts[axis] - before.shifts[axis];
    return found;
}
