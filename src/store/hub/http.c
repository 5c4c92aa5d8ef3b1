// One GET from the hub, and what each way of failing means to the user.
#include "store/hub/repo.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <strings.h>

static const long CONNECT_SECONDS = 15, STALL_SECONDS = 120, MAX_REDIRECTS = 8;

typedef struct transfer {
    CURL *curl;
    hub_request *request;
    brisk_error *error;
    bool started; // some of the body has been passed on
    bool stopped; // by a callback, which has filled the error
    bool gated;
} transfer;

static long status_of(const transfer *state) {
    long status = 0;
    curl_easy_getinfo(state->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user) {
    transfer *state = user;
    long status = status_of(state);
    if (status != 200 && status != 206)
        return 0;
    state->stopped = !state->request->receive(state->request->user, bytes, size * count,
                                              !state->started && status == 200, state->error);
    state->started = true;
    return state->stopped ? 0 : size * count;
}

// Only the query of a next page's link is kept, so the link cannot lead the token elsewhere.
static void read_link(const char *line, char query[HUB_PATH_SIZE]) {
    const char *end = strstr(line, ">; rel=\"next\""), *start = end;
    while (start && start > line && *start != '?' && *start != '<')
        start--;
    if (start && *start == '?')
        snprintf(query, HUB_PATH_SIZE, "%.*s", (int)(end - start - 1), start + 1);
}

static size_t on_header(char *bytes, size_t size, size_t count, void *user) {
    transfer *state = user;
    char line[HUB_PATH_SIZE];
    snprintf(line, sizeof line, "%.*s", (int)(size * count), bytes);
    if (strncasecmp(line, "x-error-code:", 13) == 0)
        state->gated = strstr(line, "GatedRepo") != NULL;
    if (strncasecmp(line, "link:", 5) == 0)
        read_link(line, state->request->next_query);
    return size * count;
}

static int on_tick(void *user, curl_off_t expected, curl_off_t received, curl_off_t to_send,
                   curl_off_t sent) {
    (void)expected, (void)received, (void)to_send, (void)sent;
    transfer *state = user;
    const hub_request *request = state->request;
    if (!state->stopped && request->keep_going)
        state->stopped = !request->keep_going(request->user, state->error);
    return state->stopped;
}

static void set_security(CURL *curl, const hub_repo *repo) {
    bool secure = strncasecmp(repo->endpoint, "https:", 6) == 0;
#if LIBCURL_VERSION_NUM >= 0x075500
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)));
#endif
    // libcurl drops these credentials when a redirect changes the host or the port.
    if (*repo->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, repo->token);
    }
}

static CURLcode perform(const hub_repo *repo, transfer *state) {
    CURL *curl = state->curl;
    char range[32];
    snprintf(range, sizeof range, "%llu-", (unsigned long long)state->request->offset);
    set_security(curl, repo);
    curl_easy_setopt(curl, CURLOPT_URL, state->request->url);
    curl_easy_setopt(curl, CURLOPT_RANGE, state->request->offset ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "brisk/" BRISK_VERSION);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, state);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, state);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, state);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return curl_easy_perform(curl);
}

bool hub_gated(const hub_repo *repo, brisk_error *error) {
    return error_set(error, BRISK_NOT_FOUND,
                     "%s is gated; accept its terms at https://huggingface.co/%s and %s", repo->id,
                     repo->id,
                     *repo->token ? "check that HF_TOKEN belongs to that account" : "set HF_TOKEN");
}

static bool explain_status(const hub_repo *repo, long status, brisk_error *error) {
    if (status == 401 && *repo->token)
        return error_set(error, BRISK_NOT_FOUND,
                         "%s: the hub refused the access token; check HF_TOKEN or log in again",
                         repo->id);
    // Without a token, the hub answers 401 for missing and private repositories alike.
    if (status == 401 || status == 404)
        return error_set(error, BRISK_NOT_FOUND,
                         "%s is not a local path and was not found on the hub; check the spelling, "
                         "or set HF_TOKEN if it is private",
                         repo->id);
    return error_set(error, BRISK_IO_ERROR, "%s: the hub answered HTTP %ld; %s", repo->id, status,
                     status == 403 ? "check that HF_TOKEN and your network allow this model"
                                   : "try again later");
}

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

bool hub_get(const hub_repo *repo, hub_request *request, brisk_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    request->next_query[0] = '\0';
    request->may_retry = false;
    transfer state = {.curl = curl_easy_init(), .request = request, .error = error};
    if (!state.curl)
        return error_no_memory(error);
    CURLcode result = perform(repo, &state);
    long status = status_of(&state);
    curl_easy_cleanup(state.curl);

    if (state.stopped)
        return false;
    bool success = status == 200 || status == 206;
    if (success && result == CURLE_OK)
        return true;
    request->may_retry = status < 400 || status >= 500;
    if (state.gated)
        return hub_gated(repo, error);
    if (!success && status && (result == CURLE_OK || result == CURLE_WRITE_ERROR))
        return explain_status(repo, status, error);
    if (state.started)
        return error_set(error, BRISK_IO_ERROR,
                         "%s: the download broke off (%s); try again to resume it", repo->id,
                         curl_easy_strerror(result));
    return error_set(error, BRISK_IO_ERROR,
                     "cannot reach the hub to download %s (%s); check the network and HF_ENDPOINT, "
                     "or give a local path",
                     repo->id, curl_easy_strerror(result));
}
