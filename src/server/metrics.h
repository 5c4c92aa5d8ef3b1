// What the server has done since it started, for Prometheus. Safe from any thread.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "server/quota.h"

typedef struct metrics metrics;

typedef enum latency_kind {
    LATENCY_QUEUE,
    LATENCY_FIRST_TOKEN,
    LATENCY_NEXT_TOKEN,
    LATENCY_REQUEST,
    LATENCY_KIND_COUNT,
} latency_kind;

typedef enum outcome {
    OUTCOME_COMPLETED,
    OUTCOME_CANCELLED,
    OUTCOME_FAILED,
    OUTCOME_COUNT
} outcome;

// Why a request was turned away, or cut off.
typedef enum refusal_kind {
    REFUSAL_KEY,
    REFUSAL_ORIGIN,
    REFUSAL_HOST,
    REFUSAL_SIZE,
    REFUSAL_QUEUE,
    REFUSAL_CONNECTIONS,
    REFUSAL_MEMORY,
    REFUSAL_TIMEOUT,
    REFUSAL_STOPPING,
    REFUSAL_KIND_COUNT,
} refusal_kind;

// The server's own work on replies. Writing includes waiting for events and being woken.
typedef enum work_kind { WORK_FORMAT, WORK_WRITE, WORK_KIND_COUNT } work_kind;

metrics *metrics_new(brisk_error *error);
void metrics_free(metrics *self);

void metrics_count_response(metrics *self, unsigned status);
void metrics_count_refusal(metrics *self, refusal_kind kind);
void metrics_count_request(metrics *self, outcome result);
void metrics_count_token(metrics *self);
// A finished prompt's counts, other than its generated tokens.
void metrics_count_prompt(metrics *self, const brisk_usage *usage);
void metrics_observe(metrics *self, latency_kind kind, double seconds);
// Counts this thread's CPU time since *mark, a reading of clock_thread_seconds, and moves the mark.
void metrics_count_work(metrics *self, work_kind kind, double *mark);

// In Prometheus's text format, with the engine's own figures.
void metrics_write(metrics *self, const brisk_engine *engine, const char *model_name, buffer *out);
void metrics_write_quota(const char *name, const char *help, const quota *amount, buffer *out);
