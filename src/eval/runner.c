#include "eval/runner.h"

#include <stdlib.h>

bool runner_open(runner *self, const backend_class *class, const plan *model, backend_config config,
                 brisk_error *error) {
    config.kv_pages = DIV_UP(config.context_tokens, KV_PAGE_TOKENS);
    config.window_pages = 0;
    config.states = 1;
    config.max_outputs = config.max_rows;
    *self = (runner){
        .pages = calloc(config.kv_pages, sizeof *self->pages),
        .rows = calloc(config.max_rows, sizeof *self->rows),
    };
    if (!self->pages || !self->rows)
        return error_no_memory(error);
    for (int32_t page = 0; page < config.kv_pages; page++)
        self->pages[page] = (kv_run){.page = page, .length = KV_PAGE_TOKENS};
    for (int32_t row = 0; row < config.max_rows; row++)
        self->rows[row] = row;
    self->device = class->open(model, &config, error);
    return self->device != NULL;
}

void runner_close(runner *self) {
    if (self->device)
        self->device->class->close(self->device);
    free(self->pages);
    free(self->rows);
    *self = (runner){0};
}

bool runner_step(runner *self, const int32_t *sequence, int32_t start, int32_t end,
                 int32_t first_output, float **logits, brisk_error *error) {
    int32_t count = end - start;
    int32_t silent = MIN(MAX(first_output - start, 0), count);
    batch_span span = {
        .row_count = count,
        .position = start,
        .runs = self->pages,
        .run_count = DIV_UP(end, KV_PAGE_TOKENS),
        .adapter = self->adapter,
    };
    batch work = {
        .tokens = sequence + start,
        .row_count = count,
        .spans = &span,
        .span_count = 1,
        .output_rows = self->rows + silent,
        .output_count = count - silent,
    };
    const backend_class *class = self->device->class;
    *logits = class->submit(self->device, &work, error) ? class->wait(self->device, error) : NULL;
    return *logits != NULL;
}
