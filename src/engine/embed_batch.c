#include "engine/embed_batch.h"

#include <math.h>
#include <stdlib.h>

#include "engine/embed_fit.h"

enum { GIVEN_ROW = -2 }; // a token that stands for a row of batch.inputs

// The job's text that a span is of.
typedef struct span_source {
    embed_job *job;
    size_t text;
} span_source;

struct embed_batch {
    const embedding_model *source;
    backend_config config;
    backend *device;
    int32_t most_texts;

    batch work;
    int32_t *tokens;
    int32_t *output_rows;
    batch_span *spans;
    span_source *sources;
    kv_run *pages; // the long text's, and then the others'
    int32_t next_page;
    float *rows; // an encoder's inputs
    const float **inputs;
    float *pooled; // [width]

    const embed_job *long_job; // whose text holds those pages, or NULL
    int32_t long_position;     // how much of it has been put in batches
    bool has_long_part;        // this batch does
    float *long_pooled;        // [width]
};

// ---- Opening ----

static bool allocate(embed_batch *self) {
    size_t rows = (size_t)self->config.max_rows, width = (size_t)self->source->width;
    size_t texts = (size_t)self->most_texts;
    if (self->source->body->forward.is_encoder) {
        self->rows = calloc(rows * width, sizeof *self->rows);
        self->inputs = calloc(rows, sizeof *self->inputs);
        if (!self->rows || !self->inputs)
            return false;
        for (size_t row = 0; row < rows; row++)
            self->inputs[row] = self->rows + row * width;
    }
    return (self->tokens = calloc(rows, sizeof *self->tokens)) &&
           (self->output_rows = calloc(rows, sizeof *self->output_rows)) &&
           (self->spans = calloc(texts, sizeof *self->spans)) &&
           (self->sources = calloc(texts, sizeof *self->sources)) &&
           (self->pages = calloc((size_t)self->config.kv_pages, sizeof *self->pages)) &&
           (self->pooled = calloc(width, sizeof *self->pooled)) &&
           (self->long_pooled = calloc(width, sizeof *self->long_pooled));
}

static void empty(embed_batch *self) {
    self->work = (batch){.tokens = self->tokens,
                         .spans = self->spans,
                         .output_rows = self->output_rows,
                         .inputs = self->inputs};
    self->next_page = embed_long_pages(&self->config);
    self->has_long_part = false;
}

embed_batch *embed_batch_open(const embedding_model *source, const backend_class *class,
                              const backend_config *config, brisk_error *error) {
    embed_batch *self = malloc(sizeof *self);
    if (self)
        *self = (embed_batch){source, *config, .most_texts = embed_most_texts(source, config)};
    if (self && allocate(self))
        self->device = class->open(&source->body->forward, config, error);
    else
        error_no_memory(error);
    if (!self || !self->device) {
        embed_batch_close(self);
        return NULL;
    }
    for (int32_t page = 0; page < config->kv_pages; page++)
        self->pages[page] = (kv_run){.page = page, .length = KV_PAGE_TOKENS};
    empty(self);
    return self;
}

void embed_batch_close(embed_batch *self) {
    if (!self)
        return;
    if (self->device)
        self->device->class->close(self->device);
    void *owned[] = {self->tokens, self->output_rows, self->spans,  self->sources,    self->pages,
                     self->rows,   self->inputs,      self->pooled, self->long_pooled};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    free(self);
}

const backend *embed_batch_backend(const embed_batch *self) {
    return self->device;
}

int32_t embed_batch_rows(const embed_batch *self) {
    return self->work.row_count;
}

int32_t embed_batch_texts(const embed_batch *self) {
    return self->work.span_count;
}

// ---- Packing ----

static bool is_pooled(const embedding_model *source, int32_t position, int32_t length) {
    bool takes_first = source->pooling == POOLING_FIRST ||
                       (source->pooling == POOLING_RANK && source->body->forward.is_encoder);
    return source->pooling == POOLING_MEAN || position == (takes_first ? 0 : length - 1);
}

static void add_span(embed_batch *self, embed_job *job, batch_span span) {
    batch *work = &self->work;
    int32_t length = job->texts[job->next_text].length;
    span.first_row = work->row_count;
    span.run_count = DIV_UP(span.position + span.row_count, KV_PAGE_TOKENS);
    self->sources[work->span_count] = (span_source){job, job->next_text};
    self->spans[work->span_count++] = span;
    work->row_count += span.row_count;
    job->next_text += span.position + span.row_count == length;
}

static batch_answer add_long_part(embed_batch *self, embed_job *job, int32_t length, int32_t room) {
    if (self->has_long_part || (self->long_job && self->long_job != job))
        return BATCH_BUSY;
    int32_t position = self->long_job ? self->long_position : 0;
    int32_t count = MIN(length - position, room);
    self->long_position = position + count;
    self->long_job = self->long_position < length ? job : NULL;
    self->has_long_part = true;
    add_span(self, job,
             (batch_span){.row_count = count, .position = position, .runs = self->pages});
    return BATCH_TOOK;
}

batch_answer embed_batch_add(embed_batch *self, embed_job *job) {
    int32_t length = job->texts[job->next_text].length;
    int32_t room = self->config.max_rows - self->work.row_count;
    if (room == 0 || self->work.span_count == self->most_texts)
        return BATCH_FULL;
    if (length > self->config.max_rows)
        return add_long_part(self, job, length, room);
    if (length > room)
        return BATCH_FULL;
    add_span(self, job,
             (batch_span){.row_count = length,
                          .runs = self->pages + self->next_page,
                          .state = self->config.states ? 1 + self->work.span_count : 0});
    self->next_page += DIV_UP(length, KV_PAGE_TOKENS);
    return BATCH_TOOK;
}

void embed_batch_forget(embed_batch *self, const embed_job *job) {
    if (self->long_job == job)
        self->long_job = NULL;
}

// ---- Running ----

static void fill_rows(embed_batch *self, const batch_span *span, span_source from) {
    const embedding_model *source = self->source;
    const job_text *text = &from.job->texts[from.text];
    for (int32_t i = 0; i < span->row_count; i++) {
        int32_t row = span->first_row + i, position = span->position + i;
        int32_t token = from.job->tokens.ids[text->first + (size_t)position];
        self->tokens[row] = self->rows ? GIVEN_ROW : token;
        if (self->rows)
            embedding_input_row(source, token, position, position >= text->second_segment,
                                self->pooled, self->rows + (size_t)row * source->width);
        if (is_pooled(source, position, text->length))
            self->output_rows[self->work.output_count++] = row;
    }
}

static void write_values(const embedding_model *source, span_source to, const float *sum) {
    const embed_job *job = to.job;
    float *values = job->values + to.text * (size_t)job->dimensions;
    if (source->pooling == POOLING_RANK) {
        *values = embedding_score(source, sum);
        return;
    }
    double squares = 0;
    for (int32_t i = 0; i < job->dimensions; i++)
        squares += (double)sum[i] * sum[i];
    double rows = source->pooling == POOLING_MEAN ? job->texts[to.text].length : 1;
    double divisor = job->normalizes && squares > 0 ? sqrt(squares) : rows;
    for (int32_t i = 0; i < job->dimensions; i++)
        values[i] = (float)(sum[i] / divisor);
}

// Rows are added in order, so the sum is the same wherever a text was cut. Returns the next span's.
static const float *pool_rows(embed_batch *self, const batch_span *span, span_source to,
                              const float *outputs) {
    int width = self->source->width;
    int32_t length = to.job->texts[to.text].length, end = span->position + span->row_count;
    float *sum = span->row_count < length ? self->long_pooled : self->pooled;
    if (span->position == 0)
        memset(sum, 0, (size_t)width * sizeof *sum);
    for (int32_t position = span->position; position < end; position++) {
        if (!is_pooled(self->source, position, length))
            continue;
        for (int i = 0; i < width; i++)
            sum[i] += outputs[i];
        outputs += width;
    }
    if (end == length)
        write_values(self->source, to, sum);
    return outputs;
}

bool embed_batch_run(embed_batch *self, brisk_error *error) {
    const backend_class *class = self->device->class;
    for (int32_t s = 0; s < self->work.span_count; s++)
        fill_rows(self, &self->spans[s], self->sources[s]);
    const float *outputs =
        class->submit(self->device, &self->work, error) ? class->wait(self->device, error) : NULL;
    bool ran = outputs != NULL;
    for (int32_t s = 0; ran && s < self->work.span_count; s++)
        outputs = pool_rows(self, &self->spans[s], self->sources[s], outputs);
    empty(self);
    return ran;
}
