// The loop: read the inbox, plan a step, run it, and hand out the logits.
#include "engine/step_loop.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

enum {
    BUSY_PREFILL_SHARE = 8, // of a step's rows: nearly full speed, and a short wait for streams
    MIN_SHARED_TOKENS = 8,  // about what one more pass over the weights costs
};

// Between two steps, pictures are encoded for as long as the first took, and at least for this.
static const double MIN_ENCODING_SECONDS = 0.02;

typedef enum loop_phase { LOOP_OPENING, LOOP_FAILED, LOOP_RUNNING, LOOP_STOPPING } loop_phase;

struct step_loop {
    loop_setup setup;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    loop_phase phase;
    TAILQ_HEAD(, brisk_stream) inbox;
    int32_t inbox_count;
    bool disk_has_news;
    bool forgets; // before it next attends to a stream
    brisk_stats published;

    // The step thread's own.
    backend *device;
    picture_encoder *encoder; // or NULL
    cache *pool;
    scheduler *queue;
    sampler *picker;
    pick_rule *picks;     // of this step
    brisk_stream **ended; // in this step
    double step_seconds;  // of the last forward pass
    brisk_error failure;
    brisk_stats stats;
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
        generation_schedule(stream->work, loop->queue);
        return;
    }
    error_set(&loop->failure, BRISK_CANCELLED, "the request was cancelled");
    generation_end(stream->work, loop->queue, &loop->failure);
    retire(loop, stream);
}

// The lock must be held.
static void publish_stats(step_loop *loop) {
    brisk_stats *stats = &loop->stats;
    stats->running_sequences = scheduler_running_count(loop->queue);
    stats->waiting_sequences = scheduler_waiting_count(loop->queue);
    stats->pages_in_use = stats->pages - cache_available_pages(loop->pool);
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
        cache_forget(loop->pool);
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
    if (!loop->stats.device_lost)
        log_error("a step failed: %s", loop->failure.message);
    // Before any request fails, so that its client finds the health check agreeing.
    loop->stats.device_lost =
        loop->device->lost || (loop->encoder && picture_encoder_backend(loop->encoder)->lost);
    pthread_mutex_lock(&loop->lock);
    publish_stats(loop);
    pthread_mutex_unlock(&loop->lock);
    for (sequence *line; (line = scheduler_oldest(loop->queue));) {
        generation *work = generation_of(line);
        generation_end(work, loop->queue, &loop->failure);
        retire(loop, generation_owner(work));
    }
    cache_forget(loop->pool);
}

// Leaves the sampling to a backend that can do it.
static batch with_picks(step_loop *loop, const scheduler_step *step) {
    batch work = step->work;
    if (!loop->device->picked)
        return work;
    work.picks = loop->picks;
    work.continues = work.output_count == scheduler_running_count(loop->queue);
    for (int32_t i = 0; i < work.output_count; i++) {
        bool goes_on;
        loop->picks[i] = generation_pick_rule(step->outputs[i], &goes_on);
        work.continues &= goes_on;
    }
    return work;
}

static void hand_out_logits(step_loop *loop, const scheduler_step *step, float *logits) {
    int32_t ended_count = 0;
    for (int32_t i = 0; i < step->work.output_count; i++) {
        step_output output = {0};
        if (loop->picks[i].top_k > 0)
            output.picked = loop->device->picked[i];
        else
            output.logits = logits + (size_t)i * loop->setup.loaded->forward.vocabulary_size;
        if (generation_advance(step->outputs[i], output, loop->picker, loop->queue))
            loop->ended[ended_count++] = generation_owner(generation_of(step->outputs[i]));
    }
    // Only now, since a later output may have been another choice of the same stream.
    for (int32_t i = 0; i < ended_count; i++)
        retire(loop, loop->ended[i]);
}

static void run_step(step_loop *loop, const scheduler_step *step, double started) {
    batch work = with_picks(loop, step);
    double submitted = clock_seconds();
    float *logits = loop->setup.class->submit(loop->device, &work, &loop->failure)
                        ? loop->setup.class->wait(loop->device, &loop->failure)
                        : NULL;
    if (!logits) {
        fail_running(loop);
        return;
    }
    double forward_seconds = clock_seconds() - submitted;
    for (int32_t i = 0; i < step->work.span_count; i++)
        generation_note_step(step->members[i], submitted, forward_seconds);
    hand_out_logits(loop, step, logits);
    loop->stats.steps++;
    loop->stats.rows += step->work.row_count;
    loop->stats.forward_seconds += forward_seconds;
    loop->stats.host_seconds += clock_seconds() - started - forward_seconds;
    loop->step_seconds = forward_seconds;
}

// Of the sequences that lack a picture, the one whose tile is under way, or else the oldest.
static sequence *next_to_encode(const step_loop *loop, const scheduler_step *step) {
    sequence *chosen = NULL;
    for (int32_t i = 0; i < step->unready_count; i++) {
        const picture *missing = generation_missing_picture(step->unready[i]);
        if (missing && (!chosen || missing == picture_encoder_current(loop->encoder)))
            chosen = step->unready[i];
    }
    return chosen;
}

// Returns false if it has failed the running requests.
static bool encode_some(step_loop *loop, const scheduler_step *step) {
    sequence *line = next_to_encode(loop, step);
    if (!line)
        return true;
    picture *missing = generation_missing_picture(line);
    int32_t tiles_before = missing->encoded_tiles;
    double allowed = MAX(step->work.row_count > 0 ? loop->step_seconds : 0, MIN_ENCODING_SECONDS);
    double started = clock_seconds();
    if (!picture_encoder_run(loop->encoder, missing, allowed, &loop->failure)) {
        fail_running(loop);
        return false;
    }
    double seconds = clock_seconds() - started;
    generation_note_encoding(line, started, seconds, missing->encoded_tiles - tiles_before);
    loop->stats.encode_seconds += seconds;
    loop->stats.encoded_tiles += missing->encoded_tiles - tiles_before;
    return true;
}

// Returns whether there was anything to compute.
static bool compute(step_loop *loop) {
    double started = clock_seconds();
    const scheduler_step *step = scheduler_plan(loop->queue);
    double encoded_before = loop->stats.encode_seconds;
    if (encode_some(loop, step) && step->work.row_count > 0)
        run_step(loop, step, started + loop->stats.encode_seconds - encoded_before);
    return step->work.row_count > 0 || step->unready_count > 0;
}

// Returns whether there is more to do without waiting.
static bool take_turn(step_loop *loop) {
    bool stepped = scheduler_has_work(loop->queue) && compute(loop);
    bool reading = loop->setup.disk && disk_cache_work(loop->setup.disk);
    return scheduler_has_work(loop->queue) && (stepped || !reading);
}

// ---- The thread ----

static bool start_disk(step_loop *loop) {
    disk_cache_setup setup = {
        .files = loop->setup.loaded->files,
        .forward = &loop->setup.loaded->forward,
        .config = &loop->setup.config,
        .device = loop->device,
        .pool = loop->pool,
        .wake = post_disk_news,
        .user = loop,
    };
    const vision_model *eyes = loop->setup.loaded->eyes;
    if (eyes) {
        setup.tower_files = eyes->files;
        setup.tower = &eyes->tower;
        setup.tower_device = picture_encoder_backend(loop->encoder);
    }
    return disk_cache_start(loop->setup.disk, &setup, &loop->failure);
}

static bool open_parts(step_loop *loop) {
    scheduler_config limits = {
        .max_rows = loop->setup.config.max_rows,
        .max_running = loop->setup.config.max_outputs,
        .busy_prefill_rows = loop->setup.config.max_rows / BUSY_PREFILL_SHARE,
        .min_shared_tokens = MIN_SHARED_TOKENS,
    };
    loop->pool = cache_new(loop->setup.config.kv_pages, KV_PAGE_TOKENS);
    loop->queue = scheduler_new(&limits, loop->pool);
    loop->picker = sampler_new(loop->setup.loaded->forward.vocabulary_size);
    loop->picks = calloc(loop->setup.config.max_outputs, sizeof *loop->picks);
    loop->ended = calloc(loop->setup.config.max_outputs, sizeof(brisk_stream *));
    if (!loop->pool || !loop->queue || !loop->picker || !loop->picks || !loop->ended)
        return error_no_memory(&loop->failure);
    loop->device =
        loop->setup.class->open(&loop->setup.loaded->forward, &loop->setup.config, &loop->failure);
    const vision_model *eyes = loop->setup.loaded->eyes;
    if (loop->device && eyes)
        loop->encoder = picture_encoder_open(eyes, &loop->setup.tower, &loop->failure);
    return loop->device && (!eyes || loop->encoder) && (!loop->setup.disk || start_disk(loop));
}

static void close_parts(step_loop *loop) {
    if (loop->setup.disk)
        disk_cache_stop(loop->setup.disk);
    if (loop->device)
        loop->setup.class->close(loop->device);
    picture_encoder_close(loop->encoder);
    free(loop->ended);
    free(loop->picks);
    sampler_free(loop->picker);
    scheduler_free(loop->queue);
    cache_free(loop->pool);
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
        *error = loop->failure;
    return false;
}

static void free_loop(step_loop *loop) {
    pthread_cond_destroy(&loop->changed);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}

step_loop *step_loop_start(const loop_setup *setup, brisk_error *error) {
    step_loop *loop = malloc(sizeof *loop);
    if (!loop) {
        error_no_memory(error);
        return NULL;
    }
    *loop = (step_loop){.setup = *setup};
    loop->published = loop->stats = (brisk_stats){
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
    return loop->device;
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
