// Totals under one lock, which a scrape copies before it writes them.
#include "server/metrics.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/utf8.h"

// From a small model's token on a GPU to a long prompt on a CPU, in seconds.
static const double bucket_ends[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                     1,     2.5,    5,     10,   25,    50,   100, 250,  500};

enum { BUCKET_COUNT = COUNT_OF(bucket_ends) + 1, STATUS_COUNT = 600 };

typedef struct histogram {
    int64_t counts[BUCKET_COUNT]; // each of its own range
    double sum;
} histogram;

typedef struct totals {
    int64_t responses[STATUS_COUNT];
    int64_t refusals[REFUSAL_KIND_COUNT];
    int64_t requests[OUTCOME_COUNT];
    int64_t computed_tokens;
    int64_t cached_tokens;
    int64_t moved_tokens;
    int64_t dropped_tokens;
    int64_t shifted_tokens;
    int64_t generated_tokens;
    histogram latencies[LATENCY_KIND_COUNT];
    double work_seconds[WORK_KIND_COUNT];
} totals;

struct metrics {
    pthread_mutex_t lock;
    totals now;
};

metrics *metrics_new(brisk_error *error) {
    metrics *self = calloc(1, sizeof *self);
    if (self)
        pthread_mutex_init(&self->lock, NULL);
    else
        error_no_memory(error);
    return self;
}

void metrics_free(metrics *self) {
    if (self)
        pthread_mutex_destroy(&self->lock);
    free(self);
}

// ---- Counting ----

static void increment(metrics *self, int64_t *counter) {
    pthread_mutex_lock(&self->lock);
    ++*counter;
    pthread_mutex_unlock(&self->lock);
}

void metrics_count_response(metrics *self, unsigned status) {
    increment(self, &self->now.responses[MIN(status, STATUS_COUNT - 1)]);
}

void metrics_count_refusal(metrics *self, refusal_kind kind) {
    increment(self, &self->now.refusals[kind]);
}

void metrics_count_request(metrics *self, outcome result) {
    increment(self, &self->now.requests[result]);
}

void metrics_count_token(metrics *self) {
    increment(self, &self->now.generated_tokens);
}

void metrics_count_prompt(metrics *self, const brisk_usage *usage) {
    pthread_mutex_lock(&self->lock);
    self->now.computed_tokens += usage->prompt_tokens - usage->cached_tokens;
    self->now.cached_tokens += usage->cached_tokens;
    self->now.moved_tokens += usage->moved_tokens;
    self->now.dropped_tokens += usage->dropped_tokens;
    self->now.shifted_tokens += usage->shifted_tokens;
    pthread_mutex_unlock(&self->lock);
}

void metrics_observe(metrics *self, latency_kind kind, double seconds) {
    size_t bucket = 0;
    while (bucket < COUNT_OF(bucket_ends) && seconds > bucket_ends[bucket])
        bucket++;
    pthread_mutex_lock(&self->lock);
    self->now.latencies[kind].counts[bucket]++;
    self->now.latencies[kind].sum += seconds;
    pthread_mutex_unlock(&self->lock);
}

void metrics_count_work(metrics *self, work_kind kind, double *mark) {
    double now = clock_thread_seconds();
    pthread_mutex_lock(&self->lock);
    self->now.work_seconds[kind] += now - *mark;
    pthread_mutex_unlock(&self->lock);
    *mark = now;
}

// ---- Writing ----

static void write_head(const char *name, const char *type, const char *help, buffer *out) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

// A model's name comes from a flag or a file name, so it can hold any bytes.
static void write_label(const char *name, const char *value, buffer *out) {
    buffer_printf(out, "%s=\"", name);
    for (size_t left = strlen(value), size; left > 0; value += size, left -= size) {
        int32_t code;
        size = utf8_decode(value, left, &code);
        if (code < 0)
            buffer_append_text(out, UTF8_REPLACEMENT);
        else if (code == '\n' || code == '"' || code == '\\')
            buffer_printf(out, "\\%c", code == '\n' ? 'n' : (char)code);
        else
            buffer_append(out, value, size);
    }
    buffer_append_char(out, '"');
}

static void write_info(const brisk_info *info, const char *model_name, buffer *out) {
    write_head("brisk_info", "gauge", "What is served, and on what.", out);
    buffer_printf(out,
                  "brisk_info{version=\"%s\",device=\"%s\",kernels=\"%s\",threads=\"%d\","
                  "context_tokens=\"%d\",",
                  brisk_version(), info->device, info->kernels, info->threads,
                  info->context_tokens);
    write_label("model_name", model_name, out);
    buffer_append_text(out, "} 1\n");
}

static void write_requests(const totals *sums, buffer *out) {
    static const char *const outcomes[OUTCOME_COUNT] = {"completed", "cancelled", "failed"};
    write_head("brisk_requests_total", "counter", "Requests that reached the engine.", out);
    for (int i = 0; i < OUTCOME_COUNT; i++)
        buffer_printf(out, "brisk_requests_total{outcome=\"%s\"} %" PRId64 "\n", outcomes[i],
                      sums->requests[i]);
    write_head("brisk_http_responses_total", "counter", "Responses on all routes.", out);
    for (int status = 0; status < STATUS_COUNT; status++)
        if (sums->responses[status] > 0 || status == 200)
            buffer_printf(out, "brisk_http_responses_total{code=\"%d\"} %" PRId64 "\n", status,
                          sums->responses[status]);
}

static void write_refusals(const totals *sums, buffer *out) {
    static const char *const reasons[REFUSAL_KIND_COUNT] = {
        "key", "origin", "host", "size", "queue", "connections", "memory", "timeout", "stopping"};
    write_head("brisk_http_refusals_total", "counter", "Requests turned away or cut off.", out);
    for (int i = 0; i < REFUSAL_KIND_COUNT; i++)
        buffer_printf(out, "brisk_http_refusals_total{reason=\"%s\"} %" PRId64 "\n", reasons[i],
                      sums->refusals[i]);
}

static void write_tokens(const totals *sums, const brisk_stats *stats, buffer *out) {
    const struct {
        const char *name;
        const char *help;
        int64_t value;
    } counters[] = {
        {"brisk_prompt_computed_tokens_total", "Prompt tokens computed.", sums->computed_tokens},
        {"brisk_prompt_cached_tokens_total", "Prompt tokens reused.", sums->cached_tokens},
        {"brisk_prompt_moved_tokens_total", "Reused tokens that were moved.", sums->moved_tokens},
        {"brisk_prompt_dropped_tokens_total", "Tokens cut from prompts.", sums->dropped_tokens},
        {"brisk_shifted_tokens_total", "Tokens cut while generating.", sums->shifted_tokens},
        {"brisk_generated_tokens_total", "Tokens generated.", sums->generated_tokens},
        {"brisk_step_tokens_total", "Tokens that the model's steps computed.", stats->rows},
        {"brisk_drafted_tokens_total", "Tokens guessed ahead.", stats->drafted_tokens},
        {"brisk_accepted_tokens_total", "Guesses that were right.", stats->accepted_tokens},
    };
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        write_head(counters[i].name, "counter", counters[i].help, out);
        buffer_printf(out, "%s %" PRId64 "\n", counters[i].name, counters[i].value);
    }
}

static void write_encoding(const brisk_stats *stats, buffer *out) {
    write_head("brisk_encoded_tiles_total", "counter", "Tiles of images encoded.", out);
    buffer_printf(out, "brisk_encoded_tiles_total %" PRId64 "\n", stats->encoded_tiles);
    write_head("brisk_encode_seconds_total", "counter", "Time spent encoding images.", out);
    buffer_printf(out, "brisk_encode_seconds_total %.6f\n", stats->encode_seconds);
}

static void write_host_parts(const totals *sums, const brisk_stats *stats, buffer *out) {
    const struct {
        const char *name;
        double seconds;
    } parts[] = {
        {"schedule", stats->schedule_seconds},
        {"draft", stats->draft_seconds},
        {"batch", stats->batch_seconds},
        {"sample", stats->sample_seconds},
        {"detokenize", stats->detokenize_seconds},
        {"event", stats->event_seconds},
        {"format", sums->work_seconds[WORK_FORMAT]},
        {"write", sums->work_seconds[WORK_WRITE]},
    };
    write_head("brisk_host_seconds_total", "counter", "Time outside the model, by part.", out);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_printf(out, "brisk_host_seconds_total{part=\"%s\"} %.6f\n", parts[i].name,
                      parts[i].seconds);
    write_head("brisk_draft_model_seconds_total", "counter", "Time in the draft model.", out);
    buffer_printf(out, "brisk_draft_model_seconds_total %.6f\n", stats->draft_model_seconds);
}

static void write_sum(const char *name, double sum, int64_t count, buffer *out) {
    buffer_printf(out, "%s_sum %.6f\n%s_count %" PRId64 "\n", name, sum, name, count);
}

static void write_histogram(const char *name, const char *help, const histogram *seen,
                            buffer *out) {
    write_head(name, "histogram", help, out);
    int64_t count = 0;
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        count += seen->counts[i];
        if (i < COUNT_OF(bucket_ends))
            buffer_printf(out, "%s_bucket{le=\"%g\"} %" PRId64 "\n", name, bucket_ends[i], count);
    }
    buffer_printf(out, "%s_bucket{le=\"+Inf\"} %" PRId64 "\n", name, count);
    write_sum(name, seen->sum, count, out);
}

static void write_step_time(const char *name, const char *help, double seconds, int64_t steps,
                            buffer *out) {
    write_head(name, "summary", help, out);
    write_sum(name, seconds, steps, out);
}

static void write_times(const histogram *latencies, const brisk_stats *stats, buffer *out) {
    write_histogram("brisk_queue_seconds", "From a prompt's submission to its first step.",
                    &latencies[LATENCY_QUEUE], out);
    write_histogram("brisk_first_token_seconds", "From a request's arrival to its first token.",
                    &latencies[LATENCY_FIRST_TOKEN], out);
    write_histogram("brisk_next_token_seconds", "From one token of a choice to the next.",
                    &latencies[LATENCY_NEXT_TOKEN], out);
    write_histogram("brisk_request_seconds", "From a completed request's arrival to its end.",
                    &latencies[LATENCY_REQUEST], out);
    write_step_time("brisk_step_forward_seconds", "A step's time in the model.",
                    stats->forward_seconds, stats->steps, out);
    write_step_time("brisk_step_host_seconds", "A step's time in scheduling and sampling.",
                    stats->host_seconds, stats->steps, out);
}

// Kubernetes inference gateways route by these, under vLLM's names.
static void write_load(const brisk_stats *stats, const char *model_name, buffer *out) {
    const struct {
        const char *name;
        const char *help;
        double value;
    } gauges[] = {
        {"vllm:num_requests_running", "Sequences being computed.", stats->running_sequences},
        {"vllm:num_requests_waiting", "Sequences in the queue.", stats->waiting_sequences},
        {"vllm:kv_cache_usage_perc", "The share of the KV cache in use, from 0 to 1.",
         (double)stats->pages_in_use / stats->pages},
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        write_head(gauges[i].name, "gauge", gauges[i].help, out);
        buffer_printf(out, "%s{", gauges[i].name);
        write_label("model_name", model_name, out);
        buffer_printf(out, "} %g\n", gauges[i].value);
    }
    write_head("vllm:cache_config_info", "gauge", "The KV cache's page size and pages.", out);
    buffer_printf(out, "vllm:cache_config_info{block_size=\"%d\",num_gpu_blocks=\"%d\"} 1\n",
                  stats->page_tokens, stats->pages);
}

void metrics_write(metrics *self, const brisk_engine *engine, const char *model_name, buffer *out) {
    pthread_mutex_lock(&self->lock);
    totals sums = self->now;
    pthread_mutex_unlock(&self->lock);
    brisk_stats stats;
    brisk_engine_stats(engine, &stats, sizeof stats);
    write_info(brisk_engine_info(engine), model_name, out);
    write_requests(&sums, out);
    write_refusals(&sums, out);
    write_tokens(&sums, &stats, out);
    write_encoding(&stats, out);
    write_times(sums.latencies, &stats, out);
    write_host_parts(&sums, &stats, out);
    write_load(&stats, model_name, out);
}

void metrics_write_quota(const char *name, const char *help, const quota *amount, buffer *out) {
    write_head(name, "gauge", help, out);
    buffer_printf(out, "%s %" PRId64 "\n", name, atomic_load(&amount->used));
}
