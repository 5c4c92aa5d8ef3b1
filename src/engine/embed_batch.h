// Packing the texts of many jobs into one batch, running it, and pooling its rows. One thread's.
//
// A text that fits a batch goes through whole, and has its pages for that step alone. Only a
// decoder takes longer ones, a part each step and one at a time, in pages that are kept for that.
#pragma once

#include "engine/embed_job.h"
#include "plan/backend.h"

typedef struct embed_batch embed_batch;

// config is from embed_fit.
embed_batch *embed_batch_open(const embedding_model *source, const backend_class *class,
                              const backend_config *config, brisk_error *error);
void embed_batch_close(embed_batch *self);
const backend *embed_batch_backend(const embed_batch *self);

typedef enum batch_answer {
    BATCH_TOOK,
    BATCH_BUSY, // with a long text, which a short one may pass
    BATCH_FULL,
} batch_answer;

// Offers the job's next text, or the next part of it.
batch_answer embed_batch_add(embed_batch *self, embed_job *job);
int32_t embed_batch_rows(const embed_batch *self);
int32_t embed_batch_texts(const embed_batch *self);
// Fills in the values of the texts that end in the batch, and empties it.
bool embed_batch_run(embed_batch *self, brisk_error *error);
// Between steps: drops what has been done of the job's long text, if anything.
void embed_batch_forget(embed_batch *self, const embed_job *job);
