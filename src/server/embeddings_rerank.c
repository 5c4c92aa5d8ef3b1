// /v1/rerank, in the form that Jina and Cohere share.
#include <stdlib.h>

#include "server/embed_call.h"
#include "server/embeddings.h"
#include "server/json_write.h"

typedef struct ranked {
    size_t index;
    float score;
} ranked;

static bool read_query(const field *body, brisk_embed_request *out) {
    field query = field_member(body, "query");
    if (!field_require(&query) || !field_expect(&query, json_type_string))
        return false;
    out->query = json_object_get_string(query.value);
    out->query_length = field_length(&query);
    return true;
}

static bool read_documents(const field *body, embed_call *self) {
    field documents = field_member(body, "documents");
    if (!field_require(&documents) || !field_expect(&documents, json_type_array) ||
        !embed_call_reserve(self, field_count(&documents), body->error))
        return false;
    for (size_t i = 0; i < field_count(&documents); i++) {
        field item = field_item(&documents, i);
        field text = field_is(&item, json_type_object) ? field_member(&item, "text") : item;
        if (!field_is(&text, json_type_string))
            return field_fail(&item, "must be a string, or an object with one as its 'text'");
        embed_call_add_text(self, &text);
    }
    return true;
}

// The best first, and of equals the earlier.
static int compare_ranks(const void *a, const void *b) {
    const ranked *left = a, *right = b;
    if (left->score != right->score)
        return left->score < right->score ? 1 : -1;
    return (left->index > right->index) - (left->index < right->index);
}

static void write_result(const embed_call *self, ranked item, bool with_text, buffer *out) {
    json_write_separator(out);
    buffer_printf(out, "{\"index\":%zu,\"relevance_score\":%.9g", item.index, item.score);
    if (with_text) {
        buffer_append_text(out, ",\"document\":{\"text\":");
        json_write_string(out, self->texts[item.index], self->lengths[item.index]);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, '}');
}

static bool reply_with_ranks(const embed_call *self, size_t most, bool with_texts,
                             brisk_error *error) {
    size_t count = self->result->count;
    ranked *order = calloc(count, sizeof *order);
    if (!order)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++)
        order[i] = (ranked){i, self->result->values[i]};
    qsort(order, count, sizeof *order, compare_ranks);
    buffer json = {0};
    buffer_append_text(&json, "{\"object\":\"list\",");
    embed_call_write_totals(self, &json);
    buffer_append_text(&json, ",\"results\":[");
    for (size_t i = 0; i < (most ? MIN(most, count) : count); i++)
        write_result(self, order[i], with_texts, &json);
    buffer_append_text(&json, "]}");
    free(order);
    return http_reply_json(self->call, &json, error);
}

bool embeddings_serve_rerank(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    embed_call self;
    int32_t top_n = 0;
    bool with_texts = true;
    bool served = embed_call_init(&self, call, BRISK_TASK_RERANK, &body) &&
                  read_query(&body, &self.request) && read_documents(&body, &self) &&
                  field_int(field_member(&body, "top_n"), 0, INT32_MAX, &top_n) &&
                  field_bool(field_member(&body, "return_documents"), &with_texts) &&
                  embed_call_run(&self, error) &&
                  (!self.result || reply_with_ranks(&self, (size_t)top_n, with_texts, error));
    embed_call_free(&self);
    return served;
}
