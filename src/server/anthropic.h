// Anthropic's Messages API.
#pragma once

#include "server/conversation.h"

bool anthropic_serve_messages(exchange *call, brisk_error *error);
bool anthropic_serve_count(exchange *call, brisk_error *error);
error_writer anthropic_write_error;

// ---- Between its files ----

// Reads `system` and `messages`.
bool anthropic_read_history(const exchange *call, const field *body, brisk_chat *chat);

void anthropic_write_whole(reply *answer, buffer *out);
void anthropic_write_piece(reply *answer, size_t index, buffer *out);
void anthropic_write_end(const reply *answer, buffer *out);
void anthropic_write_failure(reply *answer, buffer *out);
