// From logits to events.
// The first choice computes the prompt, and every choice draws its first token from those logits.
// The others then join the scheduler, and find the prompt in the cache.
#include "engine/constraint.h"
#include "engine/generation_state.h"

// ---- One choice ----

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
