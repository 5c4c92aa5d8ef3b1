// What the routes for embeddings and reranking share: their inputs, and waiting for the engine.
#pragma once

#include "server/http.h"
#include "server/json_read.h"

typedef struct embed_call {
    exchange *call;
    brisk_embed_request request;
    // What the request points to. Texts stay in the JSON.
    const char **texts;
    int32_t **tokens;
    size_t *lengths;

    int bell;
    brisk_embedding *running;
    const brisk_embed_result *result;
} embed_call;

// Checks the engine's task, and reads truncate_prompt_tokens. Free *self whatever the result.
bool embed_call_init(embed_call *self, exchange *call, brisk_task task, const field *body);
void embed_call_free(embed_call *self);

// Makes room for so many inputs, which the next two functions add in order.
bool embed_call_reserve(embed_call *self, size_t count, brisk_error *error);
void embed_call_add_text(embed_call *self, const field *string);
bool embed_call_add_tokens(embed_call *self, const field *array);

// Sets result, unless the client has gone, which cancels the request.
bool embed_call_run(embed_call *self, brisk_error *error);
// The members "model" and "usage".
void embed_call_write_totals(const embed_call *self, buffer *out);
