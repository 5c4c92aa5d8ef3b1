// llama-server's errors, and its routes that describe the server: /props and /slots.
#include "server/llama.h"

#include "engine/engine.h"
#include "server/presets.h"

#include <inttypes.h>
#include <math.h>

#include "server/json_write.h"

static const char *error_type(unsigned status) {
    switch (status) {
    case MHD_HTTP_UNAUTHORIZED:
        return "authentication_error";
    case MHD_HTTP_FORBIDDEN:
        return "permission_error";
    case MHD_HTTP_TOO_MANY_REQUESTS:
        return "rate_limit_error";
    case MHD_HTTP_NOT_FOUND:
        return "not_found_error";
    case MHD_HTTP_SERVICE_UNAVAILABLE:
        return "unavailable_error";
    default:
        return status < MHD_HTTP_INTERNAL_SERVER_ERROR ? "invalid_request_error" : "server_error";
    }
}

void llama_write_error(buffer *out, unsigned status, const brisk_error *error) {
    brisk_error shown = *error;
    buffer_printf(out, "{\"error\":{\"code\":%u", status);
    if (error->status == BRISK_CONTEXT_EXCEEDED) {
        buffer_printf(out,
                      ",\"type\":\"exceed_context_size_error\",\"n_prompt_tokens\":%d,\"n_ctx\":%d",
                      error->prompt_tokens, error->context_tokens);
        error_prefix(&shown,
                     "the request exceeds the available context size"); // clients match this
    } else {
        buffer_printf(out, ",\"type\":\"%s\"", error_type(status));
    }
    buffer_append_text(out, ",\"message\":");
    json_write_text(out, shown.message);
    buffer_append_text(out, "}}");
}

// ---- Settings ----

static void write_stops_and_biases(const brisk_request *settings, buffer *out) {
    buffer_append_text(out, ",\"stop\":[");
    for (size_t i = 0; i < settings->stop_count; i++) {
        json_write_separator(out);
        json_write_text(out, settings->stop[i]);
    }
    buffer_append_text(out, "],\"logit_bias\":[");
    for (size_t i = 0; i < settings->bias_count; i++) {
        json_write_separator(out);
        buffer_printf(out, "{\"token\":%d,\"bias\":", settings->bias_tokens[i]);
        float bias = settings->bias_values[i];
        buffer_printf(out, isfinite(bias) ? "%.7g}" : "null}", bias);
    }
    buffer_append_char(out, ']');
}

void llama_write_settings(const brisk_engine *engine, const brisk_request *settings, buffer *out) {
    int32_t keep = settings->keep_tokens;
    const struct {
        const char *key;
        double value;
    } numbers[] = {
        {"temperature", settings->temperature},
        {"top_p", settings->top_p},
        {"min_p", settings->min_p},
        {"repeat_penalty", settings->repeat_penalty},
        {"presence_penalty", settings->presence_penalty},
        {"frequency_penalty", settings->frequency_penalty},
        {"top_k", settings->top_k},
        {"repeat_last_n", settings->repeat_last_n},
        {"n_predict", settings->max_tokens},
        {"max_tokens", settings->max_tokens},
        {"n_probs", settings->top_logprobs},
        {"n_keep", keep > 0 ? keep - brisk_adds_bos(engine) : keep},
        {"n_discard", settings->discard_tokens},
        {"n_truncate", settings->truncate_tokens},
        {"n_cache_reuse", settings->min_moved_tokens},
    };
    buffer_printf(out, "{\"seed\":%" PRId64, (int64_t)settings->seed);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        double value = numbers[i].value;
        buffer_printf(out, value == floor(value) ? ",\"%s\":%.0f" : ",\"%s\":%.7g", numbers[i].key,
                      value);
    }
    buffer_printf(out, ",\"ignore_eos\":%s,\"cache_prompt\":%s,\"truncation\":\"%s\"",
                  json_bool_text(settings->ignore_eos), json_bool_text(!settings->recompute),
                  settings->slide ? "auto" : "disabled");
    write_stops_and_biases(settings, out);
    buffer_append_char(out, '}');
}

// ---- /props ----

static void write_special_token(const brisk_engine *engine, const char *key, int32_t token,
                                buffer *out) {
    size_t length;
    const char *bytes = brisk_token_bytes(engine, token, &length);
    buffer_printf(out, ",\"%s\":", key);
    json_write_string(out, bytes, length);
}

bool llama_serve_props(exchange *call, brisk_error *error) {
    const brisk_engine *engine = call->engine;
    const brisk_info *info = brisk_engine_info(engine);
    const char *template = brisk_chat_template(engine);
    brisk_request defaults;
    presets_init_request(engine, &defaults);
    defaults.seed = UINT64_MAX; // shown as -1, which asks for a random one

    buffer json = {0};
    buffer_printf(
        &json, "{\"default_generation_settings\":{\"n_ctx\":%d,\"params\":", info->context_tokens);
    llama_write_settings(engine, &defaults, &json);
    buffer_printf(&json,
                  "},\"total_slots\":%d,\"model_alias\":", slot_table_size(call->site->slots));
    json_write_text(&json, call->site->model_name);
    buffer_append_text(&json, ",\"model_path\":");
    json_write_text(&json, info->path);
    buffer_append_text(&json, ",\"chat_template\":");
    json_write_text(&json, template ? template : "");
    write_special_token(engine, "bos_token", brisk_bos_token(engine), &json);
    write_special_token(engine, "eos_token", brisk_eos_token(engine), &json);
    buffer_printf(&json, ",\"modalities\":{\"vision\":%s,\"audio\":false},",
                  info->projector ? "true" : "false");
    buffer_append_text(&json, "\"endpoint_slots\":true,\"endpoint_props\":false,"
                              "\"endpoint_metrics\":true,\"is_sleeping\":false,"
                              "\"build_info\":\"brisk-" BRISK_VERSION "\"}");
    return http_reply_json(call, &json, error);
}

// ---- /slots ----

// An idle slot shows its last task.
static void write_slot(const brisk_engine *engine, int32_t id, const slot *shown, buffer *out) {
    json_write_separator(out);
    buffer_printf(out, "{\"id\":%d,\"n_ctx\":%d,\"speculative\":%s,\"is_processing\":%s", id,
                  brisk_engine_info(engine)->context_tokens,
                  json_bool_text(engine->rules.most_drafts > 0), json_bool_text(shown->busy));
    if (shown->task > 0) {
        int32_t limit = shown->settings.max_tokens;
        buffer_printf(out, ",\"id_task\":%" PRId64 ",\"params\":", shown->task);
        llama_write_settings(engine, &shown->settings, out);
        buffer_printf(out,
                      ",\"next_token\":[{\"has_next_token\":%s,\"has_new_line\":%s,"
                      "\"n_remain\":%d,\"n_decoded\":%d}]",
                      json_bool_text(shown->busy), json_bool_text(shown->has_new_line),
                      limit < 0 ? -1 : limit - shown->generated_tokens, shown->generated_tokens);
    }
    buffer_append_char(out, '}');
}

bool llama_serve_slots(exchange *call, brisk_error *error) {
    slot_table *table = call->site->slots;
    bool all_busy = true;
    buffer json = {0};
    buffer_append_char(&json, '[');
    for (int32_t id = 0; id < slot_table_size(table); id++) {
        slot shown = slot_read(table, id);
        write_slot(call->engine, id, &shown, &json);
        all_busy &= shown.busy;
    }
    buffer_append_char(&json, ']');
    if (!all_busy || !http_query_flag(call, "fail_on_no_slot"))
        return http_reply_json(call, &json, error);
    buffer_free(&json);
    return error_set(error, BRISK_CANCELLED, "no slot available");
}
