// The response object and its output items.
#include <inttypes.h>

#include "server/call_arguments.h"
#include "server/json_write.h"
#include "server/reply_write.h"
#include "server/responses.h"
#include "server/served_models.h"

// ---- Items ----

void responses_write_item_id(const reply *answer, size_t index, buffer *out) {
    static const char *const prefixes[] = {
        [PART_TEXT] = "msg", [PART_REASONING] = "rs", [PART_TOOL_CALL] = "fc"};
    buffer_printf(out, "\"%s_%s%zu\"", prefixes[answer->choices->parts.items[index].kind],
                  answer->id, index);
}

static void write_text(const reply_part *part, response_stage stage, buffer *out) {
    json_write_string(out, part->text.data, stage == STAGE_OPENING ? 0 : part->text.length);
}

void responses_write_content(const reply_part *part, response_stage stage, buffer *out) {
    buffer_append_text(out, part->kind == PART_REASONING
                                ? "{\"type\":\"reasoning_text\""
                                : "{\"type\":\"output_text\",\"annotations\":[],\"logprobs\":[]");
    buffer_append_text(out, ",\"text\":");
    write_text(part, stage, out);
    buffer_append_char(out, '}');
}

// It is empty for a broken call, so that the client cannot run half of a patch or a script.
void responses_write_custom_input(const reply_part *call, buffer *out) {
    field arguments = {.value = call_arguments_parse(call, out)};
    field input = field_member(&arguments, "input");
    bool is_text = field_is(&input, json_type_string);
    json_write_string(out, is_text ? json_object_get_string(input.value) : "",
                      field_length(&input));
    json_object_put(arguments.value);
}

static void write_call(const reply *answer, size_t index, response_stage stage, buffer *out) {
    const reply_part *call = &answer->choices->parts.items[index];
    declared_tool tool = responses_find_tool(answer->call->json, call->name);
    buffer_printf(
        out, ",\"type\":\"%s_call\",\"call_id\":", tool.is_custom ? "custom_tool" : "function");
    reply_write_call_id(answer, answer->choices, index, "call_", out);
    buffer_append_text(out, ",\"name\":");
    json_write_text(out, tool.name);
    if (tool.space) {
        buffer_append_text(out, ",\"namespace\":");
        json_write_text(out, tool.space);
    }
    buffer_printf(out, ",\"%s\":", tool.is_custom ? "input" : "arguments");
    if (tool.is_custom && stage != STAGE_OPENING)
        responses_write_custom_input(call, out);
    else
        write_text(call, stage, out);
}

static void write_words(const reply_part *part, response_stage stage, buffer *out) {
    buffer_append_text(out, part->kind == PART_REASONING
                                ? ",\"type\":\"reasoning\",\"summary\":[],\"content\":["
                                : ",\"type\":\"message\",\"role\":\"assistant\",\"content\":[");
    if (stage != STAGE_OPENING)
        responses_write_content(part, stage, out);
    buffer_append_char(out, ']');
}

static bool is_whole(const choice *from, size_t index) {
    const reply_part *part = &from->parts.items[index];
    if (index + 1 < from->parts.count)
        return !part->cut_off;
    if (from->finish == BRISK_FINISH_NONE) // the reply failed, unless the part has been closed
        return index < from->parts_closed && !part->cut_off;
    return part->kind == PART_TOOL_CALL ? !part->cut_off : from->finish != BRISK_FINISH_LENGTH;
}

void responses_write_item(const reply *answer, size_t index, response_stage stage, buffer *out) {
    const reply_part *part = &answer->choices->parts.items[index];
    buffer_append_text(out, "{\"id\":");
    responses_write_item_id(answer, index, out);
    if (part->kind == PART_TOOL_CALL)
        write_call(answer, index, stage, out);
    else
        write_words(part, stage, out);
    buffer_printf(out, ",\"status\":\"%s\"}",
                  stage == STAGE_OPENING             ? "in_progress"
                  : is_whole(answer->choices, index) ? "completed"
                                                     : "incomplete");
}

// ---- The response ----

static void write_settings(const reply *answer, buffer *out) {
    static const struct {
        const char *key;
        const char *unset; // as JSON
    } echoed[] = {
        {"instructions", "null"},    {"max_output_tokens", "null"},
        {"metadata", "{}"},          {"parallel_tool_calls", "true"},
        {"reasoning", "null"},       {"text", "{\"format\":{\"type\":\"text\"}}"},
        {"tool_choice", "\"auto\""}, {"tools", "[]"},
    };
    for (size_t i = 0; i < COUNT_OF(echoed); i++) {
        json_object *value = json_object_object_get(answer->call->json, echoed[i].key);
        buffer_printf(out, ",\"%s\":%s", echoed[i].key, value ? "" : echoed[i].unset);
        if (value)
            json_write_value(out, value);
    }
    const brisk_request *request = &answer->chosen.request;
    buffer_printf(out,
                  ",\"temperature\":%.7g,\"top_p\":%.7g,\"truncation\":\"%s\",\"store\":false,"
                  "\"background\":false,\"previous_response_id\":null",
                  request->temperature, request->top_p, request->slide ? "auto" : "disabled");
}

// Parts are found in text, so this counts the tokens that the text would be.
static int32_t reasoning_tokens(const reply *answer, buffer *written) {
    const reply_parts *parts = &answer->choices->parts;
    size_t total = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const buffer *text = &parts->items[i].text;
        if (parts->items[i].kind != PART_REASONING)
            continue;
        size_t count;
        brisk_error error = {0};
        brisk_free(
            brisk_tokenize(answer->call->engine, text->data, text->length, 0, &count, &error));
        written->failed |= error.status == BRISK_OUT_OF_MEMORY;
        total += count;
    }
    return (int32_t)MIN(total, (size_t)answer->usage.generated_tokens);
}

static void write_usage(const reply *answer, buffer *out) {
    const brisk_usage *usage = &answer->usage;
    buffer_printf(out,
                  ",\"usage\":{\"input_tokens\":%d,\"output_tokens\":%d,\"total_tokens\":%d,"
                  "\"input_tokens_details\":{\"cached_tokens\":%d,\"cache_write_tokens\":0},"
                  "\"output_tokens_details\":{\"reasoning_tokens\":%d}}",
                  usage->prompt_tokens, usage->generated_tokens,
                  usage->prompt_tokens + usage->generated_tokens, usage->cached_tokens,
                  reasoning_tokens(answer, out));
    reply_write_costs(usage, 1, out);
}

const char *responses_status(const reply *answer) {
    if (answer->failed)
        return "failed";
    return answer->choices->finish == BRISK_FINISH_LENGTH ? "incomplete" : "completed";
}

static void write_status(const reply *answer, const char *status, buffer *out) {
    buffer_printf(out, ",\"status\":\"%s\",\"incomplete_details\":%s,\"error\":", status,
                  strcmp(status, "incomplete") == 0 ? "{\"reason\":\"max_output_tokens\"}"
                                                    : "null");
    if (strcmp(status, "failed") != 0) {
        buffer_append_text(out, "null");
        return;
    }
    buffer_append_text(out, "{\"code\":\"server_error\",\"message\":");
    json_write_text(out, answer->failure.message);
    buffer_append_char(out, '}');
}

void responses_write_response(const reply *answer, response_stage stage, buffer *out) {
    bool is_over = stage != STAGE_OPENING;
    buffer_printf(
        out, "{\"id\":\"resp_%s\",\"object\":\"response\",\"created_at\":%" PRId64 ",\"model\":",
        answer->id, answer->created);
    json_write_text(out, served_name(answer->call));
    write_status(answer, is_over ? responses_status(answer) : "in_progress", out);
    buffer_append_text(out, ",\"output\":[");
    for (size_t i = 0; is_over && i < answer->choices->parts.count; i++) {
        json_write_separator(out);
        responses_write_item(answer, i, stage, out);
    }
    buffer_append_char(out, ']');
    write_settings(answer, out);
    if (is_over && !answer->failed)
        write_usage(answer, out);
    else
        buffer_append_text(out, ",\"usage\":null");
    reply_write_warnings(answer, out);
    buffer_append_char(out, '}');
}
