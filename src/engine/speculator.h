// Chooses the drafts of a step. The step thread owns it.
//
// A draft is accepted only if it is the very token that would have been sampled, so drafts change
// how many tokens a step makes and never which.
#pragma once

#include "engine/draft_model.h"
#include "sample/draft_price.h"
#include "sample/lookup.h"
#include "sample/sampler.h"
#include "sched/scheduler.h"

enum { DEFAULT_DRAFT_TOKENS = 15, MAX_DRAFT_TOKENS = 63 };

typedef struct speculator speculator;

// One sequence's part.
typedef struct draft_state {
    lookup guesses;
    odds model_odds;
    bool from_model; // this step's drafts are
} draft_state;

// A decoding sequence that could take drafts.
typedef struct draft_order {
    sequence *line;
    draft_state *state;
    int32_t most; // tokens; 0 for none
    int32_t generated;
    const sampler_settings *sampling;
    sampler_history history;
} draft_order;

// It takes over small, which may be NULL. max_outputs bounds a step's sequences and drafts
// together.
speculator *speculator_new(draft_model *small, int32_t vocabulary_size, int32_t max_outputs);
void speculator_free(speculator *self);

// Adds drafts to a planned step in which every sequence decodes; there is an order for each. Adds
// the time in the draft model to *model_seconds.
bool speculator_draft(speculator *self, scheduler *queue, draft_order *orders, int32_t count,
                      double *model_seconds, brisk_error *error);
// Takes in the token that a sequence has just been given.
void speculator_note_token(speculator *self, draft_state *state, const sequence *line, bool drafted,
                           bool accepted);
void speculator_note_reply(speculator *self, const draft_state *state);
void speculator_note_step(speculator *self, priced_step step);
