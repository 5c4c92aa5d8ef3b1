// Making a generation, and what the step loop asks and tells it between tokens.
#include "engine/generation.h"

#include <stdlib.h>

#include "engine/generation_state.h"

enum { TYPICAL_PIECE_BYTES = 1024 };

static bool choice_init(choice *out, generation *parent, int32_t context) {
    const checked_request *request = &parent->request;
    const fitted_prompt *start = &request->prompt;
    int32_t length = (int32_t)start->tokens.count;
    out->parent = parent;
    out->drops_space = request->given.chat && tokenizer_adds_space(parent->vocabulary);
    out->reply = reply_text_new(request->given.stop, request->given.stop_count);
    if (!out->reply || !sequence_init(&out->line, start->tokens.ids, length,
                                      MIN(length + start->token_limit, context), KV_PAGE_TOKENS))
        return false;
    if (request->most_drafts > 0 &&
        !lookup_init(&out->drafts.guesses, &parent->prompt_text, start->token_limit,
                     request->cache_root, !request->given.recompute))
        return false;
    if (request->form && !(out->place = matcher_new(request->form->rules)))
        return false;
    out->line.owner = out;
    out->line.slide = start->slide;
    out->line.marks = start->marks;
    out->line.recompute = request->given.recompute;
    out->line.inputs = request->pictures.inputs;
    out->line.geometry = request->pictures.geometry;
    out->line.geometry_length = length + 1;
    out->line.adapter = request->adapter;
    out->line.unready_length = request->pictures.token_count > 0 ? length : 0;
    out->line.table.root = request->cache_root;
    out->line.table.fixed = out->line.geometry && out->line.geometry[length].shifts[0] != 0;
    return true;
}

static bool index_prompt(generation *self, brisk_error *error) {
    const token_list *tokens = &self->request.prompt.tokens;
    if (self->request.most_drafts == 0)
        return true;
    if (!corpus_init(&self->prompt_text, (int32_t)tokens->count))
        return error_no_memory(error);
    for (size_t i = 0; i < tokens->count; i++)
        corpus_add(&self->prompt_text, 0, tokens->ids[i]);
    return true;
}

static bool make_choices(generation *self, int32_t context, brisk_error *error) {
    int32_t count = self->request.given.choices;
    self->choices = calloc(count, sizeof *self->choices);
    self->events = event_queue_new(count);
    if (!self->choices || !self->events || !buffer_reserve(&self->piece, TYPICAL_PIECE_BYTES))
        return error_no_memory(error);
    self->choice_count = self->unfinished_count = count;
    for (int32_t i = 0; i < count; i++)
        if (!choice_init(&self->choices[i], self, context))
            return error_no_memory(error);
    self->choices[0].paused = true; // until it is first scheduled
    self->usage.prompt_tokens = (int32_t)self->request.prompt.tokens.count;
    self->usage.image_tokens = self->request.pictures.token_count;
    self->usage.dropped_tokens = self->request.prompt.dropped_tokens;
    self->usage.dropped_messages = self->request.prompt.dropped_messages;
    return true;
}

generation *generation_new(const request_rules *rules, const brisk_request *given, void *owner,
                           brisk_error *error) {
    generation *self = calloc(1, sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    self->owner = owner;
    self->submitted = clock_seconds();
    self->rules = rules;
    self->vocabulary = rules->loaded->vocabulary;
    if (request_check(rules, given, &self->request, error) && index_prompt(self, error) &&
        make_choices(self, rules->context_tokens, error))
        return self;
    generation_free(self);
    return NULL;
}

void generation_free(generation *self) {
    for (int32_t i = 0; i < self->choice_count; i++) {
        sequence_free(&self->choices[i].line);
        reply_text_free(self->choices[i].reply);
        matcher_free(self->choices[i].place);
        lookup_free(&self->choices[i].drafts.guesses);
    }
    corpus_free(&self->prompt_text);
    free(self->choices);
    buffer_free(&self->piece);
    event_queue_free(self->events);
    checked_request_free(&self->request);
    free(self);
}

event_queue *generation_events(const generation *self) {
    return self->events;
}

void *generation_owner(const generation *self) {
    return self->owner;
}

sequence *generation_first_sequence(generation *self) {
    return &self->choices[0].line;
}

generation *generation_of(const sequence *line) {
    return ((const choice *)line->owner)->parent;
}

void generation_schedule(generation *self, scheduler *queue) {
    for (int32_t i = self->choice_count - 1; i >= 0; i--) {
        choice *current = &self->choices[i];
        if (current->paused && self->prompt_done)
            scheduler_resume(queue, &current->line);
        else if (current->paused)
            scheduler_add(queue, &current->line);
        current->paused = false;
    }
}

void generation_note_step(const sequence *line, double started, double seconds) {
    choice *current = line->owner;
    generation *self = current->parent;
    current->forward_seconds += seconds;
    self->usage.drafted_tokens += line->draft_count;
    if (self->phase_start != 0)
        return;
    self->phase_start = started;
    self->usage.queue_seconds = started - self->submitted;
}

picture *generation_missing_picture(sequence *line) {
    const prompt_pictures *pictures = &generation_of(line)->request.pictures;
    // Those that the cache has supplied count too: a pre-emption may take them away again.
    line->unready_length = sequence_slid_position(line, prompt_pictures_unencoded_end(pictures));
    return prompt_pictures_missing(pictures, sequence_first_position(line, line->table.length));
}

void generation_note_encoding(const sequence *line, double started, double seconds,
                              int32_t tile_count) {
    generation *self = generation_of(line);
    generation_note_step(line, started, seconds);
    self->usage.encode_seconds += seconds;
    self->usage.encoded_tiles += tile_count;
}
