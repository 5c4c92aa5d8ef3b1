// It notes the token that it computed each slot for, and when the page last changed hands. Whatever
// no longer matches a sequence is computed again: rejected drafts, copies, and pages from disk.
#include "engine/draft_model.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/draft_states.h"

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
    bool recurs;
    draft_states states;
    int32_t tokens[PASS_ROWS];
    int32_t row_states[PASS_ROWS];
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

// It catches up from any position, so its layers with a window keep all their keys.
backend_config draft_model_config(const plan *small, const backend_config *large) {
    backend_config config = *large;
    config.cpu_layers = config.cpu_expert_layers = config.window_pages = 0;
    config.states = small->state_layers > 0 ? DRAFT_STATES : 0;
    return config;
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
    self->recurs = small->forward.state_layers > 0;
    config = draft_model_config(&small->forward, &config);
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

// Where it can go on from, and with which state.
static int32_t resume_point(draft_model *self, const sequence *line, int32_t *state) {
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
    known = MIN(known, line->table.length - 1);
    *state = self->recurs ? draft_states_find(&self->states, line, known, &known) : NO_PAGE;
    return known;
}

int32_t draft_model_lag(draft_model *self, const sequence *line) {
    int32_t state;
    return line->table.length - resume_point(self, line, &state);
}

// It cannot see images, or tokens that only the large model has.
static void add_rows(draft_model *self, const sequence *line, const batch_span *span,
                     int32_t state) {
    const kv_run *run = line->table.runs;
    for (int32_t i = 0, index = span->position; i < span->row_count; i++, index++) {
        for (; index >= run->length; run++)
            index -= run->length;
        int32_t token = noted_tokens(self, run)[index] = line->tokens[span->position + i];
        self->tokens[span->first_row + i] = token >= 0 && token < self->vocabulary_size ? token : 0;
        self->row_states[span->first_row + i] = state;
    }
}

// Returns whether the span, of at most `room` rows, reaches the end of the sequence's table.
static bool add_span(draft_model *self, const sequence *line, int32_t room, batch *work) {
    int32_t from, position = resume_point(self, line, &from);
    int32_t end = MIN(line->table.length, position + room);
    int32_t state = self->recurs ? draft_states_advance(&self->states, line, from, end) : 0;
    if (state == NO_PAGE)
        return false;
    batch_span *span = &self->spans[work->span_count++];
    *span = (batch_span){work->row_count,  end - position,        position,
                         line->table.runs, line->table.run_count, from == NO_PAGE ? state : from};
    add_rows(self, line, span, state);
    work->row_count += span->row_count;
    return end == line->table.length;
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
    work.states = self->recurs ? self->row_states : NULL;
    bool ready[PASS_ROWS];
    draft_states_next_pass(&self->states);
    for (int32_t i = 0; i < count; i++) {
        ready[i] = add_span(self, lines[i], PASS_ROWS - work.row_count - (count - 1 - i), &work);
        if (ready[i])
            self->output_rows[work.output_count++] = work.row_count - 1;
    }
    draft_states_next_pass(&self->states);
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
