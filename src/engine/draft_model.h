// A small model that guesses the large one's next tokens. The step thread owns it.
//
// It has KV pages of its own under the large model's page numbers, so it shares prefixes, slides
// and evicts with no bookkeeping. It fills them only when it is asked to draft. Any recurrent
// states are its own affair.
#pragma once

#include "models/model.h"
#include "plan/backend.h"
#include "sched/sequence.h"

typedef struct draft_model draft_model;

// Whether the two have the same tokens.
bool draft_model_suits(const model *small, const model *large, brisk_error *error);

backend_config draft_model_config(const plan *small, const backend_config *large);
// config is the large model's.
draft_model *draft_model_open(const backend_class *class, const model *small, backend_config config,
                              const cache *pool, brisk_error *error);
void draft_model_close(draft_model *self);
int32_t draft_model_vocabulary(const draft_model *self);

// The rows that it must compute to guess what follows all that the sequence's table holds.
int32_t draft_model_lag(draft_model *self, const sequence *line);
// Computes those rows, or as many as one pass has room for. Sets logits[i] to a sequence's, which
// last until the next pass, or to NULL if it is still behind.
bool draft_model_run(draft_model *self, sequence *const *lines, int32_t count, float **logits,
                     brisk_error *error);

// Measured, or else 0.
typedef struct draft_speed {
    double pass_seconds; // with a row or two for each sequence
    double row_seconds;  // of catching up
} draft_speed;

draft_speed draft_model_speed(const draft_model *self);
