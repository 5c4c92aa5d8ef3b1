// The parts of a reply that OpenAI's and llama-server's dialects write alike.
#pragma once

#include "server/reply.h"

// The members `timings` and `context_usage`, each after a comma. usage covers choice_count choices.
void reply_write_costs(const brisk_usage *usage, size_t choice_count, buffer *out);
// An array of the choice's tokens, each with its alternatives.
void reply_write_scores(const reply *answer, const choice *part, buffer *out);
// With enough digits to read back as the same float.
void reply_write_logprob(float logprob, buffer *out);
