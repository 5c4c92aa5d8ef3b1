// Where an OpenAI-compatible server's routes are, from any of the ways that people write its URL.
#pragma once

#include "base/error.h"

typedef struct server_routes {
    char *models;
    char *completions;
    char *chat;
    char *shown;    // the base, without a password or a query
    bool chat_only; // the URL named the chat route
} server_routes;

// Free them even after a failure.
bool server_routes_parse(const char *text, server_routes *out, brisk_error *error);
void server_routes_free(server_routes *routes);
