// A checked request for embeddings or scores, which owns its tokens and its results.
#pragma once

#include "models/embedding.h"

typedef struct job_text {
    size_t first;           // in the job's tokens
    int32_t length;         // at least 1
    int32_t second_segment; // where a document follows its query; otherwise INT32_MAX
} job_text;

typedef struct embed_job {
    token_list tokens;
    job_text *texts;
    size_t count;
    int32_t dimensions;
    bool normalizes;
    float *values; // [count][dimensions]
    brisk_usage usage;

    size_t next_text; // the first that is not yet wholly in a batch
} embed_job;

brisk_embed_request embed_request_defaults(void);
// Runs on the caller's thread. Free *out whatever the result.
bool embed_job_init(embed_job *out, const embedding_model *source, int32_t context_tokens,
                    const brisk_embed_request *given, brisk_error *error);
void embed_job_free(embed_job *job);
