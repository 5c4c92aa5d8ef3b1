// Asks a model about images, and writes what it saw and its likeliest first tokens:
//
//     i32 count, i32 tokens[count], f32 rows[image tokens][width], i32 top[20], f32 logprobs[20]
//
//     vision KERNELS MODEL PART...
//
// KERNELS is a kernel set or "auto". A part is text, @FILE for an image, or :ROLE to begin a
// message.
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "engine/engine.h"

static bool add_part(brisk_chat *chat, const char *part, brisk_error *error) {
    if (*part == ':')
        return brisk_chat_add(chat, part + 1, NULL, 0, error);
    if (*part != '@')
        return brisk_chat_add_text(chat, part, strlen(part), error);
    size_t length;
    char *bytes = file_read(part + 1, &length, error);
    bool added = bytes && brisk_chat_add_image(chat, bytes, length, error);
    free(bytes);
    return added;
}

// The images have been encoded by now, so the same request finds their rows.
static bool write_prompt(const brisk_engine *engine, const brisk_request *request,
                         brisk_error *error) {
    checked_request checked;
    bool ok = request_check(&engine->rules, request, &checked, error);
    const token_list *tokens = &checked.prompt.tokens;
    if (ok) {
        fwrite(&(int32_t){(int32_t)tokens->count}, sizeof(int32_t), 1, stdout);
        fwrite(tokens->ids, sizeof(int32_t), tokens->count, stdout);
    }
    for (size_t i = 0; ok && i < tokens->count; i++)
        if (tokens->ids[i] < 0)
            fwrite(checked.pictures.inputs[i], sizeof(float),
                   (size_t)vision_input_width(&engine->loaded->forward), stdout);
    checked_request_free(&checked);
    return ok;
}

static bool ask(brisk_engine *engine, const brisk_chat *chat, brisk_error *error) {
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.chat = chat;
    request.max_tokens = 1;
    request.logprobs = true;
    request.top_logprobs = SAMPLER_MAX_TOP_LOGPROBS;
    brisk_stream *stream = brisk_submit(engine, &request, error);
    const brisk_event *event = stream ? brisk_stream_next(stream, -1) : NULL;
    if (event && event->error)
        *error = *event->error;
    bool ok = event && !event->error && write_prompt(engine, &request, error);
    if (ok) {
        fwrite(event->top_tokens, sizeof(int32_t), event->top_count, stdout);
        fwrite(event->top_logprobs, sizeof(float), event->top_count, stdout);
    }
    brisk_stream_close(stream);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    brisk_options options;
    brisk_options_init(&options, sizeof options);
    options.kernels = strcmp(argv[1], "auto") == 0 ? NULL : argv[1];
    brisk_error error = {.message = "out of memory"};
    const char *most_tokens = getenv("LLAMA_ARG_IMAGE_MAX_TOKENS"); // as the server does
    options.max_image_tokens = most_tokens ? (int32_t)strtol(most_tokens, NULL, 10) : 0;
    brisk_engine *engine = brisk_engine_open(argv[2], &options, &error);
    brisk_chat *chat = brisk_chat_new();
    bool ok = engine && chat;
    for (int i = 3; ok && i < argc; i++)
        ok = add_part(chat, argv[i], &error);
    ok = ok && ask(engine, chat, &error);
    brisk_chat_free(chat);
    brisk_engine_close(engine);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
