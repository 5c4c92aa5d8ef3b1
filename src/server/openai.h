// OpenAI's API: its routes, and the parts that chat and text completions share.
#pragma once

#include "server/reply.h"

bool openai_serve_chat(exchange *call, brisk_error *error);
bool openai_serve_completions(exchange *call, brisk_error *error);
error_writer openai_write_error;

bool openai_read_stream_options(const field *body, reply *answer);

// What tells one kind of reply object from another.
typedef struct openai_shape {
    const char *id_prefix;
    const char *object;
    // Writes a choice's members other than its index and finish reason.
    void (*write_content)(const reply *answer, choice *part, buffer *out);
} openai_shape;

void openai_write_whole(const openai_shape *shape, reply *answer, buffer *out);
void openai_write_chunk(const openai_shape *shape, const reply *answer, size_t index, choice *part,
                        buffer *out);
void openai_write_end(const openai_shape *shape, const reply *answer, buffer *out);
