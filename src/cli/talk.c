// Sending a terminal chat to the engine, and printing its answers.
#include "cli/talk.h"

#include <json-c/json_tokener.h>
#include <stdlib.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "cli/console.h"
#include "engine/engine.h"
#include "text/reply_form.h"

enum { INTERRUPT_CHECK_MS = 50 };

static void turn_free(turn *entry) {
    for (size_t i = 0; i < entry->image_count; i++)
        buffer_free(&entry->images[i]);
    free(entry->images);
    buffer_free(&entry->question);
    buffer_free(&entry->answer);
}

// The engine never goes back to a turn that it has dropped, so neither need the history.
static void forget_dropped(talk *history, size_t count) {
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        turn_free(&history->turns[i]);
    history->turn_count -= count;
    memmove(history->turns, history->turns + count, history->turn_count * sizeof(turn));
    log_warning("the context is full: dropped the %zu oldest turn%s", count, count == 1 ? "" : "s");
}

static bool add_question(brisk_chat *chat, const turn *entry, brisk_error *error) {
    if (!brisk_chat_add(chat, "user", "", 0, error))
        return false;
    for (size_t i = 0; i < entry->image_count; i++)
        if (!brisk_chat_add_image(chat, entry->images[i].data, entry->images[i].length, error))
            return false;
    return brisk_chat_add_text(chat, entry->question.data, entry->question.length, error);
}

static bool fill_chat(const talk *history, const turn *next, brisk_chat *chat, brisk_error *error) {
    const char *system = history->given->system;
    if (system && !brisk_chat_add(chat, "system", system, strlen(system), error))
        return false;
    for (size_t i = 0; i < history->turn_count; i++) {
        const turn *past = &history->turns[i];
        if (!add_question(chat, past, error) ||
            !brisk_chat_add(chat, "assistant", past->answer.data, past->answer.length, error))
            return false;
    }
    return add_question(chat, next, error);
}

// Lets the model reason before a schema holds, and has its markers reach the parser.
static reply_form *form_reply(const talk *history, brisk_chat *chat, brisk_request *request,
                              brisk_error *error) {
    reply_rules rules = {
        .schema = request->json_schema ? json_tokener_parse(request->json_schema) : NULL,
        .strict_schema = true,
        .keeps_reasoning_in_text = request->grammar != NULL,
    };
    reply_form *form = reply_form_new(history->engine->loaded->chat, chat, &rules, error);
    json_object_put(rules.schema);
    if (!form)
        return NULL;
    request->shown_tokens = reply_form_markers(form, &request->shown_token_count);
    if (reply_form_grammar(form) && !request->grammar) {
        request->grammar = reply_form_grammar(form);
        request->json_schema = NULL;
        request->ignore_stop = true;
    }
    return form;
}

// The caller frees *form whatever the result.
static brisk_stream *submit(const talk *history, const turn *next, reply_form **form,
                            brisk_error *error) {
    brisk_chat *chat = brisk_chat_new();
    if (!chat) {
        error_no_memory(error);
        return NULL;
    }
    brisk_request request;
    presets_init_request(history->engine, &request);
    request.chat = chat;
    request.slide = true;
    char salt[32]; // so that nothing is moved from a conversation that was cleared
    snprintf(salt, sizeof salt, "cleared %d", history->times_cleared);
    request.cache_salt = history->times_cleared > 0 ? salt : NULL;
    *form =
        fill_chat(history, next, chat, error) ? form_reply(history, chat, &request, error) : NULL;
    brisk_stream *stream = *form ? brisk_submit(history->engine, &request, error) : NULL;
    brisk_chat_free(chat);
    return stream;
}

// Reasoning goes to standard error, so that a pipe gets only the answer.
static void print_parts(reply_parts *parts, buffer *answer, bool *was_reasoning) {
    for (size_t i = 0; i < parts->count; i++) {
        const buffer *text = &parts->items[i].text;
        bool is_reasoning = parts->items[i].kind == PART_REASONING;
        if (*was_reasoning && !is_reasoning)
            fputs("\n\n", stderr);
        *was_reasoning = is_reasoning;
        if (is_reasoning) {
            fwrite(text->data, 1, text->length, stderr);
        } else {
            console_write_text(text->data, text->length);
            buffer_append(answer, text->data, text->length);
        }
    }
    reply_parts_free(parts);
}

// Returns the stream's last event.
static const brisk_event *print_answer(brisk_stream *stream, reply_parser *parser, buffer *answer,
                                       brisk_finish *finish) {
    reply_parts parts = {0};
    bool was_reasoning = false;
    for (;;) {
        if (interrupt_take() || ferror(stdout))
            brisk_stream_cancel(stream);
        const brisk_event *event = brisk_stream_next(stream, INTERRUPT_CHECK_MS);
        if (!event)
            continue;
        if (event->kind == BRISK_EVENT_DONE || event->kind == BRISK_EVENT_ERROR)
            return event;
        if (event->kind == BRISK_EVENT_FINISH)
            *finish = event->finish;
        answer->failed |= !reply_parser_push(parser, event->text, event->text_length, &parts) ||
                          (event->kind == BRISK_EVENT_FINISH && !reply_parser_end(parser, &parts));
        print_parts(&parts, answer, &was_reasoning);
    }
}

static bool answer_turn(talk *history, brisk_stream *stream, const reply_form *form, turn *next,
                        brisk_error *error) {
    reply_parser *parser = reply_parser_new(form);
    if (!parser)
        return error_no_memory(error);
    brisk_finish finish = BRISK_FINISH_NONE;
    const brisk_event *last = print_answer(stream, parser, &next->answer, &finish);
    reply_parser_free(parser);
    if (next->answer.failed)
        return error_no_memory(error);
    if (next->answer.length == 0 || next->answer.data[next->answer.length - 1] != '\n')
        console_write_text("\n", 1);
    if (ferror(stdout))
        return error_set(error, BRISK_IO_ERROR, "cannot write the answer to standard output");
    if (last->kind == BRISK_EVENT_ERROR) {
        *error = *last->error;
        return false;
    }
    const brisk_usage *usage = last->usage;
    if (finish == BRISK_FINISH_LENGTH &&
        usage->generated_tokens != history->given->replies.max_tokens)
        log_warning("the answer stopped after %d tokens; -n allows more, and -c a larger context",
                    usage->generated_tokens);
    if (usage->shifted_tokens > 0)
        log_warning("the answer outgrew the context, so its end did not see all that came before");
    forget_dropped(history, (size_t)usage->dropped_messages / 2);
    log_debug("%d prompt tokens (%d cached) in %.2f s, %d generated in %.2f s",
              usage->prompt_tokens, usage->cached_tokens, usage->prompt_seconds,
              usage->generated_tokens, usage->generation_seconds);
    return true;
}

bool talk_attach(talk *history, const char *path, brisk_error *error) {
    turn *next = &history->next;
    if (!ARRAY_RESERVE(next->images, next->image_capacity, next->image_count + 1))
        return error_no_memory(error);
    buffer file = {0};
    file.data = file_read(path, &file.length, error);
    if (!file.data)
        return false;
    next->images[next->image_count++] = file;
    return true;
}

bool talk_ask(talk *history, const char *text, size_t length, brisk_error *error) {
    if (!ARRAY_RESERVE(history->turns, history->turn_capacity, history->turn_count + 1))
        return error_no_memory(error);
    turn next = history->next;
    history->next = (turn){0};
    buffer_append(&next.question, text, length);
    if (next.question.failed) {
        turn_free(&next);
        return error_no_memory(error);
    }
    reply_form *form = NULL;
    brisk_stream *stream = submit(history, &next, &form, error);
    bool answered = stream && answer_turn(history, stream, form, &next, error);
    if (stream)
        brisk_stream_close(stream);
    reply_form_free(form);
    if (next.answer.length > 0)
        history->turns[history->turn_count++] = next;
    else
        turn_free(&next);
    return answered;
}

void talk_clear(talk *history) {
    for (size_t i = 0; i < history->turn_count; i++)
        turn_free(&history->turns[i]);
    turn_free(&history->next);
    free(history->turns);
    *history = (talk){.engine = history->engine,
                      .given = history->given,
                      .times_cleared = history->times_cleared + 1};
}
