// The first choice computes the prompt, and every choice draws its first token from those logits.
// The others then join the scheduler, and find the prompt in the cache.
#include "engine/generation.h"

#include <stdlib.h>

#include "engine/constraint.h"
#include "text/reply_text.h"

enum { TYPICAL_PIECE_BYTES = 1024 };

typedef struct choice {
    generation *parent;
    sequence line;
    reply_text *reply;
    matcher *place; // in the request's grammar, if it has one
    draft_state drafts;
    int32_t generated;
    bool drops_space;       // from its first text
    bool paused;            // for a slow reader
    double forward_seconds; // since its last token
} choice;

struct generation {
    void *owner;
    const request_rules *rules;
    const tokenizer *vocabulary;
    checked_request request;
    corpus prompt_text; // if it speculates
    event_queue *events;
    buffer piece; // the text of the event being made
    choice *choices;
    int32_t choice_count;
    int32_t unfinished_count;
    bool ended;
    bool prompt_done;
    double submitted;
    double phase_start; // of the prompt and then of the replies; 0 while queued
    brisk_usage usage;
};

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

// ---- Events ----

static int32_t choice_index(const choice *self) {
    return (int32_t)(self - self->parent->choices);
}

// Sends an event with the text gathered in `piece`.
static bool choice_emit(choice *self, brisk_event event, const token_logprobs *logprobs, bool *full,
                        brisk_error *error) {
    buffer *piece = &self->parent->piece;
    event.choice = choice_index(self);
    event.text = piece->data;
    event.text_length = piece->length;
    bool sent = !piece->failed && event_queue_push(self->parent->events, &event, logprobs, full);
    buffer_truncate(piece, 0);
    return sent || error_no_memory(error);
}

static bool choice_finish(choice *self, brisk_finish reason, step_tools *tools,
                          brisk_error *error) {
    scheduler_remove(tools->queue, &self->line);
    if (self->parent->request.most_drafts > 0)
        speculator_note_reply(tools->guesser, &self->drafts);
    stopwatch_lap(&tools->clock, &tools->stats.schedule_seconds);
    self->parent->unfinished_count--;
    reply_text_flush(self->reply, &self->parent->piece);
    brisk_event event = {
        .kind = BRISK_EVENT_FINISH,
        .token = -1,
        .finish = reason,
        .stop_string = reason == BRISK_FINISH_STOP_STRING ? reply_text_stop(self->reply) : NULL,
    };
    bool full;
    return choice_emit(self, event, NULL, &full, error);
}

// Counts the token, adds its text to `piece`, and says whether that finishes the choice.
static brisk_finish choice_take(choice *self, int32_t token) {
    generation *parent = self->parent;
    const tokenizer *vocabulary = parent->vocabulary;
    self->generated++;
    parent->usage.generated_tokens++;
    if (tokenizer_is_end(vocabulary, token))
        return BRISK_FINISH_END_TOKEN;
    if (request_shows(&parent->request, vocabulary, token)) {
        text_view text = text_of_token(vocabulary, token, self->drops_space);
        self->drops_space = false;
        if (self->place) // the mask allowed it, and the next pick reports any fault
            matcher_advance(self->place, text.data, text.length);
        if (reply_text_push(self->reply, text.data, text.length, &parent->piece))
            return BRISK_FINISH_STOP_STRING;
    }
    return self->generated == parent->request.prompt.token_limit ? BRISK_FINISH_LENGTH
                                                                 : BRISK_FINISH_NONE;
}

static sampler_history choice_history(const choice *self) {
    const sequence *line = &self->line;
    int32_t prompt_length = MAX(line->length - self->generated, line->slide.keep);
    return (sampler_history){
        .tokens = line->tokens,
        .length = line->length,
        .prompt_length = prompt_length,
        .choice = choice_index(self),
        .forgotten = self->generated - (line->length - prompt_length),
    };
}

draft_order generation_draft_order(sequence *line) {
    choice *self = line->owner;
    const checked_request *request = &self->parent->request;
    int32_t most = MIN(request->most_drafts, request->prompt.token_limit - self->generated - 1);
    return (draft_order){line,
                         &self->drafts,
                         self->parent->prompt_done ? most : 0,
                         self->generated,
                         &request->sampling,
                         choice_history(self)};
}

pick_rule generation_pick_rule(const sequence *line, int32_t ahead, bool *goes_on) {
    const choice *self = line->owner;
    const generation *parent = self->parent;
    const checked_request *request = &parent->request;
    *goes_on = self->generated + 1 < request->prompt.token_limit && line->length < line->capacity;
    bool shares_logits = !parent->prompt_done && parent->choice_count > 1;
    if (request->given.logprobs || shares_logits || request->form)
        return (pick_rule){0};
    sampler_history history = choice_history(self);
    history.length += ahead;
    return sampler_rule(&request->sampling, &history);
}

static bool choice_sample(const choice *self, float *logits, const step_tools *tools,
                          int32_t *token, brisk_error *error) {
    const generation *parent = self->parent;
    sampler_history history = choice_history(self);
    if (!self->place)
        return sampler_pick(tools->picker, &parent->request.sampling, &history, logits, token,
                            error);
    constrained_pick job = {parent->rules,     &parent->request, self->place,
                            self->drops_space, logits,           tools->masked_logits};
    return constraint_pick(&job, tools->picker, &history, token, error);
}

// Sets event->token and, if they are wanted, the logprobs.
static bool choice_pick(const choice *self, step_output output, const step_tools *tools,
                        brisk_event *event, token_logprobs *logprobs, brisk_error *error) {
    const checked_request *request = &self->parent->request;
    event->token = output.picked;
    if (output.logits && !choice_sample(self, output.logits, tools, &event->token, error))
        return false;
    if (event->token == PICK_FAILED)
        return sampler_refuse(error);
    if (request->given.logprobs)
        sampler_logprobs(tools->picker, output.logits, event->token, request->given.top_logprobs,
                         logprobs);
    return true;
}

// Returns whether the token was a draft. A choice pauses only once its step has no more for it.
static bool choice_extend(choice *self, int32_t token, bool reader_is_behind, step_tools *tools) {
    sequence *line = &self->line;
    bool drafted = line->draft_count > 0, accepted = scheduler_append(tools->queue, line, token);
    self->parent->usage.accepted_tokens += accepted;
    tools->stats.accepted_tokens += accepted;
    self->paused = reader_is_behind && !accepted;
    if (self->paused)
        scheduler_pause(tools->queue, line);
    else if (line->state == SEQUENCE_IDLE)
        scheduler_resume(tools->queue, line);
    if (self->parent->request.most_drafts > 0)
        speculator_note_token(tools->guesser, &self->drafts, line, drafted, accepted);
    stopwatch_lap(&tools->clock, &tools->stats.draft_seconds);
    return accepted;
}

static bool choice_advance(choice *self, step_output output, step_tools *tools, bool *accepted,
                           brisk_error *error) {
    const checked_request *request = &self->parent->request;
    brisk_stats *stats = &tools->stats;
    if (request->prompt.token_limit == 0)
        return choice_finish(self, BRISK_FINISH_LENGTH, tools, error);
    brisk_event event = {.kind = BRISK_EVENT_TOKEN, .forward_seconds = self->forward_seconds};
    self->forward_seconds = 0;
    token_logprobs logprobs;
    if (!choice_pick(self, output, tools, &event, &logprobs, error))
        return false;
    stopwatch_lap(&tools->clock, &stats->sample_seconds);

    brisk_finish finish = choice_take(self, event.token);
    stats->generated_tokens++;
    stopwatch_lap(&tools->clock, &stats->detokenize_seconds);
    event.time = tools->clock.last;
    bool full = false;
    if (!choice_emit(self, event, request->given.logprobs ? &logprobs : NULL, &full, error))
        return false;
    stopwatch_lap(&tools->clock, &stats->event_seconds);
    if (finish != BRISK_FINISH_NONE)
        return choice_finish(self, finish, tools, error);
    *accepted = choice_extend(self, event.token, full, tools);
    return true;
}

// ---- The whole request ----

void generation_end(generation *self, scheduler *queue, const brisk_error *failure) {
    for (int32_t i = 0; i < self->choice_count; i++) {
        scheduler_remove(queue, &self->choices[i].line);
        self->usage.shifted_tokens += self->choices[i].line.shifted_tokens;
        self->usage.recomputed_tokens += self->choices[i].line.recomputed_rows;
    }
    if (self->prompt_done)
        self->usage.generation_seconds = clock_seconds() - self->phase_start;
    self->ended = true;
    event_queue_end(self->events, &self->usage, failure);
}

static void end_prompt(generation *self) {
    double now = clock_seconds();
    const sequence *line = &self->choices[0].line;
    int32_t cached = (int32_t)MAX(self->usage.prompt_tokens - line->computed_rows, 0);
    bool past_drop = cached >= self->request.prompt.after_drop;
    self->usage.cached_tokens = cached;
    self->usage.moved_tokens = line->moved_tokens;
    self->usage.first_computed = cached + (past_drop ? self->usage.dropped_tokens : 0);
    self->usage.prompt_seconds = now - self->phase_start;
    self->phase_start = now;
    self->prompt_done = true;
    for (int32_t i = 1; i < self->choice_count; i++)
        self->choices[i].forward_seconds = self->choices[0].forward_seconds;
}

generation_news generation_advance(sequence *line, step_output output, step_tools *tools) {
    choice *first = line->owner;
    generation *self = first->parent;
    if (self->ended) // by another of its choices, in this step
        return GENERATION_GOES_ON;
    int32_t count = self->prompt_done ? 1 : self->choice_count;
    if (!self->prompt_done)
        end_prompt(self);
    if (count > 1)
        scheduler_share(tools->queue, line);
    brisk_error failure;
    bool sound = true, accepted = false;
    for (int32_t i = 0; sound && i < count; i++)
        sound = choice_advance(first + i, output, tools, &accepted, &failure);
    if (sound && self->unfinished_count > 0)
        return accepted ? GENERATION_ACCEPTED_DRAFT : GENERATION_GOES_ON;
    generation_end(self, tools->queue, sound ? NULL : &failure);
    stopwatch_lap(&tools->clock, &tools->stats.event_seconds);
    return GENERATION_ENDED;
}
