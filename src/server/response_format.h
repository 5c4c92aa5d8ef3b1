// The fields that hold a reply to JSON: OpenAI's `response_format` and llama-server's
// `json_schema`.
#pragma once

#include "server/json_read.h"

typedef struct response_format {
    json_object *schema; // owned; NULL if the reply is free
    bool strict;
} response_format;

bool response_format_read(const field *body, response_format *out);
// A new reference to the field's schema or, if it is absent, that of any object. NULL on failure.
json_object *response_format_schema(const field *schema);
