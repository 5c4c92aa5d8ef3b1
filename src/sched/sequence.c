// A sequence's memory.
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

row_geometry sequence_geometry(const sequence *line, int32_t position) {
    if (!line->geometry)
        return (row_geometry){0};
    if (position >= line->slide.keep)
        position += line->shifted_tokens;
    return line->geometry[MIN(position, line->geometry_length - 1)];
}
