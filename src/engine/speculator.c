#include "engine/speculator.h"

#include <stdlib.h>

#include "base/clock.h"

// A draft model that is not worth using is tried this seldom, in case the text has changed.
enum { STEPS_BETWEEN_TRIALS = 256, TRIAL_STEPS = 4 };
// Catching up may cost this share of the time that a reply has taken, with a little in advance.
enum { ADVANCE_TOKENS = 16 };
static const float CATCH_UP_SHARE = 0.25F;
static const float USUAL_MODEL_CHANCE = 0.7F;

// A sequence that the draft model is guessing for.
typedef struct hopeful {
    draft_order *order;
    float each_chance;
    float chance; // that its next draft and all before are accepted
} hopeful;

struct speculator {
    lookup_memory memory;
    draft_price price;
    int32_t vocabulary_size;
    int32_t max_outputs;

    draft_model *small; // or NULL, and then the rest is unused
    sampler *picker;
    odds model_odds;
    int32_t idle_steps;
    hopeful *hopefuls;
    sequence **lines;
    float **logits;
};

speculator *speculator_new(draft_model *small, int32_t vocabulary_size, int32_t max_outputs) {
    speculator *self = calloc(1, sizeof *self);
    if (!self) {
        draft_model_close(small);
        return NULL;
    }
    self->small = small;
    self->vocabulary_size = vocabulary_size;
    self->max_outputs = max_outputs;
    self->picker = small ? sampler_new(draft_model_vocabulary(small)) : NULL;
    self->hopefuls = calloc((size_t)max_outputs, sizeof *self->hopefuls);
    self->lines = calloc((size_t)max_outputs, sizeof(sequence *));
    self->logits = calloc((size_t)max_outputs, sizeof *self->logits);
    if (lookup_memory_init(&self->memory) && (self->picker || !small) && self->hopefuls &&
        self->lines && self->logits)
        return self;
    speculator_free(self);
    return NULL;
}

void speculator_free(speculator *self) {
    if (!self)
        return;
    lookup_memory_free(&self->memory);
    draft_model_close(self->small);
    sampler_free(self->picker);
    free(self->hopefuls);
    free(self->lines);
    free(self->logits);
    free(self);
}

// ---- From text ----

static void draft_by_lookup(speculator *self, scheduler *queue, const draft_order *order,
                            float price) {
    const lookup *guesses = &order->state->guesses;
    float chance = 1;
    for (int32_t ahead = 0; ahead < order->most; ahead++) {
        chance *= lookup_chance(guesses, &self->memory, ahead);
        if (chance <= price ||
            !scheduler_add_draft(queue, order->line, lookup_token(guesses, ahead)))
            return;
    }
}

// ---- From the draft model ----

static float model_chance(const speculator *self, const draft_state *state) {
    return odds_chance(state->model_odds, odds_chance(self->model_odds, USUAL_MODEL_CHANCE));
}

// Looking up is free, so the model has to beat it by what a pass costs.
static bool prefers_model(speculator *self, const draft_order *order, int32_t count, bool trial) {
    draft_speed speed = draft_model_speed(self->small);
    float pass = draft_price_of_seconds(&self->price, count, speed.pass_seconds) / (float)count;
    float margin = model_chance(self, order->state) - pass;
    if (!trial && margin <= MAX(lookup_chance(&order->state->guesses, &self->memory, 0),
                                draft_price_of_row(&self->price, count)))
        return false;
    double catch_up = speed.row_seconds * (draft_model_lag(self->small, order->line) - 1);
    return draft_price_of_seconds(&self->price, count, catch_up) <=
           CATCH_UP_SHARE * (float)(order->generated + ADVANCE_TOKENS);
}

// It draws with the large model's random numbers, so that like distributions give the same token.
static int32_t guess(speculator *self, const draft_order *order, float *logits) {
    sampler_settings settings = *order->sampling;
    if (draft_model_vocabulary(self->small) != self->vocabulary_size) {
        settings.bias_count = 0;
        settings.repeat_penalty = 1;
        settings.presence_penalty = settings.frequency_penalty = 0;
    }
    sampler_history history = order->history;
    history.length += order->line->draft_count;
    int32_t token;
    bool sound = sampler_pick(self->picker, &settings, &history, logits, &token, NULL);
    return sound && token < self->vocabulary_size ? token : -1;
}

// Returns how many go on to another pass.
static int32_t take_guesses(speculator *self, scheduler *queue, int32_t count, float price) {
    int32_t kept = 0;
    for (int32_t i = 0; i < count; i++) {
        hopeful each = self->hopefuls[i];
        int32_t token = self->logits[i] ? guess(self, each.order, self->logits[i]) : -1;
        if (token < 0 || !scheduler_add_draft(queue, each.order->line, token))
            continue;
        each.chance *= each.each_chance;
        if (each.chance > price && each.order->line->draft_count < each.order->most)
            self->hopefuls[kept++] = each;
    }
    return kept;
}

static bool draft_by_model(speculator *self, scheduler *queue, int32_t count, int32_t sequences,
                           double *model_seconds, brisk_error *error) {
    float price = draft_price_of_row(&self->price, sequences);
    for (bool worthwhile = count > 0; worthwhile;) {
        for (int32_t i = 0; i < count; i++)
            self->lines[i] = self->hopefuls[i].order->line;
        double started = clock_seconds();
        if (!draft_model_run(self->small, self->lines, count, self->logits, error))
            return false;
        *model_seconds += clock_seconds() - started;
        count = take_guesses(self, queue, count, price);
        float gain = 0;
        for (int32_t i = 0; i < count; i++)
            gain += self->hopefuls[i].chance - price;
        double pass_seconds = draft_model_speed(self->small).pass_seconds;
        worthwhile = gain > draft_price_of_seconds(&self->price, sequences, pass_seconds);
    }
    return true;
}

// ---- A step ----

bool speculator_draft(speculator *self, scheduler *queue, draft_order *orders, int32_t count,
                      double *model_seconds, brisk_error *error) {
    float price = draft_price_of_row(&self->price, count);
    bool trial = self->idle_steps % STEPS_BETWEEN_TRIALS >= STEPS_BETWEEN_TRIALS - TRIAL_STEPS;
    int32_t hopeful_count = 0, room = scheduler_draft_room(queue);
    int32_t each = MIN(MAX(room / count, 1), self->max_outputs / count - 1);
    for (draft_order *order = orders; order < orders + count; order++) {
        order->most = MIN(order->most, each);
        if (order->most <= 0)
            continue;
        order->state->from_model =
            self->small && prefers_model(self, order, count, trial && hopeful_count == 0);
        float chance = model_chance(self, order->state);
        if (order->state->from_model)
            self->hopefuls[hopeful_count++] = (hopeful){order, chance, chance};
        else
            draft_by_lookup(self, queue, order, price);
    }
    self->idle_steps =
        hopeful_count > 0 && !trial ? 0 : (self->idle_steps + 1) % STEPS_BETWEEN_TRIALS;
    return draft_by_model(self, queue, hopeful_count, count, model_seconds, error);
}

void speculator_note_token(speculator *self, draft_state *state, const sequence *line, bool drafted,
                           bool accepted) {
    lookup_advance(&state->guesses, &self->memory, line->tokens, line->length);
    if (!drafted || !state->from_model)
        return;
    odds_note(&state->model_odds, accepted, ODDS_SEQUENCE_MEMORY);
    odds_note(&self->model_odds, accepted, ODDS_ENGINE_MEMORY);
}

void speculator_note_reply(speculator *self, const draft_state *state) {
    lookup_finish(&state->guesses, &self->memory);
}

void speculator_note_step(speculator *self, priced_step step) {
    draft_price_note(&self->price, step);
}
