// What a benchmark sends requests to: an engine in this process, or a server. One thread uses it.
#pragma once

#include "base/error.h"
#include "bench/media.h"
#include "bench/timeline.h"

typedef struct passage {
    const char *role;
    buffer text;
    int32_t tokens;           // the length that it is meant to have, or 0 for whatever it comes to
    const media_list *images; // NULL if there are none; only in a chat
    size_t image_place;       // in the text
} passage;

// Replies are greedy. Nothing here outlives the call that starts it.
typedef struct bench_job {
    const passage *passages;
    size_t passage_count;
    bool is_chat; // or else the passages are joined into a raw prompt
    bool ignore_eos;
    bool may_speculate;
    uint64_t cache_group; // a local target shares cached tokens only within one
    uint64_t server_salt; // sent as `cache_salt`, unless it is 0
} bench_job;

typedef enum host_part {
    HOST_SCHEDULE,
    HOST_DRAFT,
    HOST_BATCH,
    HOST_SAMPLE,
    HOST_DETOKENIZE,
    HOST_EVENT,
    HOST_PART_COUNT,
} host_part;

typedef struct step_totals {
    int64_t steps;
    double host_seconds;
    double part_seconds[HOST_PART_COUNT];
} step_totals;

typedef struct bench_target bench_target;

struct bench_target {
    bool is_local;
    char model[256];
    char place[256];    // the device, or the server's address without any secret
    char precision[32]; // empty if it is not known

    double (*now)(const bench_target *self);
    // Sends the job, for line->asked_tokens. The target fills line in until `wait` returns it.
    bool (*start)(bench_target *self, const bench_job *job, timeline *line, brisk_error *error);
    // Sets *ended to a request that is complete, or to NULL if there is none by the deadline.
    bool (*wait)(bench_target *self, double deadline, timeline **ended, brisk_error *error);
    // These two may be NULL.
    step_totals (*totals)(const bench_target *self);
    void (*empty_cache)(bench_target *self);
    // Drops the requests that are under way, without touching their timelines.
    void (*close)(bench_target *self);
};

// The engine must outlive it.
bench_target *engine_target_open(brisk_engine *engine, brisk_error *error);
// Without a model's name, it takes the first that the server lists. api_key may be NULL.
bench_target *server_target_open(const char *url, const char *model_name, const char *api_key,
                                 brisk_error *error);
