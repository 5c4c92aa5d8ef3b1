// llama-server's own API.
#pragma once

#include "server/routes.h"

bool llama_serve_completion(exchange *call, brisk_error *error);
bool llama_serve_infill(exchange *call, brisk_error *error);
bool llama_serve_tokenize(exchange *call, brisk_error *error);
bool llama_serve_detokenize(exchange *call, brisk_error *error);
bool llama_serve_apply_template(exchange *call, brisk_error *error);
bool llama_serve_props(exchange *call, brisk_error *error);
bool llama_serve_slots(exchange *call, brisk_error *error);
error_writer llama_write_error;

// An object with one string.
bool llama_reply_with_text(exchange *call, const char *key, const char *text, size_t length,
                           brisk_error *error);
// An object of the request's settings, under llama-server's names.
void llama_write_settings(const brisk_engine *engine, const brisk_request *settings, buffer *out);
