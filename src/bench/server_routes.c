#include "bench/server_routes.h"

#include <curl/curl.h>
#include <stdio.h>

enum { MAX_PATH_BYTES = 2048 };

static bool cut_suffix(char *text, const char *suffix) {
    size_t length = strlen(text), cut = strlen(suffix);
    bool found = length >= cut && strcmp(text + length - cut, suffix) == 0;
    if (found)
        text[length - cut] = '\0';
    return found;
}

static bool copy_part(CURLU *url, CURLUPart which, char *out, size_t size) {
    char *part = NULL;
    bool copied = curl_url_get(url, which, &part, 0) == CURLUE_OK &&
                  (size_t)snprintf(out, size, "%s", part) < size;
    curl_free(part);
    return copied;
}

static bool make_route(CURLU *url, const char *base, const char *route, char **out) {
    char path[2 * MAX_PATH_BYTES];
    snprintf(path, sizeof path, "%s%s", base, route);
    return curl_url_set(url, CURLUPART_PATH, path, 0) == CURLUE_OK &&
           curl_url_get(url, CURLUPART_URL, out, 0) == CURLUE_OK;
}

static bool make_routes(CURLU *url, char *path, server_routes *out) {
    while (cut_suffix(path, "/"))
        continue;
    out->chat_only = cut_suffix(path, "/chat/completions");
    bool names_route = out->chat_only || cut_suffix(path, "/completions");
    const char *base = *path || names_route ? path : "/v1";
    if (!make_route(url, base, "/models", &out->models) ||
        !make_route(url, base, "/completions", &out->completions) ||
        !make_route(url, base, "/chat/completions", &out->chat))
        return false;
    static const CURLUPart secrets[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                        CURLUPART_FRAGMENT};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        curl_url_set(url, secrets[i], NULL, 0);
    return make_route(url, *base ? base : "/", "", &out->shown);
}

bool server_routes_parse(const char *text, server_routes *out, brisk_error *error) {
    *out = (server_routes){0};
    CURLU *url = curl_url();
    char scheme[8], path[MAX_PATH_BYTES];
    bool valid = url && curl_url_set(url, CURLUPART_URL, text, CURLU_GUESS_SCHEME) == CURLUE_OK &&
                 copy_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) &&
                 (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0) &&
                 copy_part(url, CURLUPART_PATH, path, sizeof path) && make_routes(url, path, out);
    curl_url_cleanup(url);
    return valid || error_field(error, "--url",
                                "--url takes an http or https address, such as "
                                "http://127.0.0.1:8080/v1");
}

void server_routes_free(server_routes *routes) {
    curl_free(routes->models);
    curl_free(routes->completions);
    curl_free(routes->chat);
    curl_free(routes->shown);
}
