// Shared steps of the engine's tests.
#include "support/transcript.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/engine.h"
#include "support/byte_model.h"
#include "support/fake_backend.h"

char model_path[1024];
static char folder[1000];

int write_model(void **state) {
    (void)state;
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/brisk-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(folder))
        return 1;
    snprintf(model_path, sizeof model_path, "%s/bytes.gguf", folder);
    return !byte_model_write(model_path);
}

int remove_model(void **state) {
    (void)state;
    return unlink(model_path) || rmdir(folder);
}

int open_fake_engine(void **state) {
    brisk_error error;
    *state = engine_open_on(&fake_backend, model_path, NULL, &error);
    if (!*state)
        fprintf(stderr, "%s\n", error.message);
    return *state == NULL;
}

int close_engine(void **state) {
    brisk_engine_close(*state);
    return 0;
}

brisk_request text_request(const brisk_engine *engine, const char *text, int32_t tokens) {
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.text = text;
    request.text_length = strlen(text);
    request.max_tokens = tokens;
    request.ignore_eos = true;
    request.logprobs = true;
    request.seed = 7;
    return request;
}

static void record(transcript_choice *out, const brisk_event *event) {
    memcpy(out->text + out->text_length, event->text, event->text_length + 1);
    out->text_length += event->text_length;
    out->finish = event->finish;
    if (event->stop_string)
        snprintf(out->stop_string, sizeof out->stop_string, "%s", event->stop_string);
    if (event->kind == BRISK_EVENT_TOKEN) {
        out->tokens[out->count] = event->token;
        out->logprobs[out->count++] = event->logprob;
    }
}

void transcript_read(transcript *out, brisk_stream *stream) {
    memset(out, 0, sizeof *out);
    const brisk_event *event = brisk_stream_next(stream, -1);
    for (; event->kind == BRISK_EVENT_TOKEN || event->kind == BRISK_EVENT_FINISH;
         event = brisk_stream_next(stream, -1))
        record(&out->choices[event->choice], event);
    if (event->kind == BRISK_EVENT_DONE)
        out->usage = *event->usage;
    else
        out->error = *event->error;
    brisk_stream_close(stream);
}

void transcript_run(transcript *out, brisk_engine *engine, const brisk_request *request) {
    brisk_stream *stream = brisk_submit(engine, request, &out->error);
    if (stream)
        transcript_read(out, stream);
}
