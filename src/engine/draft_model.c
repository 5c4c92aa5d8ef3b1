// It notes the token that it computed each slot for, and when the page last changed hands. Whatever
// no longer matches a sequence is computed again: rejected drafts, copies, and pages from disk.
#include "engine/draft_model.h"

#include <stdlib.h>

#include "base/clock.h"

enum {
    PASS_ROWS = 128,    // bounds how long catching up holds a step back
    SPARE_TOKENS = 128, // by which related vocabularies differ at their ends
    NO_TOKEN = -1,
};

typedef struct page_note {
    int64_t changed_at;
    int32_t tokens[KV_PAGE_TOKENS];
} page_note;

struct draft_model {
    const cache *pool;
    backend *device;
    int32_t vocabulary_size;
    page_note *notes;
    draft_speed speed;
    int32_t tokens[PASS_ROWS];
    int32_t output_rows[PASS_ROWS];
    batch_span spans[PASS_ROWS];
};

// GGUF files pad a vocabulary to the size of the embedding.
static int32_t unpadded_size(const tokenizer *vocabulary) {
    int32_t size = tokenizer_size(vocabulary);
    for (; size > 0; size--) {
        text_view last = tokenizer_bytes(vocabulary, size - 1);
        if (last.length > 0 && (last.length < 4 || memcmp(last.data, "[PAD", 4) != 0))
            break;
    }
    return size;
}

bool draft_model_suits(const model *small, const model *large, brisk_error *error) {
    int32_t size = unpadded_size(small->vocabulary), other = unpadded_size(large->vocabulary);
    const char *advice = "choose a smaller model of the same family";
    if (abs(size - other) > SPARE_TOKENS)
        return error_field(error, "draft_model",
                           "the draft model's vocabulary has %d tokens and the model's has %d; %s",
                           size, other, advice);
    for (int32_t token = 0; token < MIN(size, other); token++) {
        text_view own = tokenizer_bytes(small->vocabulary, token);
        text_view wanted = tokenizer_bytes(large->vocabulary, token);
        if (own.length != wanted.length || memcmp(own.data, wanted.data, own.length) != 0)
            return error_field(
                error, "draft_model",
                "the draft model's vocabulary differs from the model's at token %d; %s", token,
                advice);
    }
    return true;
}

draft_model *draft_model_open(const backend_class *class, const model *small, backend_config config,
                              const cache *pool, brisk_error *error) {
    draft_model *self = calloc(1, sizeof *self);
    if (!self || !(self->notes = calloc((size_t)config.kv_pages, sizeof *self->notes))) {
        free(self);
        error_no_memory(error);
        return NULL;
    }
    self->pool = pool;
    self->vocabulary_size = small->forward.vocabulary_size;
    config.cpu_layers = 0;
    self->device = class->open(&small->forward, &config, error);
    if (self->device)
        return self;
    draft_model_close(self);
    return NULL;
}

void draft_model_close(draft_model *self) {
    if (!self)
        return;
    if (self->device)
        self->device->class->close(self->device);
    free(self->notes);
    free(self);
}

int32_t draft_model_vocabulary(const draft_model *self) {
    return self->vocabulary_size;
}

draft_speed draft_model_speed(const draft_model *self) {
    return self->speed;
}

static int32_t *noted_tokens(draft_model *self, const kv_run *run) {
    page_note *note = &self->notes[run->page];
    int64_t changed_at = cache_page_changed_at(self->pool, run->page);
    for (int slot = 0; note->changed_at != changed_at && slot < KV_PAGE_TOKENS; slot++)
        note->tokens[slot] = NO_TOKEN;
    note->changed_at = changed_at;
    return note->tokens + run->first_slot;
}

int32_t draft_model_lag(draft_model *self, const sequence *line) {
    int32_t known = 0;
    for (const kv_run *run = line->table.runs; known < line->table.length; run++) {
        const int32_t *noted = noted_tokens(self, run);
        int32_t same = 0;
        if (memcmp(noted, line->tokens + known, run->length * sizeof *noted) == 0)
            same = run->length;
        while (same < run->length && noted[same] == line->tokens[known + same])
            same++;
        known += same;
        if (same < run->length)
            break;
    }
    return MAX(line->table.length - known, 1);
}

// It cannot see images, or tokens that only the large model has.
static void add_span(draft_model *self, const sequence *line, int32_t position, int32_t count,
                     batch *work) {
    self->spans[work->span_count++] =
        (batch_span){work->row_count, count, position, line->table.runs, line->table.run_count};
    const kv_run *run = line->table.runs;
    for (int32_t i = 0, index = position; i < count; i++, index++) {
        for (; index >= run->length; run++)
            index -= run->length;
        int32_t token = noted_tokens(self, run)[index] = line->tokens[position + i];
        self->tokens[work->row_count++] = token >= 0 && token < self->vocabulary_size ? token : 0;
    }
}

static void note_speed(draft_speed *speed, const batch *work, double seconds) {
    bool catching_up = work->row_count > 4 * work->span_count;
    double *average = catching_up ? &speed->row_seconds : &speed->pass_seconds;
    double sample = catching_up ? seconds / work->row_count : seconds;
    *average += (sample - *average) * (*average > 0 ? 0.2 : 1);
}

bool draft_model_run(draft_model *self, sequence *const *lines, int32_t count, float **logits,
                     brisk_error *error) {
    batch work = {.tokens = self->tokens, .spans = self->spans, .output_rows = self->output_rows};
    bool ready[PASS_ROWS];
    for (int32_t i = 0; i < count; i++) {
        int32_t lag = draft_model_lag(self, lines[i]);
        int32_t rows = MIN(lag, PASS_ROWS - work.row_count - (count - 1 - i));
        add_span(self, lines[i], lines[i]->table.length - lag, rows, &work);
        ready[i] = rows == lag;
        if (ready[i])
            self->output_rows[work.output_count++] = work.row_count - 1;
    }
    const backend_class *class = self->device->class;
    double started = clock_seconds();
    float *all =
        class->submit(self->device, &work, error) ? class->wait(self->device, error) : NULL;
    if (!all)
        return false;
    note_speed(&self->speed, &work, clock_seconds() - started);
    for (int32_t i = 0, output = 0; i < count; i++)
        logits[i] = ready[i] ? all + (size_t)output++ * self->vocabulary_size : NULL;
    return true;
}
