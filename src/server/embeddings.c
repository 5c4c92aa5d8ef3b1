// OpenAI's /v1/embeddings, and llama-server's /embedding.
#include "server/embeddings.h"

#include <openssl/evp.h>

#include "server/embed_call.h"
#include "server/json_write.h"

// ---- Requests ----

static bool add_input(embed_call *self, const field *input) {
    if (field_is(input, json_type_array))
        return embed_call_add_tokens(self, input);
    if (!field_is(input, json_type_string))
        return field_fail(input, "must be a string or an array of token ids");
    embed_call_add_text(self, input);
    return true;
}

// An array that starts with a number is one input.
static bool read_inputs(embed_call *self, const field *inputs) {
    if (!field_require(inputs) || !embed_call_reserve(self, field_count(inputs) + 1, inputs->error))
        return false;
    if (!field_is(inputs, json_type_array))
        return add_input(self, inputs);
    for (size_t i = 0; i < field_count(inputs); i++) {
        field item = field_item(inputs, i);
        if (i == 0 && field_is(&item, json_type_int))
            return add_input(self, inputs);
        if (!add_input(self, &item))
            return false;
    }
    return true;
}

// vLLM's field is a flag, and llama-server's names a norm.
static bool read_shape(const field *body, brisk_embed_request *out) {
    field norm = field_member(body, "embd_normalize");
    int32_t order = 2;
    if (!field_int(norm, -1, INT32_MAX, &order))
        return false;
    if (order != 2 && order != -1)
        return field_fail(&norm, "must be 2 for unit length, or -1 for none");
    out->normalize = order == 2;
    return field_bool(field_member(body, "normalize"), &out->normalize) &&
           field_int(field_member(body, "dimensions"), 1, INT32_MAX, &out->dimensions);
}

static bool read_format(const field *body, bool *is_base64) {
    field format = field_member(body, "encoding_format");
    *is_base64 = field_equals(&format, "base64");
    return !format.value || *is_base64 || field_equals(&format, "float") ||
           field_fail(&format, "must be \"float\" or \"base64\"");
}

// ---- Replies ----

// Nine digits give the same float back.
static void write_floats(const float *values, int32_t count, buffer *out) {
    for (int32_t i = 0; i < count; i++)
        buffer_printf(out, i ? ",%.9g" : "[%.9g", values[i]);
    buffer_append_char(out, ']');
}

// The floats are little-endian, as they are on every machine that brisk runs on.
static void write_base64(const float *values, int32_t count, buffer *out) {
    int size = count * (int)sizeof *values;
    buffer_append_char(out, '"');
    if (buffer_reserve(out, DIV_UP((size_t)size, 3) * 4))
        out->length += (size_t)EVP_EncodeBlock((unsigned char *)out->data + out->length,
                                               (const unsigned char *)values, size);
    buffer_append_char(out, '"');
}

static void write_openai(const embed_call *self, bool is_base64, buffer *out) {
    const brisk_embed_result *result = self->result;
    buffer_append_text(out, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; i < result->count; i++) {
        json_write_separator(out);
        buffer_printf(out, "{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", i);
        (is_base64 ? write_base64 : write_floats)(result->values + i * result->dimensions,
                                                  result->dimensions, out);
        buffer_append_char(out, '}');
    }
    buffer_append_text(out, "],");
    embed_call_write_totals(self, out);
    buffer_append_char(out, '}');
}

// Each embedding is a list of one vector.
static void write_llama(const brisk_embed_result *result, buffer *out) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < result->count; i++) {
        json_write_separator(out);
        buffer_printf(out, "{\"index\":%zu,\"embedding\":[", i);
        write_floats(result->values + i * result->dimensions, result->dimensions, out);
        buffer_append_text(out, "]}");
    }
    buffer_append_char(out, ']');
}

static bool serve(exchange *call, bool is_openai, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    field content = field_member(&body, "content"), input = field_member(&body, "input");
    embed_call self;
    bool is_base64 = false;
    bool served = embed_call_init(&self, call, BRISK_TASK_EMBED, &body) &&
                  read_inputs(&self, content.value && !is_openai ? &content : &input) &&
                  read_shape(&body, &self.request) && read_format(&body, &is_base64) &&
                  embed_call_run(&self, error);
    if (self.result) {
        buffer json = {0};
        if (is_openai)
            write_openai(&self, is_base64, &json);
        else
            write_llama(self.result, &json);
        served = http_reply_json(call, &json, error);
    }
    embed_call_free(&self);
    return served;
}

bool embeddings_serve_openai(exchange *call, brisk_error *error) {
    return serve(call, true, error);
}

bool embeddings_serve_llama(exchange *call, brisk_error *error) {
    return serve(call, false, error);
}

bool embeddings_serve_either(exchange *call, brisk_error *error) {
    return serve(call, !json_object_object_get(call->json, "content"), error);
}
