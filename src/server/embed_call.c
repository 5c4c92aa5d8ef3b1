#include "server/embed_call.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/net.h"
#include "engine/engine.h"
#include "server/json_write.h"

bool embed_call_init(embed_call *self, exchange *call, brisk_task task, const field *body) {
    *self = (embed_call){.call = call, .bell = -1};
    brisk_embed_request_init(&self->request, sizeof self->request);
    return engine_does(call->engine, task, body->error) &&
           field_int(field_member(body, "truncate_prompt_tokens"), -1, INT32_MAX,
                     &self->request.truncate_tokens);
}

void embed_call_free(embed_call *self) {
    brisk_embedding_close(self->running);
    if (self->bell >= 0)
        net_close(self->bell);
    for (size_t i = 0; i < self->request.count; i++)
        free(self->tokens[i]);
    free(self->texts);
    free(self->tokens);
    free(self->lengths);
}

// ---- Inputs ----

bool embed_call_reserve(embed_call *self, size_t count, brisk_error *error) {
    self->request.texts = self->texts = calloc(count + 1, sizeof *self->texts);
    self->tokens = calloc(count + 1, sizeof *self->tokens);
    self->request.tokens = (const int32_t *const *)self->tokens;
    self->request.lengths = self->lengths = calloc(count + 1, sizeof *self->lengths);
    return (self->texts && self->tokens && self->lengths) || error_no_memory(error);
}

void embed_call_add_text(embed_call *self, const field *string) {
    size_t index = self->request.count++;
    self->texts[index] = json_object_get_string(string->value);
    self->lengths[index] = field_length(string);
}

bool embed_call_add_tokens(embed_call *self, const field *array) {
    size_t index = self->request.count++, count = field_count(array);
    self->lengths[index] = count;
    int32_t *ids = self->tokens[index] = calloc(count + 1, sizeof *ids);
    bool valid = ids || error_no_memory(array->error);
    for (size_t i = 0; valid && i < count; i++) {
        field id = field_item(array, i);
        valid = field_require(&id) && field_int(id, 0, INT32_MAX, &ids[i]);
    }
    return valid;
}

// ---- Running ----

static void ring(void *user) {
    net_bell_ring(((const embed_call *)user)->bell);
}

static outcome await_result(embed_call *self, brisk_error *error) {
    const exchange *call = self->call;
    const brisk_embed_result *result;
    while (!(result = brisk_embedding_wait(self->running, 0))) {
        net_news news = net_wait(call->socket, self->bell, call->site->stop_alarm, -1);
        if (news == NET_ALARM)
            error_set(error, BRISK_CANCELLED, "the server is stopping");
        if (news == NET_ALARM || news == NET_PEER_GONE)
            return OUTCOME_CANCELLED;
    }
    if (result->error) {
        *error = *result->error;
        log_error("a request failed: %s", error->message);
        return OUTCOME_FAILED;
    }
    self->result = result;
    return OUTCOME_COMPLETED;
}

static void report_outcome(const embed_call *self, outcome ending, bool was_left) {
    exchange *call = self->call;
    metrics *figures = call->site->figures;
    double seconds = clock_seconds() - call->arrived;
    metrics_count_request(figures, ending);
    buffer_printf(&call->note, "%zu inputs, ", self->request.count);
    if (self->result) {
        const brisk_usage *usage = self->result->usage;
        metrics_count_prompt(figures, usage);
        metrics_observe(figures, LATENCY_QUEUE, usage->queue_seconds);
        metrics_observe(figures, LATENCY_REQUEST, seconds);
        buffer_printf(&call->note, "%d tokens", usage->prompt_tokens);
        if (usage->dropped_tokens > 0)
            buffer_printf(&call->note, " (%d more dropped)", usage->dropped_tokens);
    } else {
        buffer_append_text(&call->note, was_left ? "cancelled by the client" : "failed");
    }
    buffer_printf(&call->note, " in %.0f ms, on %s", seconds * 1e3,
                  brisk_engine_info(call->engine)->device);
}

bool embed_call_run(embed_call *self, brisk_error *error) {
    self->bell = net_bell_open(error);
    self->request.notify = ring;
    self->request.notify_user = self;
    if (self->bell >= 0)
        self->running = brisk_embed(self->call->engine, &self->request, error);
    if (!self->running)
        return false;
    brisk_error failure = {0};
    outcome ending = await_result(self, &failure);
    bool is_sound = failure.status == BRISK_OK;
    report_outcome(self, ending, is_sound);
    if (!is_sound)
        *error = failure;
    return is_sound;
}

void embed_call_write_totals(const embed_call *self, buffer *out) {
    int32_t tokens = self->result->usage->prompt_tokens;
    buffer_append_text(out, "\"model\":");
    json_write_text(out, self->call->site->model_name);
    buffer_printf(out, ",\"usage\":{\"prompt_tokens\":%d,\"total_tokens\":%d}", tokens, tokens);
}
