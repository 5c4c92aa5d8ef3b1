// libcurl is handed the very URL object that was checked, and never follows a redirect itself.
#include "server/image_fetch.h"

#include <curl/curl.h>
#include <strings.h>

#include "base/clock.h"
#include "base/net.h"

enum { MAX_BYTES = 32 << 20, MAX_SECONDS = 20, MAX_REDIRECTS = 5 };

// ---- Hosts ----

// A part that is missing is NULL.
typedef struct address {
    CURLU *url;
    char *scheme;
    char *host;
    char *port;
} address;

static bool address_parse(address *out, const char *text) {
    *out = (address){.url = curl_url()};
    if (!out->url ||
        curl_url_set(out->url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return false;
    curl_url_get(out->url, CURLUPART_SCHEME, &out->scheme, 0);
    curl_url_get(out->url, CURLUPART_HOST, &out->host, 0);
    curl_url_get(out->url, CURLUPART_PORT, &out->port, CURLU_DEFAULT_PORT);
    return out->scheme != NULL;
}

static void address_free(address *place) {
    curl_free(place->scheme);
    curl_free(place->host);
    curl_free(place->port);
    curl_url_cleanup(place->url);
}

// Read as a URL with the same scheme, an entry with no port gets that scheme's own.
static bool parse_entry(address *out, const char *scheme, const char *entry) {
    buffer url = {0};
    buffer_printf(&url, "%s://%s", scheme, entry);
    bool parsed = address_parse(out, url.failed ? "" : url.data);
    buffer_free(&url);
    return parsed && out->host && out->port;
}

bool image_fetch_prepare(const http_site *site, brisk_error *error) {
    for (size_t i = 0; i < site->image_host_count; i++) {
        const char *entry = site->image_hosts[i];
        address allowed;
        bool valid = parse_entry(&allowed, "http", entry) && !strpbrk(entry, "/@?#*, ");
        address_free(&allowed);
        if (!valid)
            return error_field(error, "--image-host",
                               "--image-host takes one HOST or HOST:PORT, such as example.com, "
                               "not '%.200s'",
                               entry);
    }
    return site->image_host_count == 0 || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           error_set(error, BRISK_IO_ERROR, "cannot start libcurl");
}

static bool is_allowed(const http_site *site, const address *place) {
    bool found = false;
    for (size_t i = 0; !found && i < site->image_host_count; i++) {
        address allowed;
        found = parse_entry(&allowed, place->scheme, site->image_hosts[i]) &&
                strcasecmp(allowed.host, place->host) == 0 &&
                strcmp(allowed.port, place->port) == 0;
        address_free(&allowed);
    }
    return found;
}

static bool admit(const http_site *site, const char *url, address *place, brisk_error *error) {
    if (!address_parse(place, url))
        return error_field(error, "", "the URL is malformed");
    if (strcmp(place->scheme, "http") != 0 && strcmp(place->scheme, "https") != 0)
        return error_field(error, "", "only http and https URLs are fetched; send a data URL");
    if (!place->host || !place->port)
        return error_no_memory(error);
    if (site->image_host_count == 0)
        return error_field(error, "",
                           "fetching URLs is off; send a data URL, or start the server with "
                           "--image-host %.200s:%s",
                           place->host, place->port);
    return is_allowed(site, place) ||
           error_field(error, "", "no --image-host allows %.200s:%s; send a data URL", place->host,
                       place->port);
}

// ---- Transfers ----

typedef struct transfer {
    image_fetcher *fetcher;
    CURL *curl;
    buffer *body;
} transfer;

static size_t on_body(char *bytes, size_t size, size_t count, void *user) {
    transfer *state = user;
    state->fetcher->received += size * count;
    if (state->fetcher->received > MAX_BYTES)
        return 0;
    buffer_append(state->body, bytes, size * count);
    return state->body->failed ? 0 : size * count;
}

// Gives up if the client has gone or the server is stopping.
static int on_progress(void *user, curl_off_t total, curl_off_t done, curl_off_t to_send,
                       curl_off_t sent) {
    (void)total, (void)done, (void)to_send, (void)sent;
    const exchange *call = ((const transfer *)user)->fetcher->call;
    return net_wait(call->socket, -1, call->site->stop_alarm, 0) != NET_NOTHING;
}

static CURLcode perform(transfer *state, CURLU *url) {
    CURL *curl = state->curl;
    long left_ms = (long)((MAX_SECONDS - state->fetcher->seconds) * 1e3);
    if (left_ms <= 0)
        return CURLE_OPERATION_TIMEDOUT;
    curl_easy_setopt(curl, CURLOPT_CURLU, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "brisk/" BRISK_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, left_ms);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)MAX_BYTES);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, state);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, state);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    double started = clock_seconds();
    CURLcode result = curl_easy_perform(curl);
    state->fetcher->seconds += clock_seconds() - started;
    return result;
}

// Sets *redirect, which the transfer owns, if there is one.
static bool check_outcome(const transfer *state, CURLcode result, char **redirect,
                          brisk_error *error) {
    long status = 0;
    curl_easy_getinfo(state->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(state->curl, CURLINFO_REDIRECT_URL, redirect);
    if (state->body->failed)
        return error_no_memory(error);
    if (result == CURLE_ABORTED_BY_CALLBACK)
        return error_set(error, BRISK_CANCELLED, "the server is stopping, or the client left");
    if (result == CURLE_FILESIZE_EXCEEDED || state->fetcher->received > MAX_BYTES)
        return error_field(error, "", "a request's downloads are limited to %d MiB",
                           MAX_BYTES >> 20);
    if (result == CURLE_OPERATION_TIMEDOUT)
        return error_field(error, "", "a request's downloads are limited to %d seconds",
                           MAX_SECONDS);
    if (result != CURLE_OK && result != CURLE_HTTP_RETURNED_ERROR)
        return error_field(error, "", "%s", curl_easy_strerror(result));
    return status == MHD_HTTP_OK || (result == CURLE_OK && *redirect) ||
           error_field(error, "", "the host answered HTTP %ld", status);
}

static bool fetch(image_fetcher *fetcher, const char *url, int redirects, buffer *out,
                  brisk_error *error) {
    if (redirects > MAX_REDIRECTS)
        return error_field(error, "", "it redirects more than %d times", MAX_REDIRECTS);
    address place;
    transfer state = {fetcher, .body = out};
    char *redirect = NULL;
    buffer_truncate(out, 0);
    bool ok = admit(fetcher->call->site, url, &place, error) ||
              (redirects > 0 && error_prefix(error, "after a redirect"));
    state.curl = ok ? curl_easy_init() : NULL;
    ok = ok && (state.curl || error_no_memory(error)) &&
         check_outcome(&state, perform(&state, place.url), &redirect, error) &&
         (!redirect || fetch(fetcher, redirect, redirects + 1, out, error));
    curl_easy_cleanup(state.curl);
    address_free(&place);
    return ok;
}

bool image_fetch(image_fetcher *fetcher, const char *url, buffer *out, brisk_error *error) {
    return fetch(fetcher, url, 0, out, error);
}
