// Asks a model one question and prints the answer as it comes: chat MODEL QUESTION
#include <stdio.h>
#include <string.h>

#include <brisk.h>

static bool print_reply(brisk_stream *stream, brisk_error *error) {
    for (;;) {
        const brisk_event *event = brisk_stream_next(stream, -1);
        if (event->kind == BRISK_EVENT_ERROR) {
            *error = *event->error;
            return false;
        }
        if (event->kind == BRISK_EVENT_DONE) {
            putchar('\n');
            return true;
        }
        fwrite(event->text, 1, event->text_length, stdout);
        fflush(stdout);
    }
}

static bool ask(brisk_engine *engine, const char *question, brisk_error *error) {
    brisk_chat *chat = brisk_chat_new();
    brisk_stream *stream = NULL;
    if (chat && brisk_chat_add(chat, "user", question, strlen(question), error)) {
        brisk_request request;
        brisk_request_init(engine, &request, sizeof request);
        request.chat = chat;
        request.max_tokens = 256;
        stream = brisk_submit(engine, &request, error);
    }
    brisk_chat_free(chat);
    bool answered = stream && print_reply(stream, error);
    brisk_stream_close(stream);
    return answered;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", argv[0]);
        return 2;
    }
    brisk_error error = {.message = "out of memory"};
    brisk_engine *engine = brisk_engine_open(argv[1], NULL, &error);
    bool answered = engine && ask(engine, argv[2], &error);
    if (!answered)
        fprintf(stderr, "%s\n", error.message);
    brisk_engine_close(engine);
    return answered ? 0 : 1;
}
