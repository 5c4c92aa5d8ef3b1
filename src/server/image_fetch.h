// Downloading a request's images, from the hosts that the operator allows and no others.
#pragma once

#include "server/http.h"

// The limits are for all of a request's images together. Set `call`, and zero the rest.
typedef struct image_fetcher {
    const exchange *call;
    size_t received;
    double seconds;
} image_fetcher;

// Checks the site's hosts and readies libcurl. Call it once, before any request.
bool image_fetch_prepare(const http_site *site, brisk_error *error);
// Fills an empty buffer, which the caller frees either way. A failure's message reads well after
// "cannot be fetched: ".
bool image_fetch(image_fetcher *fetcher, const char *url, buffer *out, brisk_error *error);
