// Every path that the server answers.
#include "server/routes.h"

#include "server/anthropic.h"
#include "server/embeddings.h"
#include "server/extras.h"
#include "server/llama.h"
#include "server/openai.h"
#include "server/page.h"
#include "server/responses.h"
#include "server/served_models.h"

static bool serve_health(exchange *call, brisk_error *error) {
    brisk_stats stats;
    brisk_engine_stats(call->engine, &stats, sizeof stats);
    if (atomic_load(&call->site->draining))
        return error_set(error, BRISK_CANCELLED, "the server is stopping");
    if (stats.device_lost) {
        call->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        return error_set(error, BRISK_INTERNAL_ERROR, "the GPU has failed; restart the server");
    }
    buffer json = {0};
    buffer_append_text(&json, "{\"status\":\"ok\"}");
    return http_reply_json(call, &json, error);
}

static bool serve_metrics(exchange *call, brisk_error *error) {
    buffer text = {0};
    const http_site *site = call->site;
    metrics_write(site->figures, call->engine, site->model_name, &text);
    metrics_write_quota("brisk_http_connections", "Open connections.", &site->connections, &text);
    metrics_write_quota("brisk_http_requests", "Requests running or waiting.", &site->queue, &text);
    metrics_write_quota("brisk_http_body_bytes", "Memory charged to large bodies.",
                        &site->body_memory, &text);
    return http_reply(call, "text/plain; version=0.0.4; charset=utf-8", &text, error);
}

// The headers are the whole answer.
static bool serve_preflight(exchange *call, brisk_error *error) {
    call->status = MHD_HTTP_NO_CONTENT;
    return http_reply(call, NULL, &(buffer){0}, error);
}

const route preflight_route = {"OPTIONS",
                               "(preflight)",
                               .handle = serve_preflight,
                               .needs_no_key = true,
                               .needs_no_model = true,
                               .ignores_load = true};

// OpenAI's paths without /v1 are for clients whose base URL leaves it out.
static const route routes[] = {
    {"POST", "/v1/chat/completions", .handle = openai_serve_chat, .generates = true},
    {"POST", "/chat/completions", .handle = openai_serve_chat, .generates = true},
    {"POST", "/v1/responses", .handle = responses_serve, .generates = true},
    {"POST", "/responses", .handle = responses_serve, .generates = true},
    {"POST", "/v1/completions", .handle = openai_serve_completions, .generates = true},
    {"POST", "/v1/engines/copilot-codex/completions", .handle = openai_serve_completions,
     .generates = true},
    {"POST", "/v1/embeddings", .handle = embeddings_serve_openai},
    {"POST", "/embeddings", .handle = embeddings_serve_either},
    {"POST", "/embedding", .handle = embeddings_serve_llama, .write_error = llama_write_error},
    {"POST", "/v1/rerank", .handle = embeddings_serve_rerank},
    {"POST", "/v2/rerank", .handle = embeddings_serve_rerank},
    {"POST", "/rerank", .handle = embeddings_serve_rerank},
    {"POST", "/v1/reranking", .handle = embeddings_serve_rerank},
    {"POST", "/reranking", .handle = embeddings_serve_rerank},
    {"GET", "/v1/models", .handle = served_models_list},
    {"GET", "/models", .handle = served_models_list},
    {"GET", "/v1/models/*", .handle = served_models_describe},
    {"POST", "/v1/messages", .handle = anthropic_serve_messages, .generates = true,
     .write_error = anthropic_write_error},
    {"POST", "/v1/messages/count_tokens", .handle = anthropic_serve_count, .generates = true,
     .write_error = anthropic_write_error},
    {"POST", "/completion", .handle = llama_serve_completion, .generates = true,
     .write_error = llama_write_error},
    {"POST", "/completions", .handle = llama_serve_completion, .generates = true,
     .write_error = llama_write_error},
    {"POST", "/infill", .handle = llama_serve_infill, .generates = true,
     .write_error = llama_write_error},
    {"POST", "/tokenize", .handle = llama_serve_tokenize, .write_error = llama_write_error},
    {"POST", "/detokenize", .handle = llama_serve_detokenize, .write_error = llama_write_error},
    {"POST", "/apply-template", .handle = llama_serve_apply_template, .generates = true,
     .write_error = llama_write_error},
    {"GET", "/props", .handle = llama_serve_props, .write_error = llama_write_error},
    {"GET", "/slots", .handle = llama_serve_slots, .write_error = llama_write_error},
    {"POST", "/extras/tokenize", .handle = extras_serve_tokenize},
    {"POST", "/extras/tokenize/count", .handle = extras_serve_count},
    {"POST", "/extras/detokenize", .handle = extras_serve_detokenize},
    {"GET", "/", .handle = page_serve, .needs_no_key = true, .needs_no_model = true},
    {"GET", "/doctor", .handle = page_serve_doctor},
    {"GET", "/metrics", .handle = serve_metrics, .is_scraped = true, .ignores_load = true},
    {"GET", "/health", .handle = serve_health, .needs_no_key = true, .ignores_load = true},
    {"GET", "/v1/health", .handle = serve_health, .needs_no_key = true, .ignores_load = true},
};

static bool path_matches(const char *pattern, const char *path) {
    size_t length = strcspn(pattern, "*");
    if (strncmp(pattern, path, length) != 0)
        return false;
    const char *rest = path + length;
    return pattern[length] == '*' ? *rest != '\0' : *rest == '\0' || strcmp(rest, "/") == 0;
}

bool route_takes(const route *entry, const char *method) {
    return strcmp(entry->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

const route *route_find(const char *method, const char *path) {
    const route *found = NULL;
    for (const route *entry = routes; entry < routes + COUNT_OF(routes); entry++)
        if (path_matches(entry->path, path) && (!found || route_takes(entry, method)))
            found = entry;
    return found;
}

error_writer *route_error_writer(const route *entry) {
    return entry && entry->write_error ? entry->write_error : openai_write_error;
}
