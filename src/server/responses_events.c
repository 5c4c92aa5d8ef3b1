// A response as a stream of numbered events.
#include "server/json_write.h"
#include "server/responses.h"

// The type is `response.` and then the subject, if any, and what happened to it.
static void open_event(const char *subject, const char *change, size_t number, buffer *out) {
    const char *joint = *subject ? "." : "";
    buffer_printf(out, "event: response.%s%s%s\n", subject, joint, change);
    buffer_printf(out, "data: {\"type\":\"response.%s%s%s\",\"sequence_number\":%zu", subject,
                  joint, change, number);
}

static void close_event(buffer *out) {
    buffer_append_text(out, "}\n\n");
}

static void write_response_event(const reply *answer, const char *change, size_t number,
                                 response_stage stage, buffer *out) {
    open_event("", change, number, out);
    buffer_append_text(out, ",\"response\":");
    responses_write_response(answer, stage, out);
    close_event(out);
}

static void begin(reply *answer, buffer *out) {
    if (answer->events_written > 0)
        return;
    write_response_event(answer, "created", answer->events_written++, STAGE_OPENING, out);
    write_response_event(answer, "in_progress", answer->events_written++, STAGE_OPENING, out);
}

// ---- Items ----

static const char *change_at(response_stage stage) {
    return stage == STAGE_OPENING ? "added" : "done";
}

static void write_item_event(reply *answer, size_t index, response_stage stage, buffer *out) {
    open_event("output_item", change_at(stage), answer->events_written++, out);
    buffer_printf(out, ",\"output_index\":%zu,\"item\":", index);
    responses_write_item(answer, index, stage, out);
    close_event(out);
}

// Of an event within an item. Leaves it waiting for the key's value.
static void open_inner_event(reply *answer, const part_delta *delta, const char *subject,
                             const char *change, const char *key, buffer *out) {
    open_event(subject, change, answer->events_written++, out);
    buffer_printf(out, ",\"output_index\":%zu,\"item_id\":", delta->index);
    responses_write_item_id(answer, delta->index, out);
    if (delta->part->kind != PART_TOOL_CALL)
        buffer_append_text(out, ",\"content_index\":0");
    if (strcmp(subject, "output_text") == 0)
        buffer_append_text(out, ",\"logprobs\":[]");
    buffer_printf(out, ",\"%s\":", key);
}

static void write_growth(reply *answer, const part_delta *delta, const char *subject,
                         const char *key, buffer *out) {
    if (delta->length > 0) {
        open_inner_event(answer, delta, subject, "delta", "delta", out);
        json_write_string(out, delta->text, delta->length);
        close_event(out);
    }
    if (delta->closes) {
        open_inner_event(answer, delta, subject, "done", key, out);
        json_write_string(out, delta->part->text.data, delta->part->text.length);
        close_event(out);
    }
}

static void write_content_event(reply *answer, const part_delta *delta, response_stage stage,
                                buffer *out) {
    open_inner_event(answer, delta, "content_part", change_at(stage), "part", out);
    responses_write_content(delta->part, stage, out);
    close_event(out);
}

static void write_words_events(reply *answer, const part_delta *delta, buffer *out) {
    if (delta->opens)
        write_content_event(answer, delta, STAGE_OPENING, out);
    write_growth(answer, delta, delta->part->kind == PART_TEXT ? "output_text" : "reasoning_text",
                 "text", out);
    if (delta->closes)
        write_content_event(answer, delta, STAGE_SO_FAR, out);
}

// The text is inside JSON, so it comes at the end. Until then, empty deltas show progress.
static void write_custom_events(reply *answer, const part_delta *delta, buffer *out) {
    open_inner_event(answer, delta, "custom_tool_call_input", "delta", "delta", out);
    responses_write_custom_input(delta->closes ? delta->part : &(reply_part){0}, out);
    close_event(out);
    if (delta->closes) {
        open_inner_event(answer, delta, "custom_tool_call_input", "done", "input", out);
        responses_write_custom_input(delta->part, out);
        close_event(out);
    }
}

static void write_item_events(reply *answer, const part_delta *delta, buffer *out) {
    bool is_call = delta->part->kind == PART_TOOL_CALL;
    if (delta->opens) {
        write_item_event(answer, delta->index, STAGE_OPENING, out);
        answer->choices->in_custom_call =
            is_call && responses_find_tool(answer->call->json, delta->part->name).is_custom;
    }
    if (!is_call)
        write_words_events(answer, delta, out);
    else if (answer->choices->in_custom_call)
        write_custom_events(answer, delta, out);
    else
        write_growth(answer, delta, "function_call_arguments", "arguments", out);
    if (delta->closes)
        write_item_event(answer, delta->index, STAGE_SO_FAR, out);
}

// ---- The stream ----

void responses_write_piece(reply *answer, size_t index, buffer *out) {
    begin(answer, out);
    for (part_delta delta; choice_next_delta(&answer->choices[index], &delta);)
        write_item_events(answer, &delta, out);
}

void responses_write_end(const reply *answer, buffer *out) {
    write_response_event(answer, responses_status(answer), answer->events_written, STAGE_SO_FAR,
                         out);
}

void responses_write_failure(reply *answer, buffer *out) {
    begin(answer, out);
    responses_write_end(answer, out);
}
