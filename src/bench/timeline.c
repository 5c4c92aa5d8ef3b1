#include "bench/timeline.h"

#include <stdlib.h>

timeline timeline_start(unsigned timed, int32_t conversation, int32_t asked_tokens) {
    return (timeline){
        .timed = timed,
        .conversation = conversation,
        .asked_tokens = asked_tokens,
        .prompt_tokens = TOKENS_UNKNOWN,
        .cached_tokens = TOKENS_UNKNOWN,
        .output_tokens = TOKENS_UNKNOWN,
        .drafted_tokens = TOKENS_UNKNOWN,
        .image_tokens = TOKENS_UNKNOWN,
        .encoded_tiles = TOKENS_UNKNOWN,
    };
}

bool timeline_add(timeline *line, double time, const char *text, size_t length) {
    if (!ARRAY_RESERVE(line->pieces, line->piece_capacity, line->piece_count + 1))
        return false;
    line->pieces[line->piece_count++] = time;
    buffer_append(&line->text, text, length);
    return !line->text.failed;
}

void timeline_free(timeline *line) {
    free(line->pieces);
    buffer_free(&line->text);
}

int32_t timeline_tokens(const timeline *line) {
    return line->output_tokens == TOKENS_UNKNOWN ? (int32_t)line->piece_count : line->output_tokens;
}

// A server gives only the total. One that batches its output sends equal chunks; one that
// speculates still sends the first token alone.
int32_t timeline_later_tokens(const timeline *line) {
    int32_t tokens = timeline_tokens(line), pieces = (int32_t)line->piece_count;
    if (pieces < 2 || tokens < 2)
        return 0;
    return tokens - (tokens % pieces == 0 ? tokens / pieces : 1);
}

double timeline_end(const timeline *line) {
    return line->piece_count ? line->pieces[line->piece_count - 1] : line->sent;
}
