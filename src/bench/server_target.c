// Measuring a server over HTTP. One thread drives every connection, and stamps bytes as they come.
#include <curl/curl.h>
#include <inttypes.h>
#include <json-c/json_tokener.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "bench/server_reply.h"
#include "bench/server_routes.h"
#include "bench/target.h"
#include "server/json_read.h"
#include "server/json_write.h"

static const long CONNECT_SECONDS = 15, LISTING_SECONDS = 30, STALL_SECONDS = 1800;
enum { MAX_PLAIN_BYTES = 16 << 20 };

typedef struct exchange {
    CURL *curl;
    const char *url;
    server_reply reply; // has no line if the answer is not meant to be a stream
    buffer body;        // of such an answer, or of a refusal
    brisk_error failure;
    TAILQ_ENTRY(exchange) link;
} exchange;

typedef struct server_target {
    bench_target base;
    server_routes routes;
    struct curl_slist *headers;
    CURLM *multi;
    bool is_like_llama; // it has sent llama-server's `timings`; others may refuse its fields
    TAILQ_HEAD(, exchange) exchanges;
} server_target;

static double now(const bench_target *base) {
    (void)base;
    return clock_seconds();
}

// ---- One exchange ----

static long status_of(const exchange *current) {
    long status = 0;
    curl_easy_getinfo(current->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *user) {
    exchange *current = user;
    size *= count;
    if (current->reply.line && status_of(current) == 200) {
        bool fed =
            server_reply_feed(&current->reply, bytes, size, clock_seconds(), &current->failure);
        return fed ? size : 0;
    }
    buffer_append(&current->body, bytes, size);
    return current->body.length <= MAX_PLAIN_BYTES ? size : 0;
}

// Redirects are not followed, so the key goes nowhere else.
static exchange *exchange_new(server_target *self, const char *url) {
    exchange *current = calloc(1, sizeof *current);
    CURL *curl = current ? curl_easy_init() : NULL;
    if (!curl) {
        free(current);
        return NULL;
    }
    current->curl = curl;
    current->url = url;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, self->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "brisk/" BRISK_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, current);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, current);
    TAILQ_INSERT_TAIL(&self->exchanges, current, link);
    return current;
}

static void exchange_free(server_target *self, exchange *current) {
    TAILQ_REMOVE(&self->exchanges, current, link);
    curl_multi_remove_handle(self->multi, current->curl);
    curl_easy_cleanup(current->curl);
    server_reply_free(&current->reply);
    buffer_free(&current->body);
    free(current);
}

static const char *advice(const server_target *self, const exchange *current, const char *message) {
    long status = status_of(current);
    if (status == 401 || status == 403)
        return "; check --api-key";
    if (current->url == self->routes.models && status < 500)
        return "; check --url, or name the model with -m";
    if (strstr(message, "ignore_eos"))
        return "; --end-token-stopping leaves that field out";
    if (strstr(message, "cache_salt"))
        return "; --disable-prompt-permutation leaves that field out";
    if (status == 404 && current->url == self->routes.completions)
        return "; for a server that only chats, add --apply-chat-template";
    return "";
}

static bool explain_refusal(const server_target *self, const exchange *current,
                            brisk_error *error) {
    const char *body = current->body.length ? current->body.data : "no message";
    json_object *value = json_tokener_parse(body);
    const char *message = server_complaint(value);
    if (!message)
        message = body;
    error_set(error, BRISK_IO_ERROR, "%s answered HTTP %ld (%.400s)%s", self->routes.shown,
              status_of(current), message, advice(self, current, message));
    json_object_put(value);
    return false;
}

static bool check_outcome(const server_target *self, const exchange *current, CURLcode result,
                          brisk_error *error) {
    long status = status_of(current);
    if (current->failure.status != BRISK_OK)
        return error_set(error, current->failure.status, "%s", current->failure.message);
    if (status && status != 200)
        return explain_refusal(self, current, error);
    return result == CURLE_OK || error_set(error, BRISK_IO_ERROR, "%s %s: %s",
                                           status ? "lost the connection to" : "got no answer from",
                                           self->routes.shown, curl_easy_strerror(result));
}

// ---- Requests ----

static void write_text_part(buffer *out, const char *text, size_t length) {
    if (length == 0)
        return;
    json_write_separator(out);
    buffer_append_text(out, "{\"type\":\"text\",\"text\":");
    json_write_string(out, text, length);
    buffer_append_char(out, '}');
}

static void write_content(buffer *out, const passage *part) {
    if (!part->images) {
        json_write_string(out, part->text.data, part->text.length);
        return;
    }
    size_t place = part->image_place;
    buffer_append_char(out, '[');
    write_text_part(out, part->text.data, place);
    for (size_t i = 0; i < part->images->count; i++) {
        json_write_separator(out);
        buffer_append_text(out, "{\"type\":\"image_url\",\"image_url\":{\"url\":\"");
        media_write_data_url(&part->images->items[i], out);
        buffer_append_text(out, "\"}}");
    }
    write_text_part(out, part->text.data + place, part->text.length - place);
    buffer_append_char(out, ']');
}

static void write_messages(buffer *out, const bench_job *job) {
    buffer_append_text(out, "\"messages\":[");
    for (const passage *part = job->passages; part < job->passages + job->passage_count; part++) {
        json_write_separator(out);
        buffer_printf(out, "{\"role\":\"%s\",\"content\":", part->role);
        write_content(out, part);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
}

static void write_prompt(buffer *out, const bench_job *job) {
    buffer joined = {0};
    for (size_t i = 0; i < job->passage_count; i++)
        buffer_append(&joined, job->passages[i].text.data, job->passages[i].text.length);
    buffer_append_text(out, "\"prompt\":");
    json_write_string(out, joined.data, joined.length);
    out->failed |= joined.failed;
    buffer_free(&joined);
}

static bool start(bench_target *base, const bench_job *job, timeline *line, brisk_error *error) {
    server_target *self = (server_target *)base;
    bool is_chat = job->is_chat || self->routes.chat_only;
    exchange *current = exchange_new(self, is_chat ? self->routes.chat : self->routes.completions);
    if (!current)
        return error_no_memory(error);
    current->reply.line = line;
    buffer body = {0};
    buffer_append_text(&body, "{\"model\":");
    json_write_text(&body, base->model);
    buffer_printf(&body,
                  ",\"max_tokens\":%d,\"temperature\":0,%s\"stream\":true,"
                  "\"stream_options\":{\"include_usage\":true},",
                  line->asked_tokens, job->ignore_eos ? "\"ignore_eos\":true," : "");
    if (!job->may_speculate && self->is_like_llama)
        buffer_append_text(&body, "\"speculative.n_max\":0,");
    if (job->server_salt)
        buffer_printf(&body, "\"cache_salt\":\"%016" PRIx64 "\",", job->server_salt);
    (is_chat ? write_messages : write_prompt)(&body, job);
    buffer_append_char(&body, '}');
    // Without its size, libcurl refuses a body of over 8 MB.
    curl_easy_setopt(current->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.length);
    bool started = !body.failed &&
                   curl_easy_setopt(current->curl, CURLOPT_COPYPOSTFIELDS, body.data) == CURLE_OK &&
                   curl_multi_add_handle(self->multi, current->curl) == CURLM_OK;
    buffer_free(&body);
    line->sent = clock_seconds();
    return started || error_no_memory(error);
}

static bool finish(server_target *self, const CURLMsg *news, timeline **ended, brisk_error *error) {
    char *owner;
    curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &owner);
    exchange *current = (exchange *)owner;
    *ended = current->reply.line;
    bool whole = check_outcome(self, current, news->data.result, error) &&
                 server_reply_end(&current->reply, clock_seconds(), error);
    self->is_like_llama |= (*ended)->drafted_tokens != TOKENS_UNKNOWN;
    exchange_free(self, current);
    return whole;
}

static bool await_end(bench_target *base, double deadline, timeline **ended, brisk_error *error) {
    server_target *self = (server_target *)base;
    *ended = NULL;
    int count;
    CURLMcode code;
    while ((code = curl_multi_perform(self->multi, &count)) == CURLM_OK) {
        const CURLMsg *news = curl_multi_info_read(self->multi, &count);
        if (news)
            return finish(self, news, ended, error);
        double left = deadline - clock_seconds();
        if (left <= 0)
            return true;
        if ((code = curl_multi_poll(self->multi, NULL, 0, (int)ceil(left * 1e3), NULL)) != CURLM_OK)
            break;
    }
    return error_set(error, BRISK_IO_ERROR, "HTTP failed: %s", curl_multi_strerror(code));
}

// ---- The target ----

static bool set_model(server_target *self, const char *name, brisk_error *error) {
    size_t size = sizeof self->base.model;
    return (size_t)snprintf(self->base.model, size, "%s", name) < size ||
           error_field(error, "-m", "the model's name is over %zu bytes long", size - 1);
}

static bool take_first_model(server_target *self, const buffer *listing, brisk_error *error) {
    field root = {.value = listing->length ? json_tokener_parse(listing->data) : NULL};
    field models = field_member(&root, "data"), first = field_item(&models, 0);
    field name = field_member(&first, "id");
    bool taken = field_is(&name, json_type_string)
                     ? set_model(self, json_object_get_string(name.value), error)
                     : error_set(error, BRISK_NOT_FOUND, "%s lists no model; name one with -m",
                                 self->routes.shown);
    json_object_put(root.value);
    return taken;
}

static bool find_model(server_target *self, brisk_error *error) {
    exchange *current = exchange_new(self, self->routes.models);
    if (!current)
        return error_no_memory(error);
    curl_easy_setopt(current->curl, CURLOPT_TIMEOUT, LISTING_SECONDS);
    bool found = check_outcome(self, current, curl_easy_perform(current->curl), error) &&
                 take_first_model(self, &current->body, error);
    exchange_free(self, current);
    return found;
}

static bool add_header(server_target *self, const char *line) {
    struct curl_slist *longer = curl_slist_append(self->headers, line);
    if (longer)
        self->headers = longer;
    return longer != NULL;
}

static bool set_headers(server_target *self, const char *api_key, brisk_error *error) {
    for (const char *at = api_key; at && *at; at++)
        if ((unsigned char)*at < ' ')
            return error_field(error, "--api-key", "the API key has a control character in it");
    buffer key_line = {0};
    if (api_key)
        buffer_printf(&key_line, "Authorization: Bearer %s", api_key);
    // Without the empty Expect, libcurl waits for leave to send a long prompt.
    bool set = add_header(self, "Content-Type: application/json") && add_header(self, "Expect:") &&
               (!api_key || (!key_line.failed && add_header(self, key_line.data)));
    buffer_free(&key_line);
    return set || error_no_memory(error);
}

static void close_target(bench_target *base) {
    server_target *self = (server_target *)base;
    for (exchange *current = TAILQ_FIRST(&self->exchanges), *next; current; current = next) {
        next = TAILQ_NEXT(current, link);
        exchange_free(self, current);
    }
    curl_multi_cleanup(self->multi);
    curl_slist_free_all(self->headers);
    server_routes_free(&self->routes);
    free(self);
}

bench_target *server_target_open(const char *url, const char *model_name, const char *api_key,
                                 brisk_error *error) {
    server_target *self = calloc(1, sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    self->base =
        (bench_target){.now = now, .start = start, .wait = await_end, .close = close_target};
    TAILQ_INIT(&self->exchanges);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    self->multi = curl_multi_init();
    if (!(self->multi || error_no_memory(error)) ||
        !server_routes_parse(url, &self->routes, error) || !set_headers(self, api_key, error) ||
        !(model_name ? set_model(self, model_name, error) : find_model(self, error))) {
        close_target(&self->base);
        return NULL;
    }
    snprintf(self->base.place, sizeof self->base.place, "%s", self->routes.shown);
    return &self->base;
}
