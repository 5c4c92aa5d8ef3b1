#include "text/prompt.h"

#include <stdlib.h>

void prompt_append(prompt *out, const char *text, size_t length, prompt_mark mark) {
    size_t start = out->text.length;
    buffer_append(&out->text, text, length);
    if (out->text.failed || length == 0)
        return;
    if (out->span_count > 0 && out->spans[out->span_count - 1].mark == mark)
        out->spans[out->span_count - 1].length += length;
    else if (ARRAY_RESERVE(out->spans, out->span_capacity, out->span_count + 1))
        out->spans[out->span_count++] = (prompt_span){start, length, mark};
    else
        out->text.failed = true;
}

void prompt_append_image(prompt *out, size_t token_count) {
    for (size_t i = 0; i < token_count; i++)
        prompt_append(out, "#", 1, PROMPT_IMAGE);
}

void prompt_free(prompt *out) {
    buffer_free(&out->text);
    free(out->spans);
    *out = (prompt){0};
}
