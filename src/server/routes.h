// The route table.
#pragma once

#include "server/http.h"

typedef void error_writer(buffer *out, unsigned status, const brisk_error *error);

typedef struct route {
    const char *method; // a POST's body must be a JSON object
    const char *path;   // a last '*' stands for any ending
    bool (*handle)(exchange *call, brisk_error *error);
    error_writer *write_error; // in the dialect's shape; NULL for OpenAI's
    bool generates;            // or prepares to, so an embedding model refuses it
    bool needs_no_key;
    bool is_scraped;     // so --public-metrics lifts the need
    bool needs_no_model; // so it is served during the load, when call->engine is NULL
    bool ignores_load;   // so it is served past the limit on connections, and during a drain
} route;

// A browser's question, on any path, of whether a page of another origin may send a request.
extern const route preflight_route;

// A route with this path, preferring one that takes the method; NULL if there is none.
const route *route_find(const char *method, const char *path);
bool route_takes(const route *entry, const char *method);
// entry may be NULL.
error_writer *route_error_writer(const route *entry);
