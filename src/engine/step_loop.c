// The loop: read the inbox, and take a step.
#include "engine/step_loop.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/thread.h"

typedef enum loop_phase { LOOP_OPENING, LOOP_FAILED, LOOP_RUNNING, LOOP_STOPPING } loop_phase;

struct step_loop {
    step_setup setup;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    loop_phase phase;
    TAILQ_HEAD(, brisk_stream) inbox;
    int32_t inbox_count;
    bool disk_has_news;
    bool forgets; // before it next attends to a stream
    brisk_stats published;

    stepper steps; // the step thread's own
};

// ---- Streams ----

void stream_release(brisk_stream *stream) {
    if (atomic_fetch_sub(&stream->holders, 1) > 1)
        return;
    generation_free(stream->work);
    free(stream);
}

void step_loop_post(brisk_stream *stream) {
    step_loop *loop = stream->loop;
    pthread_mutex_lock(&loop->lock);
    if (!stream->posted && !stream->retired) {
        stream->posted = true;
        TAILQ_INSERT_TAIL(&loop->inbox, stream, link);
        loop->inbox_count++;
        pthread_cond_signal(&loop->changed);
    }
    pthread_mutex_unlock(&loop->lock);
}

void step_loop_submit(brisk_stream *stream) {
    const disk_cache *disk = stream->loop->setup.disk;
    if (disk)
        stream->chain = disk_cache_look_up(disk, generation_first_sequence(stream->work));
    step_loop_post(stream);
}

static void post_disk_news(void *user) {
    step_loop *loop = user;
    pthread_mutex_lock(&loop->lock);
    loop->disk_has_news = true;
    pthread_cond_signal(&loop->changed);
    pthread_mutex_unlock(&loop->lock);
}

// The lock must be held.
static void unpost(step_loop *loop, brisk_stream *stream) {
    if (!stream->posted)
        return;
    TAILQ_REMOVE(&loop->inbox, stream, link);
    loop->inbox_count--;
    stream->posted = false;
}

// Lets go of a stream whose last event has been sent.
static void retire(step_loop *loop, brisk_stream *stream) {
    pthread_mutex_lock(&loop->lock);
    unpost(loop, stream);
    stream->retired = true;
    pthread_mutex_unlock(&loop->lock);
    if (stream->chain)
        disk_cache_leave(loop->setup.disk, stream->chain);
    stream_release(stream);
}

static void attend(step_loop *loop, brisk_stream *stream) {
    if (stream->chain)
        disk_cache_follow(loop->setup.disk, stream->chain);
    if (!atomic_load(&stream->cancelled)) {
        generation_schedule(stream->work, loop->steps.tools.queue);
        return;
    }
    error_set(&loop->steps.failure, BRISK_CANCELLED, "the request was cancelled");
    generation_end(stream->work, loop->steps.tools.queue, &loop->steps.failure);
    retire(loop, stream);
}

// The lock must be held.
static void publish_stats(step_loop *loop) {
    brisk_stats *stats = &loop->steps.tools.stats;
    stats->running_sequences = scheduler_running_count(loop->steps.tools.queue);
    stats->waiting_sequences = scheduler_waiting_count(loop->steps.tools.queue);
    stats->pages_in_use = stats->pages - cache_available_pages(loop->steps.pool);
    loop->published = *stats;
}

// If idle, waits for something to do. Returns false when it is time to stop. Streams posted
// meanwhile wait for the next call, so that a flood of them cannot hold up the steps.
static bool read_inbox(step_loop *loop, bool idle) {
    pthread_mutex_lock(&loop->lock);
    publish_stats(loop);
    while (idle && loop->phase == LOOP_RUNNING && loop->inbox_count == 0 && !loop->disk_has_news)
        pthread_cond_wait(&loop->changed, &loop->lock);
    loop->disk_has_news = false;
    if (loop->forgets)
        cache_forget(loop->steps.pool);
    loop->forgets = false;
    bool running = loop->phase == LOOP_RUNNING;
    for (int32_t left = loop->inbox_count; left > 0; left--) {
        brisk_stream *stream = TAILQ_FIRST(&loop->inbox);
        unpost(loop, stream);
        pthread_mutex_unlock(&loop->lock);
        attend(loop, stream);
        pthread_mutex_lock(&loop->lock);
    }
    pthread_mutex_unlock(&loop->lock);
    return running;
}

// ---- Steps ----

// The pages of a failed step hold anything, so all who may share them fail, and the cache empties.
static void fail_running(step_loop *loop) {
    if (!loop->steps.tools.stats.device_lost)
        log_error("a step failed: %s", loop->steps.failure.message);
    // Before any request fails, so that its client finds the health check agreeing.
    loop->steps.tools.stats.device_lost = stepper_lost_device(&loop->steps);
    pthread_mutex_lock(&loop->lock);
    publish_stats(loop);
    pthread_mutex_unlock(&loop->lock);
    for (sequence *line; (line = scheduler_oldest(loop->steps.tools.queue));) {
        generation *work = generation_of(line);
        generation_end(work, loop->steps.tools.queue, &loop->steps.failure);
        retire(loop, generation_owner(work));
    }
    cache_forget(loop->steps.pool);
}

// Returns whether there was anything to compute.
static bool step(step_loop *loop) {
    step_result result = stepper_run(&loop->steps);
    // Only now, since a later output may have been another choice of the same stream.
    for (int32_t i = 0; i < loop->steps.ended_count; i++)
        retire(loop, generation_owner(loop->steps.ended[i]));
    if (result == STEP_FAILED)
        fail_running(loop);
    return result != STEP_IDLE;
}

// Returns whether there is more to do without waiting.
static bool take_turn(step_loop *loop) {
    bool stepped = scheduler_has_work(loop->steps.tools.queue) && step(loop);
    bool reading = loop->setup.disk && disk_cache_work(loop->setup.disk);
    return scheduler_has_work(loop->steps.tools.queue) && (stepped || !reading);
}

// ---- The thread ----

static bool start_disk(step_loop *loop) {
    disk_cache_setup setup = {
        .files = loop->setup.loaded->files,
        .forward = &loop->setup.loaded->forward,
        .config = &loop->setup.config,
        .device = loop->steps.device,
        .pool = loop->steps.pool,
        .wake = post_disk_news,
        .user = loop,
    };
    const vision_model *eyes = loop->setup.loaded->eyes;
    if (eyes) {
        setup.tower_files = eyes->files;
        setup.tower = &eyes->tower;
        setup.tower_device = picture_encoder_backend(loop->steps.encoder);
    }
    return disk_cache_start(loop->setup.disk, &setup, &loop->steps.failure);
}

static bool open_parts(step_loop *loop) {
    bool opened = stepper_open(&loop->steps, &loop->setup);
    loop->steps.tools.stats = loop->published;
    return opened && (!loop->setup.disk || start_disk(loop));
}

static void close_parts(step_loop *loop) {
    if (loop->setup.disk)
        disk_cache_stop(loop->setup.disk);
    stepper_close(&loop->steps);
}

static void set_phase(step_loop *loop, loop_phase phase) {
    pthread_mutex_lock(&loop->lock);
    loop->phase = phase;
    pthread_cond_signal(&loop->changed);
    pthread_mutex_unlock(&loop->lock);
}

static void *run_loop(void *argument) {
    step_loop *loop = argument;
    bool opened = open_parts(loop);
    set_phase(loop, opened ? LOOP_RUNNING : LOOP_FAILED);
    for (bool idle = true; opened && read_inbox(loop, idle);)
        idle = !take_turn(loop);
    close_parts(loop);
    return NULL;
}

static bool wait_until_open(step_loop *loop, brisk_error *error) {
    pthread_mutex_lock(&loop->lock);
    while (loop->phase == LOOP_OPENING)
        pthread_cond_wait(&loop->changed, &loop->lock);
    bool opened = loop->phase == LOOP_RUNNING;
    pthread_mutex_unlock(&loop->lock);
    if (opened)
        return true;
    pthread_join(loop->thread, NULL);
    if (error)
        *error = loop->steps.failure;
    return false;
}

static void free_loop(step_loop *loop) {
    pthread_cond_destroy(&loop->changed);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}

step_loop *step_loop_start(const step_setup *setup, brisk_error *error) {
    step_loop *loop = malloc(sizeof *loop);
    if (!loop) {
        error_no_memory(error);
        return NULL;
    }
    *loop = (step_loop){.setup = *setup};
    loop->published = (brisk_stats){
        .max_running_sequences = setup->config.max_outputs,
        .page_tokens = KV_PAGE_TOKENS,
        .pages = setup->config.kv_pages,
    };
    pthread_mutex_init(&loop->lock, NULL);
    pthread_cond_init(&loop->changed, NULL);
    TAILQ_INIT(&loop->inbox);
    if (thread_start(&loop->thread, "brisk-step", run_loop, loop, error) &&
        wait_until_open(loop, error))
        return loop;
    free_loop(loop);
    return NULL;
}

void step_loop_stop(step_loop *loop) {
    if (!loop)
        return;
    set_phase(loop, LOOP_STOPPING);
    pthread_join(loop->thread, NULL);
    free_loop(loop);
}

const backend *step_loop_backend(const step_loop *loop) {
    return loop->steps.device;
}

void step_loop_forget(step_loop *loop) {
    pthread_mutex_lock(&loop->lock);
    loop->forgets = true;
    pthread_mutex_unlock(&loop->lock);
}

brisk_stats step_loop_stats(step_loop *loop) {
    pthread_mutex_lock(&loop->lock);
    brisk_stats stats = loop->published;
    pthread_mutex_unlock(&loop->lock);
    return stats;
}
