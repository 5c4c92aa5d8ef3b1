#include "server/access.h"

#include <strings.h>

#include "server/routes.h"

static bool header_is(const exchange *call, const char *name, const char *value) {
    const char *given = http_header(call, name);
    return given && strcasecmp(given, value) == 0;
}

// The reason is in call->refusal.
static bool deny(exchange *call, unsigned status, refusal_kind kind) {
    call->status = status;
    metrics_count_refusal(call->site->figures, kind);
    return false;
}

// ---- Browsers ----

static bool check_host(exchange *call) {
    const char *host = http_header(call, "Host");
    if (!host || origins_have_host(&call->site->pages, host))
        return true;
    error_field(&call->refusal, "",
                "this server does not answer to the name '%.200s'; start it with --allowed-hosts "
                "NAME if it should",
                host);
    buffer_append_text(&call->note, "a foreign Host header; see --allowed-hosts");
    return deny(call, MHD_HTTP_FORBIDDEN, REFUSAL_HOST);
}

// No page can set a Sec- header. It still tells the truth when a proxy has changed Host.
static bool is_own_page(const exchange *call, const char *origin) {
    const char *host = http_header(call, "Host");
    return (host && origin_is_at(origin, host)) || header_is(call, "Sec-Fetch-Site", "same-origin");
}

// A page's images and scripts are fetched with no Origin. So are links, which do no harm.
static bool is_embedded_elsewhere(const exchange *call, const char *method) {
    bool is_foreign = header_is(call, "Sec-Fetch-Site", "cross-site") ||
                      header_is(call, "Sec-Fetch-Site", "same-site");
    bool is_link = strcmp(method, "GET") == 0 && header_is(call, "Sec-Fetch-Dest", "document");
    return is_foreign && !is_link;
}

static bool check_origin(exchange *call, const char *method) {
    const char *origin = http_header(call, "Origin");
    if (origins_have(&call->site->pages, origin ? origin : "")) {
        call->origin = origin;
        return true;
    }
    if (origin ? is_own_page(call, origin) : !is_embedded_elsewhere(call, method))
        return true;
    error_field(&call->refusal, "",
                "web pages from %.200s may not use this server; start it with --cors-origins "
                "ORIGIN if they should",
                origin ? origin : "other sites");
    buffer_append_text(&call->note, "a web page of another origin; see --cors-origins");
    return deny(call, MHD_HTTP_FORBIDDEN, REFUSAL_ORIGIN);
}

// ---- Keys ----

// NULL if there is none.
static const char *bearer_token(const exchange *call) {
    static const char scheme[] = "Bearer ";
    const char *given = http_header(call, "Authorization");
    if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0)
        return NULL;
    given += strlen(scheme);
    return given + strspn(given, " ");
}

static bool is_public(const exchange *call) {
    const route *found = call->route;
    return found && (found->needs_no_key || (found->is_scraped && call->site->public_metrics));
}

// Anthropic's clients use a header of their own, and may fill both.
static bool check_key(exchange *call) {
    const key_ring *keys = &call->site->keys;
    if (keys->count == 0 || is_public(call) || keys_have(keys, bearer_token(call)) ||
        keys_have(keys, http_header(call, "x-api-key")))
        return true;
    error_field(&call->refusal, "", "missing or wrong API key; send 'Authorization: Bearer KEY'");
    return deny(call, MHD_HTTP_UNAUTHORIZED, REFUSAL_KEY);
}

bool access_check(exchange *call, const char *method) {
    return check_host(call) && check_origin(call, method) && check_key(call);
}
