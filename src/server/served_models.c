#include "server/served_models.h"

#include <inttypes.h>

#include "engine/engine.h"
#include "server/json_write.h"
#include "server/routes.h"

static const char *adapter_named(const brisk_engine *engine, const char *name) {
    const adapter_list *adapters = &engine->adapters;
    int number = adapter_list_find(adapters, name);
    if (number > 0)
        return adapters->names[number - 1];
    return strcmp(name, engine->info.name) == 0 ? NULL : adapters->usual;
}

const char *served_adapter(const brisk_engine *engine, json_object *body) {
    json_object *name = json_object_object_get(body, "model");
    return json_object_is_type(name, json_type_string)
               ? adapter_named(engine, json_object_get_string(name))
               : engine->adapters.usual;
}

const char *served_name(const exchange *call) {
    const char *adapter = served_adapter(call->engine, call->json);
    return adapter ? adapter : call->engine->info.name;
}

// Clients look for the context under vLLM's, OpenRouter's or llama-server's name.
static void write_model(const exchange *call, const char *adapter, buffer *out) {
    const brisk_info *info = brisk_engine_info(call->engine);
    buffer_append_text(out, "{\"id\":");
    json_write_text(out, adapter ? adapter : info->name);
    if (adapter) {
        buffer_append_text(out, ",\"parent\":");
        json_write_text(out, info->name);
    }
    buffer_printf(out,
                  ",\"object\":\"model\",\"created\":%" PRId64 ",\"owned_by\":\"brisk\","
                  "\"max_model_len\":%d,\"context_length\":%d,"
                  "\"meta\":{\"n_ctx\":%d,\"n_ctx_train\":%d,\"n_vocab\":%d",
                  call->site->started, info->context_tokens, info->context_tokens,
                  info->context_tokens, info->trained_context_tokens, info->vocabulary_size);
    if (info->embedding_size > 0)
        buffer_printf(out, ",\"n_embd\":%d", info->embedding_size);
    buffer_append_text(out, "}}");
}

bool served_models_list(exchange *call, brisk_error *error) {
    const brisk_info *info = brisk_engine_info(call->engine);
    buffer json = {0};
    buffer_append_text(&json, "{\"object\":\"list\",\"data\":[");
    write_model(call, NULL, &json);
    for (size_t i = 0; i < info->adapter_count; i++) {
        json_write_separator(&json);
        write_model(call, info->adapters[i], &json);
    }
    buffer_append_text(&json, "]}");
    return http_reply_json(call, &json, error);
}

bool served_models_describe(exchange *call, brisk_error *error) {
    const char *name = call->path + strcspn(call->route->path, "*");
    buffer json = {0};
    write_model(call, adapter_named(call->engine, name), &json);
    return http_reply_json(call, &json, error);
}
