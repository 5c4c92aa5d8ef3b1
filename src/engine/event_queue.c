// The writer fills one tray while the reader empties the other, and the reader swaps them. So the
// reader seldom takes the lock, and the trays' memory is used over and over.
#include "engine/event_queue.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/thread.h"

enum { TYPICAL_TEXT_BYTES = 16 };

typedef struct stored_event {
    brisk_event event; // its pointers to text and logprobs are set as it is read
    size_t text_start;
    token_logprobs logprobs;
} stored_event;

typedef struct tray {
    stored_event *events;
    size_t count;
    size_t capacity;
    buffer text;
} tray;

struct event_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    tray filling;
    bool reader_missed; // the reader found nothing, and is owed a notification
    bool ended;         // after which the next three do not change
    brisk_event last;
    brisk_usage usage;
    brisk_error failure;

    // Apart from the main lock, since notify may take one that the reader holds while reading.
    pthread_mutex_t notify_lock;
    void (*notify)(void *user);
    void *notify_user;

    // The reader's own.
    tray reading;
    size_t read_count;
};

// Once the queue is full, each choice can add a token and a finish before it pauses.
static bool tray_init(tray *out, int32_t choices) {
    size_t most = EVENT_QUEUE_LIMIT + 2 * (size_t)choices;
    return ARRAY_RESERVE(out->events, out->capacity, most) &&
           buffer_reserve(&out->text, most * TYPICAL_TEXT_BYTES);
}

static void tray_free(tray *events) {
    free(events->events);
    buffer_free(&events->text);
}

event_queue *event_queue_new(int32_t choices) {
    event_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return NULL;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_mutex_init(&queue->notify_lock, NULL);
    condition_init(&queue->changed);
    if (tray_init(&queue->filling, choices) && tray_init(&queue->reading, choices))
        return queue;
    event_queue_free(queue);
    return NULL;
}

void event_queue_free(event_queue *queue) {
    if (!queue)
        return;
    tray_free(&queue->filling);
    tray_free(&queue->reading);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->notify_lock);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

static void unlock_and_wake(event_queue *queue) {
    bool owed = queue->reader_missed;
    queue->reader_missed = false;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
    if (!owed)
        return;
    pthread_mutex_lock(&queue->notify_lock);
    if (queue->notify)
        queue->notify(queue->notify_user);
    pthread_mutex_unlock(&queue->notify_lock);
}

static bool tray_add(tray *out, const brisk_event *event, const token_logprobs *logprobs) {
    size_t text_start = out->text.length;
    buffer_append(&out->text, event->text, event->text_length);
    buffer_append_char(&out->text, '\0');
    if (out->text.failed || !ARRAY_RESERVE(out->events, out->capacity, out->count + 1))
        return false;
    stored_event *stored = &out->events[out->count++];
    stored->event = *event;
    stored->text_start = text_start;
    if (logprobs) {
        stored->logprobs = *logprobs;
        stored->event.logprob = logprobs->chosen;
        stored->event.top_count = logprobs->top_count;
    }
    return true;
}

bool event_queue_push(event_queue *queue, const brisk_event *event, const token_logprobs *logprobs,
                      bool *full) {
    pthread_mutex_lock(&queue->lock);
    bool added = tray_add(&queue->filling, event, logprobs);
    *full = queue->filling.count >= EVENT_QUEUE_LIMIT;
    unlock_and_wake(queue);
    return added;
}

void event_queue_end(event_queue *queue, const brisk_usage *usage, const brisk_error *failure) {
    pthread_mutex_lock(&queue->lock);
    queue->usage = *usage;
    queue->last = (brisk_event){.kind = BRISK_EVENT_DONE, .text = "", .usage = &queue->usage};
    if (failure) {
        queue->failure = *failure;
        queue->last.kind = BRISK_EVENT_ERROR;
        queue->last.error = &queue->failure;
    }
    queue->ended = true;
    unlock_and_wake(queue);
}

static void wait_for_event(event_queue *queue, int timeout_ms) {
    double deadline = timeout_ms > 0 ? clock_seconds() + timeout_ms / 1000.0 : 0;
    while (timeout_ms != 0 && queue->filling.count == 0 && !queue->ended) {
        if (timeout_ms < 0)
            pthread_cond_wait(&queue->changed, &queue->lock);
        else if (!condition_wait_until(&queue->changed, &queue->lock, deadline))
            return;
    }
}

// Returns whether the queue has ended.
static bool swap_trays(event_queue *queue, int timeout_ms) {
    tray emptied = queue->reading;
    emptied.count = 0;
    buffer_truncate(&emptied.text, 0);
    queue->read_count = 0;

    pthread_mutex_lock(&queue->lock);
    wait_for_event(queue, timeout_ms);
    queue->reading = queue->filling;
    queue->filling = emptied;
    queue->reader_missed = queue->reading.count == 0;
    bool ended = queue->ended;
    pthread_mutex_unlock(&queue->lock);
    return ended;
}

const brisk_event *event_queue_next(event_queue *queue, int timeout_ms, bool *made_room) {
    *made_room = false;
    if (queue->read_count == queue->reading.count) {
        bool ended = swap_trays(queue, timeout_ms);
        if (queue->reading.count == 0)
            return ended ? &queue->last : NULL;
        *made_room = queue->reading.count >= EVENT_QUEUE_LIMIT;
    }
    stored_event *stored = &queue->reading.events[queue->read_count++];
    stored->event.text = queue->reading.text.data + stored->text_start;
    stored->event.top_tokens = stored->logprobs.top_tokens;
    stored->event.top_logprobs = stored->logprobs.top_logprobs;
    return &stored->event;
}

void event_queue_set_notify(event_queue *queue, void (*notify)(void *user), void *user) {
    pthread_mutex_lock(&queue->notify_lock);
    queue->notify = notify;
    queue->notify_user = user;
    pthread_mutex_unlock(&queue->notify_lock);
}
