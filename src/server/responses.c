// POST /v1/responses: all of a request but its input and tools.
#include "server/responses.h"

#define STATELESS "is not supported, since brisk stores no responses; "

static bool refuse_state(const field *body) {
    static const char *const keys[] = {"previous_response_id", "conversation", "prompt"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        field at = field_member(body, keys[i]);
        if (at.value)
            return field_fail(&at, STATELESS "send the whole conversation in 'input'");
    }
    field background = field_member(body, "background");
    bool in_background = false;
    return field_bool(background, &in_background) &&
           (!in_background || field_fail(&background, STATELESS "use 'stream'"));
}

static bool refuse_logprobs(field included) {
    for (size_t i = 0; i < field_count(&included); i++) {
        field wanted = field_item(&included, i);
        if (field_equals(&wanted, "message.output_text.logprobs"))
            return field_fail(&wanted, "is not supported; /v1/chat/completions gives 'logprobs'");
    }
    return true;
}

static bool read_format(conversation *self, field text) {
    field format = field_member(&text, "format");
    field type = field_member(&format, "type"), schema = field_member(&format, "schema");
    bool strict = false;
    if (!field_expect(&text, json_type_object) || !field_expect(&format, json_type_object) ||
        !field_bool(field_member(&format, "strict"), &strict))
        return false;
    if (field_equals(&type, "json_schema"))
        return field_require(&schema) && conversation_set_schema(self, &schema, strict);
    if (field_equals(&type, "json_object"))
        return conversation_set_schema(self, &(field){.error = text.error}, false);
    return !format.value || field_equals(&type, "text") ||
           field_fail(&type, "must be \"text\", \"json_object\" or \"json_schema\"");
}

static bool read_reasoning(conversation *self, field reasoning) {
    field effort = field_member(&reasoning, "effort");
    return field_expect(&reasoning, json_type_object) && conversation_set_effort(self, &effort);
}

static bool submit(const field *body, reply *answer) {
    brisk_request *request = &answer->chosen.request;
    request->choices = 1;
    if (!refuse_state(body) || !refuse_logprobs(field_member(body, "include")) ||
        !field_int(field_member(body, "max_output_tokens"), 0, INT32_MAX, &request->max_tokens))
        return false;
    conversation talk;
    bool submitted = conversation_init(&talk, body->error) &&
                     responses_read_history(answer->call, body, talk.chat) &&
                     responses_read_tools(&talk, body) &&
                     read_format(&talk, field_member(body, "text")) &&
                     read_reasoning(&talk, field_member(body, "reasoning")) &&
                     conversation_read_extensions(&talk, body) &&
                     conversation_submit(&talk, answer, body->error);
    conversation_free(&talk);
    return submitted;
}

static void write_whole(reply *answer, buffer *out) {
    responses_write_response(answer, STAGE_SO_FAR, out);
}

bool responses_serve(exchange *call, brisk_error *error) {
    static const dialect responses = {submit, write_whole, responses_write_piece,
                                      responses_write_end, responses_write_failure};
    return reply_serve(call, &responses, error);
}
