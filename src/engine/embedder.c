// A request that gives a text to the batch goes to the back of the queue, so a small one waits
// for one step of a large one, and not for all of it.
#include "engine/embedder.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/thread.h"
#include "engine/embed_fit.h"

struct brisk_embedding {
    embedder *owner;
    embed_job job;
    void (*notify)(void *user);
    void *notify_user;
    double submitted;

    // Under the owner's lock.
    TAILQ_ENTRY(brisk_embedding) link;
    pthread_cond_t finished;
    double started; // 0 until its first step
    bool is_in_batch;
    bool is_closed; // so the thread is to free it
    bool is_done;
    brisk_error failure;
    brisk_embed_result result;
};

typedef enum embedder_phase { OPENING, RUNNING, ENDING } embedder_phase;

struct embedder {
    const embedding_model *source;
    const backend_class *class;
    backend_config config;
    pthread_t thread;
    embed_batch *packed;
    brisk_error failure;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    embedder_phase phase;
    TAILQ_HEAD(, brisk_embedding) queue; // those that are not done
    brisk_stats stats;
};

static void free_request(brisk_embedding *request) {
    pthread_cond_destroy(&request->finished);
    embed_job_free(&request->job);
    free(request);
}

// ---- The thread. All but the running of a batch is under the lock. ----

static bool has_texts_left(const brisk_embedding *request) {
    return !request->is_closed && request->job.next_text < request->job.count;
}

static void give_turn(embedder *self, brisk_embedding *request) {
    if (request->started == 0)
        request->started = clock_seconds();
    request->is_in_batch = true;
    TAILQ_REMOVE(&self->queue, request, link);
    TAILQ_INSERT_TAIL(&self->queue, request, link);
}

// A request that finds no room keeps its place, and so is first in the next step.
static void fill_batch(embedder *self) {
    for (brisk_embedding *request = TAILQ_FIRST(&self->queue), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        batch_answer answer =
            has_texts_left(request) ? embed_batch_add(self->packed, &request->job) : BATCH_BUSY;
        if (answer == BATCH_FULL)
            return;
        if (answer == BATCH_TOOK) {
            give_turn(self, request);
            next = next ? next : request;
        }
    }
}

static bool are_finite(const embed_job *job) {
    bool finite = true;
    for (size_t i = 0; i < job->count * (size_t)job->dimensions; i++)
        finite &= isfinite(job->values[i]) != 0;
    return finite;
}

static void finish(brisk_embedding *request, const brisk_error *failure) {
    embed_job *job = &request->job;
    if (failure)
        request->failure = *failure;
    else if (!are_finite(job))
        error_set(&request->failure, BRISK_INTERNAL_ERROR,
                  "the model gave values that are not finite; its file may be damaged");
    job->usage.queue_seconds = request->started - request->submitted;
    job->usage.prompt_seconds = clock_seconds() - request->started;
    request->result = (brisk_embed_result){
        .error = request->failure.status == BRISK_OK ? NULL : &request->failure,
        .count = job->count,
        .dimensions = job->dimensions,
        .values = job->values,
        .usage = &job->usage,
    };
    request->is_done = true;
    pthread_cond_broadcast(&request->finished);
    if (request->notify)
        request->notify(request->notify_user);
}

// failure is the last batch's, or NULL.
static void retire_requests(embedder *self, const brisk_error *failure) {
    for (brisk_embedding *request = TAILQ_FIRST(&self->queue), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        bool failed = failure && request->is_in_batch;
        request->is_in_batch = false;
        if (has_texts_left(request) && !failed)
            continue;
        TAILQ_REMOVE(&self->queue, request, link);
        embed_batch_forget(self->packed, &request->job);
        if (request->is_closed)
            free_request(request);
        else
            finish(request, failed ? failure : NULL);
    }
}

static bool run_batch(embedder *self) {
    brisk_stats *stats = &self->stats;
    stats->steps++;
    stats->rows += embed_batch_rows(self->packed);
    stats->running_sequences = embed_batch_texts(self->packed);
    pthread_mutex_unlock(&self->lock);
    double started = clock_seconds();
    bool ran = embed_batch_run(self->packed, &self->failure);
    pthread_mutex_lock(&self->lock);
    stats->forward_seconds += clock_seconds() - started;
    stats->running_sequences = 0;
    stats->device_lost = embed_batch_backend(self->packed)->lost;
    return ran;
}

static void *run_thread(void *argument) {
    embedder *self = argument;
    self->packed = embed_batch_open(self->source, self->class, &self->config, &self->failure);
    pthread_mutex_lock(&self->lock);
    self->phase = self->packed ? RUNNING : ENDING;
    pthread_cond_signal(&self->changed);
    while (self->phase == RUNNING || !TAILQ_EMPTY(&self->queue)) {
        if (TAILQ_EMPTY(&self->queue)) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        fill_batch(self);
        bool failed = embed_batch_rows(self->packed) > 0 && !run_batch(self);
        retire_requests(self, failed ? &self->failure : NULL);
    }
    pthread_mutex_unlock(&self->lock);
    embed_batch_close(self->packed);
    return NULL;
}

// ---- Other threads ----

static void free_embedder(embedder *self) {
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static bool wait_until_open(embedder *self, brisk_error *error) {
    pthread_mutex_lock(&self->lock);
    while (self->phase == OPENING)
        pthread_cond_wait(&self->changed, &self->lock);
    bool opened = self->phase == RUNNING;
    pthread_mutex_unlock(&self->lock);
    if (opened)
        return true;
    pthread_join(self->thread, NULL);
    if (error)
        *error = self->failure;
    return false;
}

embedder *embedder_start(const embedding_model *source, const backend_class *class,
                         const backend_config *config, brisk_error *error) {
    embedder *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    *self = (embedder){source, class, *config};
    self->stats = (brisk_stats){.max_running_sequences = embed_most_texts(source, config),
                                .page_tokens = KV_PAGE_TOKENS,
                                .pages = config->kv_pages};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    TAILQ_INIT(&self->queue);
    if (thread_start(&self->thread, "brisk-embed", run_thread, self, error) &&
        wait_until_open(self, error))
        return self;
    free_embedder(self);
    return NULL;
}

void embedder_stop(embedder *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->phase = ENDING;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free_embedder(self);
}

const backend *embedder_backend(const embedder *self) {
    return embed_batch_backend(self->packed);
}

brisk_stats embedder_stats(embedder *self) {
    pthread_mutex_lock(&self->lock);
    brisk_stats stats = self->stats;
    for (brisk_embedding *at = TAILQ_FIRST(&self->queue); at; at = TAILQ_NEXT(at, link))
        stats.waiting_sequences += at->is_closed ? 0 : (int32_t)(at->job.count - at->job.next_text);
    pthread_mutex_unlock(&self->lock);
    return stats;
}

brisk_embedding *embedder_submit(embedder *self, const brisk_embed_request *request,
                                 brisk_error *error) {
    brisk_embedding *added = malloc(sizeof *added);
    if (!added) {
        error_no_memory(error);
        return NULL;
    }
    *added =
        (brisk_embedding){self, .notify = request->notify, .notify_user = request->notify_user};
    condition_init(&added->finished);
    if (!embed_job_init(&added->job, self->source, self->config.context_tokens, request, error)) {
        free_request(added);
        return NULL;
    }
    added->submitted = clock_seconds();
    pthread_mutex_lock(&self->lock);
    TAILQ_INSERT_TAIL(&self->queue, added, link);
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return added;
}

const brisk_embed_result *brisk_embedding_wait(brisk_embedding *embedding, int timeout_ms) {
    pthread_mutex_t *lock = &embedding->owner->lock;
    double deadline = clock_seconds() + timeout_ms / 1e3;
    pthread_mutex_lock(lock);
    while (!embedding->is_done && timeout_ms < 0)
        pthread_cond_wait(&embedding->finished, lock);
    for (bool has_time = true; !embedding->is_done && has_time;)
        has_time = condition_wait_until(&embedding->finished, lock, deadline);
    bool is_done = embedding->is_done;
    pthread_mutex_unlock(lock);
    return is_done ? &embedding->result : NULL;
}

void brisk_embedding_close(brisk_embedding *embedding) {
    if (!embedding)
        return;
    pthread_mutex_t *lock = &embedding->owner->lock;
    pthread_mutex_lock(lock);
    bool is_done = embedding->is_done;
    embedding->is_closed = true;
    pthread_mutex_unlock(lock);
    if (is_done)
        free_request(embedding);
}
