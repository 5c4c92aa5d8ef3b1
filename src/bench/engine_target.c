// Measuring an engine in this process. The engine stamps each token, so reading late costs nothing.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <time.h>

#include "base/clock.h"
#include "base/thread.h"
#include "bench/target.h"
#include "doctor/cost.h"
#include "engine/engine.h"

// Between two readings. Waking this thread for every quick token would count as host time.
static const struct timespec NAP = {.tv_nsec = 500000};

typedef struct flight {
    brisk_stream *stream;
    timeline *line;
    token_list reply;
    TAILQ_ENTRY(flight) link;
} flight;

typedef struct engine_target {
    bench_target base;
    brisk_engine *engine;
    TAILQ_HEAD(, flight) flights;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_news;
} engine_target;

static double now(const bench_target *base) {
    (void)base;
    return clock_seconds();
}

// ---- Starting ----

// On the engine's thread.
static void announce(void *user) {
    engine_target *self = user;
    pthread_mutex_lock(&self->lock);
    self->has_news = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static bool encode_passages(const engine_target *self, const bench_job *job, token_list *out,
                            brisk_error *error) {
    for (size_t i = 0; i < job->passage_count; i++) {
        const passage *part = &job->passages[i];
        size_t start = out->count, wanted = (size_t)part->tokens;
        unsigned flags = BRISK_TOKENIZE_PARSE_CONTROL | (i == 0 ? BRISK_TOKENIZE_ADD_BOS : 0);
        if (!tokenizer_encode(self->engine->loaded->vocabulary, part->text.data, part->text.length,
                              flags, out, error))
            return false;
        if (wanted == 0 || out->count - start <= wanted)
            continue;
        // A later passage keeps its end, since some tokenizers begin every text the same way.
        if (i > 0)
            memmove(out->ids + start, out->ids + out->count - wanted, wanted * sizeof *out->ids);
        out->count = start + wanted;
    }
    return true;
}

static brisk_stream *submit_raw(engine_target *self, const bench_job *job, brisk_request *request,
                                timeline *line, brisk_error *error) {
    token_list encoded = {0};
    brisk_stream *stream = NULL;
    double started = clock_seconds();
    if (encode_passages(self, job, &encoded, error)) {
        line->sent = clock_seconds();
        line->tokenize_seconds = line->sent - started;
        request->tokens = encoded.ids;
        request->token_count = encoded.count;
        stream = brisk_submit(self->engine, request, error);
    }
    free(encoded.ids);
    return stream;
}

static bool add_message(brisk_chat *chat, const passage *part, brisk_error *error) {
    size_t place = part->image_place;
    bool added = brisk_chat_add(chat, part->role, part->text.data, place, error);
    for (size_t i = 0; added && part->images && i < part->images->count; i++) {
        const file_map *file = &part->images->items[i].map;
        added = brisk_chat_add_image(chat, file->data, file->size, error);
    }
    return added &&
           brisk_chat_add_text(chat, part->text.data + place, part->text.length - place, error);
}

static brisk_stream *submit_chat(engine_target *self, const bench_job *job, brisk_request *request,
                                 timeline *line, brisk_error *error) {
    brisk_chat *chat = brisk_chat_new();
    bool built = chat || error_no_memory(error);
    for (size_t i = 0; built && i < job->passage_count; i++)
        built = add_message(chat, &job->passages[i], error);
    request->chat = chat;
    line->sent = clock_seconds();
    brisk_stream *stream = built ? brisk_submit(self->engine, request, error) : NULL;
    line->tokenize_seconds = clock_seconds() - line->sent;
    brisk_chat_free(chat);
    return stream;
}

static bool start(bench_target *base, const bench_job *job, timeline *line, brisk_error *error) {
    engine_target *self = (engine_target *)base;
    flight *added = calloc(1, sizeof *added);
    if (!added)
        return error_no_memory(error);
    char salt[24];
    snprintf(salt, sizeof salt, "%" PRIx64, job->cache_group);
    brisk_request request;
    brisk_request_init(self->engine, &request, sizeof request);
    request.max_tokens = line->asked_tokens;
    request.temperature = 0;
    request.repeat_penalty = 1;
    request.ignore_eos = job->ignore_eos;
    request.cache_salt = salt;
    request.max_draft_tokens = job->may_speculate ? -1 : 0;
    added->line = line;
    added->stream = (job->is_chat ? submit_chat : submit_raw)(self, job, &request, line, error);
    if (!added->stream) {
        free(added);
        return false;
    }
    brisk_stream_set_notify(added->stream, announce, self);
    TAILQ_INSERT_TAIL(&self->flights, added, link);
    return true;
}

// ---- Reading ----

static bool take_token(flight *current, const brisk_event *event) {
    timeline *line = current->line;
    token_list *reply = &current->reply;
    if (!ARRAY_RESERVE(reply->ids, reply->capacity, reply->count + 1))
        return false;
    reply->ids[reply->count++] = event->token;
    *(line->piece_count ? &line->later_forward : &line->first_forward) += event->forward_seconds;
    return timeline_add(line, event->time, event->text, event->text_length);
}

// The engine does this a token at a time, too briefly to time, so it is done again in one go.
static double time_detokenizing(const brisk_engine *engine, const token_list *tokens) {
    buffer text = {0};
    double started = clock_seconds();
    for (size_t i = 0; i < tokens->count; i++) {
        size_t length;
        const char *bytes = brisk_token_bytes(engine, tokens->ids[i], &length);
        buffer_append(&text, bytes, length);
    }
    double seconds = clock_seconds() - started;
    buffer_free(&text);
    return seconds;
}

static void take_usage(const brisk_engine *engine, flight *current, const brisk_usage *usage) {
    timeline *line = current->line;
    line->prompt_tokens = usage->prompt_tokens;
    line->cached_tokens = usage->cached_tokens;
    line->output_tokens = usage->generated_tokens;
    line->drafted_tokens = usage->drafted_tokens;
    line->accepted_tokens = usage->accepted_tokens;
    line->image_tokens = usage->image_tokens;
    line->encoded_tiles = usage->encoded_tiles;
    line->encode_seconds = usage->encode_seconds;
    line->detokenize_seconds = time_detokenizing(engine, &current->reply);
    step_shape middle = {1, 1, usage->prompt_tokens + usage->generated_tokens / 2};
    step_cost cost = cost_of_engine_step(engine, middle);
    line->weight_bytes = cost.weight_bytes;
    int32_t later_steps = timeline_later_tokens(line) - usage->accepted_tokens;
    line->cache_bytes = (cost.bytes - cost.weight_bytes) * MAX(later_steps, 0);
}

// Takes the events that are ready.
static bool drain(engine_target *self, flight *current, bool *done, brisk_error *error) {
    for (const brisk_event *event; !*done && (event = brisk_stream_next(current->stream, 0));) {
        if (event->kind == BRISK_EVENT_ERROR)
            return error_set(error, event->error->status, "%s", event->error->message);
        if (event->kind == BRISK_EVENT_TOKEN && !take_token(current, event))
            return error_no_memory(error);
        if (event->kind == BRISK_EVENT_FINISH)
            buffer_append(&current->line->text, event->text, event->text_length);
        *done = event->kind == BRISK_EVENT_DONE;
        if (*done)
            take_usage(self->engine, current, event->usage);
    }
    return true;
}

static void land(engine_target *self, flight *current) {
    TAILQ_REMOVE(&self->flights, current, link);
    brisk_stream_close(current->stream);
    free(current->reply.ids);
    free(current);
}

static bool await_news(engine_target *self, double deadline) {
    nanosleep(&NAP, NULL);
    pthread_mutex_lock(&self->lock);
    while (!self->has_news && condition_wait_until(&self->changed, &self->lock, deadline))
        continue;
    self->has_news = false;
    pthread_mutex_unlock(&self->lock);
    return clock_seconds() < deadline;
}

static bool await_end(bench_target *base, double deadline, timeline **ended, brisk_error *error) {
    engine_target *self = (engine_target *)base;
    *ended = NULL;
    do {
        flight *current;
        TAILQ_FOREACH (current, &self->flights, link) {
            bool done = false;
            if (!drain(self, current, &done, error))
                return false;
            if (done) {
                *ended = current->line;
                land(self, current);
                return true;
            }
        }
    } while (await_news(self, deadline));
    return true;
}

// ---- The target ----

static step_totals totals(const bench_target *base) {
    brisk_stats stats;
    brisk_engine_stats(((const engine_target *)base)->engine, &stats, sizeof stats);
    return (step_totals){
        .steps = stats.steps,
        .host_seconds = stats.host_seconds,
        .part_seconds = {[HOST_SCHEDULE] = stats.schedule_seconds,
                         [HOST_DRAFT] = stats.draft_seconds,
                         [HOST_BATCH] = stats.batch_seconds,
                         [HOST_SAMPLE] = stats.sample_seconds,
                         [HOST_DETOKENIZE] = stats.detokenize_seconds,
                         [HOST_EVENT] = stats.event_seconds},
    };
}

static void empty_cache(bench_target *base) {
    step_loop_forget(((engine_target *)base)->engine->loop);
}

static void close_target(bench_target *base) {
    engine_target *self = (engine_target *)base;
    for (flight *current = TAILQ_FIRST(&self->flights), *next; current; current = next) {
        next = TAILQ_NEXT(current, link);
        land(self, current);
    }
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

// The format that holds most of the weights.
static const char *precision_of(const brisk_engine *engine) {
    step_cost cost = cost_of_engine_step(engine, (step_shape){1, 1, 0});
    quant_type most = QUANT_F32;
    for (quant_type type = 0; type < QUANT_TYPE_LIMIT; type++)
        if (cost.products[type] > cost.products[most])
            most = type;
    return quant_format_of(most)->name;
}

bench_target *engine_target_open(brisk_engine *engine, brisk_error *error) {
    engine_target *self = calloc(1, sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    bench_target *base = &self->base;
    *base = (bench_target){.is_local = true,
                           .now = now,
                           .start = start,
                           .wait = await_end,
                           .totals = totals,
                           .empty_cache = empty_cache,
                           .close = close_target};
    const brisk_info *info = brisk_engine_info(engine);
    snprintf(base->model, sizeof base->model, "%s", info->name);
    snprintf(base->place, sizeof base->place, "%s", info->device);
    snprintf(base->precision, sizeof base->precision, "%s", precision_of(engine));
    self->engine = engine;
    TAILQ_INIT(&self->flights);
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->changed);
    return base;
}
