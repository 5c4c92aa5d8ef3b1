// The public request and stream functions, which run on the callers' threads.
#include <stdlib.h>

#include "engine/engine.h"
#include "engine/sized.h"

void brisk_request_init(const brisk_engine *engine, brisk_request *request, size_t size) {
    brisk_request defaults = request_defaults(&engine->rules);
    sized_write(request, size, &defaults, sizeof defaults);
}

brisk_stream *brisk_submit(brisk_engine *engine, const brisk_request *request, brisk_error *error) {
    if (!engine_does(engine, BRISK_TASK_GENERATE, error))
        return NULL;
    brisk_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        error_no_memory(error);
        return NULL;
    }
    stream->work = generation_new(&engine->rules, request, stream, error);
    if (!stream->work) {
        free(stream);
        return NULL;
    }
    stream->loop = engine->loop;
    atomic_init(&stream->holders, 2);
    atomic_init(&stream->cancelled, false);
    step_loop_submit(stream);
    return stream;
}

const brisk_event *brisk_stream_next(brisk_stream *stream, int timeout_ms) {
    bool made_room;
    const brisk_event *event =
        event_queue_next(generation_events(stream->work), timeout_ms, &made_room);
    if (made_room)
        step_loop_post(stream);
    return event;
}

void brisk_stream_set_notify(brisk_stream *stream, void (*notify)(void *user), void *user) {
    event_queue_set_notify(generation_events(stream->work), notify, user);
}

void brisk_stream_cancel(brisk_stream *stream) {
    atomic_store(&stream->cancelled, true);
    step_loop_post(stream);
}

void brisk_stream_close(brisk_stream *stream) {
    if (!stream)
        return;
    brisk_stream_set_notify(stream, NULL, NULL);
    brisk_stream_cancel(stream);
    stream_release(stream);
}

void brisk_embed_request_init(brisk_embed_request *request, size_t size) {
    brisk_embed_request defaults = embed_request_defaults();
    sized_write(request, size, &defaults, sizeof defaults);
}

brisk_embedding *brisk_embed(brisk_engine *engine, const brisk_embed_request *request,
                             brisk_error *error) {
    brisk_embed_request given = embed_request_defaults();
    if (!sized_read(&given, sizeof given, request, "brisk_embed_request", error) ||
        !engine_does(engine, given.query ? BRISK_TASK_RERANK : BRISK_TASK_EMBED, error))
        return NULL;
    return embedder_submit(engine->embedding_loop, &given, error);
}
