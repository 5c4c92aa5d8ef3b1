// A reply's life: queueing its prompts, and sending it whole or as a stream.
#include "server/reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/net.h"
#include "base/random.h"
#include "server/reply_events.h"
#include "server/report.h"

enum { KEEP_ALIVE_MS = 1000 };

static reply *reply_new(exchange *call, const dialect *format, brisk_error *error) {
    reply *answer = malloc(sizeof *answer);
    if (!answer) {
        error_no_memory(error);
        return NULL;
    }
    *answer = (reply){
        .call = call, .format = format, .created = time(NULL), .wake.bell = net_bell_open(error)};
    if (answer->wake.bell < 0) {
        free(answer);
        return NULL;
    }
    snprintf(answer->id, sizeof answer->id, "%016" PRIx64 "%08" PRIx32, random_seed(),
             (uint32_t)random_seed());
    return answer;
}

// Cancels whatever is still running.
static void reply_free(reply *answer) {
    for (size_t i = 0; i < answer->prompt_count; i++)
        brisk_stream_close(answer->prompts[i].stream);
    for (size_t i = 0; i < answer->choice_count; i++) {
        choice *part = &answer->choices[i];
        if (part->finish == BRISK_FINISH_NONE)
            slot_release(answer->call->site->slots, part->slot_id);
        choice_free(part);
    }
    sampling_free(&answer->chosen);
    reply_form_free(answer->form);
    buffer_free(&answer->warnings);
    waker_forget(answer->call->site->wakes, &answer->wake);
    net_close(answer->wake.bell);
    free(answer->prompts);
    free(answer->choices);
    free(answer);
}

bool reply_submit(reply *answer, const brisk_request *request, brisk_error *error) {
    size_t count = answer->choice_count + (size_t)request->choices;
    if (!ARRAY_RESERVE(answer->prompts, answer->prompt_capacity, answer->prompt_count + 1) ||
        !ARRAY_RESERVE(answer->choices, answer->choice_capacity, count))
        return error_no_memory(error);
    brisk_stream *stream = brisk_submit(answer->call->engine, request, error);
    if (!stream)
        return false;
    brisk_stream_set_notify(stream, reply_announce, answer);
    size_t index = answer->prompt_count++;
    answer->prompts[index] =
        (running_prompt){.stream = stream, .first_choice = answer->choice_count};
    bool parsable = true;
    while (answer->choice_count < count) {
        choice *added = &answer->choices[answer->choice_count++];
        *added = (choice){
            .parser = answer->form ? reply_parser_new(answer->form) : NULL,
            .prompt_index = index,
            .slot_id = slot_claim(answer->call->site->slots, &answer->chosen.request),
        };
        parsable &= added->parser || !answer->form;
    }
    return parsable || error_no_memory(error);
}

const brisk_usage *reply_prompt_usage(const reply *answer, const choice *part) {
    return &answer->prompts[part->prompt_index].usage;
}

// ---- Replies ----

static bool is_over(const reply *answer) {
    return answer->done || answer->failed || answer->client_gone;
}

// Each choice's first token comes from the prompt's step, before the time starts.
double usage_decode_rate(const brisk_usage *usage, size_t choice_count) {
    double tokens = usage->generated_tokens - (double)choice_count;
    double seconds = usage->generation_seconds;
    return tokens > 0 && seconds > 0 ? tokens / seconds : 0;
}

static void finish(void *answer) {
    reply_count_work(answer, WORK_WRITE);
    report_end(answer);
    reply_free(answer);
}

static http_flow fill_stream(void *state, buffer *out) {
    reply *answer = state;
    double deadline = clock_seconds() + KEEP_ALIVE_MS / 1e3;
    while (!is_over(answer) && out->length == 0 && !out->failed) {
        int left_ms = (int)((deadline - clock_seconds()) * 1e3);
        if (left_ms > 0)
            reply_advance(answer, left_ms, out);
        else
            buffer_append_text(out, ": keep-alive\n\n");
    }
    if (is_over(answer))
        report_end(answer); // before the client can learn that it is
    if (answer->client_gone)
        return HTTP_ABORT;
    if (answer->failed && answer->format->write_failure) {
        answer->format->write_failure(answer, out);
    } else if (answer->failed) {
        buffer_append_text(out, "data: ");
        route_error_writer(answer->call->route)(out, http_status_of(&answer->failure),
                                                &answer->failure);
        buffer_append_text(out, "\n\n");
    } else if (answer->done) {
        reply_write_piece(answer, answer->last_choice, out);
        answer->format->write_end(answer, out);
        reply_count_work(answer, WORK_FORMAT);
    }
    return is_over(answer) ? HTTP_END : HTTP_MORE;
}

static bool send_whole(reply *answer, brisk_error *error) {
    while (!is_over(answer))
        reply_advance(answer, -1, NULL);
    if (answer->client_gone)
        return true;
    if (answer->failed) {
        *error = answer->failure;
        return false;
    }
    buffer json = {0};
    answer->format->write_whole(answer, &json);
    reply_count_work(answer, WORK_FORMAT);
    return http_reply_json(answer->call, &json, error);
}

// Frees answer, now or when the stream ends.
static bool send_reply(reply *answer, brisk_error *error) {
    answer->cpu_mark = clock_thread_seconds();
    reply_ring(answer); // a stream only notifies after it has been found empty
    if (answer->streamed)
        return http_reply_events(answer->call, (http_source){fill_stream, finish, answer}, error);
    bool replied = send_whole(answer, error);
    finish(answer);
    return replied;
}

bool reply_serve(exchange *call, const dialect *format, brisk_error *error) {
    reply *answer = reply_new(call, format, error);
    if (!answer)
        return false;
    field body = {.value = call->json, .error = error};
    if (sampling_read(&body, call->engine, &answer->chosen) &&
        field_bool(field_member(&body, "stream"), &answer->streamed) &&
        format->submit(&body, answer))
        return send_reply(answer, error);
    reply_free(answer);
    return false;
}
