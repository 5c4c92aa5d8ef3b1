#include "server/reply_events.h"

#include "base/log.h"
#include "base/net.h"
#include "server/report.h"

enum {
    EVENTS_PER_ROUND = 64, // so that a fast stream cannot keep the socket from being watched
    // Tokens that come closer than this share a wake-up and a write. It grows with the number of
    // streams, since their writes would otherwise cost as much as a small model's steps.
    MIN_GATHER_MS = 2,
    MAX_GATHER_MS = 8,
    STREAMS_PER_GATHER_MS = 8,
    MAX_HELD_BYTES = 256 << 20,
};

void reply_ring(const reply *answer) {
    net_bell_ring(answer->wake.bell);
}

void reply_announce(void *user) {
    reply *answer = user;
    wake_mode mode = atomic_load(&answer->waking);
    if (mode == WAKE_DIRECTLY)
        reply_ring(answer);
    else if (mode == WAKE_BY_WAKER)
        waker_ask(answer->call->site->wakes, &answer->wake);
}

static void fail(reply *answer, const brisk_error *cause) {
    answer->failed = true;
    answer->failure = *cause;
    if (cause->status != BRISK_CANCELLED && cause->status != BRISK_INVALID_ARGUMENT)
        log_error("a request failed: %s", cause->message);
}

void reply_write_piece(reply *answer, size_t index, buffer *out) {
    choice *part = &answer->choices[index];
    if (part->text.length == 0 && part->score_count == 0 && part->finish == BRISK_FINISH_NONE)
        return;
    answer->format->write_piece(answer, index, out);
    buffer_truncate(&part->text, 0);
    part->score_count = 0;
    part->begun = true;
}

static int gather_ms(const reply *answer) {
    int share = atomic_load(&answer->call->site->open_exchanges) / STREAMS_PER_GATHER_MS;
    return MIN(MAX(share, MIN_GATHER_MS), MAX_GATHER_MS);
}

// About what a token and its log-probability come to in JSON, where its bytes are numbers too.
static size_t score_bytes(const reply *answer, int32_t token) {
    size_t length;
    brisk_token_bytes(answer->call->engine, token, &length);
    return 64 + 5 * length;
}

// A stream keeps nothing that it has sent but a conversation's text.
static bool can_hold(reply *answer, const brisk_event *event, brisk_error *error) {
    if (!answer->streamed || answer->form)
        answer->held_bytes += MAX(event->text_length, 1);
    if (!answer->streamed && answer->chosen.request.logprobs) {
        answer->held_bytes += score_bytes(answer, event->token);
        for (int32_t i = 0; i < event->top_count; i++)
            answer->held_bytes += score_bytes(answer, event->top_tokens[i]);
    }
    return answer->held_bytes <= MAX_HELD_BYTES ||
           error_field(error, "max_tokens",
                       "the reply has grown past the limit of %d MiB; lower 'max_tokens' or 'n'%s",
                       MAX_HELD_BYTES >> 20, answer->streamed ? "" : ", or use 'stream'");
}

static void take_output(reply *answer, size_t index, const brisk_event *event, buffer *out) {
    choice *part = &answer->choices[index];
    bool added = choice_add(part, event, answer->chosen.request.logprobs || answer->lists_tokens);
    answer->is_fast = event->kind == BRISK_EVENT_TOKEN && part->generated_tokens > 1 &&
                      event->time - part->last_token_at < gather_ms(answer) / 1e3;
    report_output(answer, part, event);
    brisk_error failure;
    if (!(added ? can_hold(answer, event, &failure) : error_no_memory(&failure))) {
        fail(answer, &failure);
        return;
    }
    if (event->kind == BRISK_EVENT_FINISH)
        answer->choices_done++;
    if (answer->choices_done == answer->choice_count)
        answer->last_choice = index; // held until the usage is in, so that it can carry the timings
    else if (answer->streamed)
        reply_write_piece(answer, index, out);
}

// The prompts run side by side, so their counts add up and their times do not.
static void take_usage(reply *answer, running_prompt *prompt, const brisk_usage *usage) {
    report_prompt(answer, usage);
    prompt->usage = *usage;
    brisk_usage *sum = &answer->usage;
    sum->first_computed = answer->prompts[0].usage.first_computed;
    sum->prompt_tokens += usage->prompt_tokens;
    sum->cached_tokens += usage->cached_tokens;
    sum->moved_tokens += usage->moved_tokens;
    sum->dropped_tokens += usage->dropped_tokens;
    sum->dropped_messages += usage->dropped_messages;
    sum->shifted_tokens += usage->shifted_tokens;
    sum->recomputed_tokens += usage->recomputed_tokens;
    sum->generated_tokens += usage->generated_tokens;
    sum->drafted_tokens += usage->drafted_tokens;
    sum->accepted_tokens += usage->accepted_tokens;
    sum->image_tokens += usage->image_tokens;
    sum->encoded_tiles += usage->encoded_tiles;
    sum->encode_seconds += usage->encode_seconds;
    sum->queue_seconds = answer->prompts[0].usage.queue_seconds;
    sum->prompt_seconds = MAX(sum->prompt_seconds, usage->prompt_seconds);
    sum->generation_seconds = MAX(sum->generation_seconds, usage->generation_seconds);
    answer->done = ++answer->prompts_done == answer->prompt_count;
}

static void read_prompt_events(reply *answer, running_prompt *prompt, buffer *out) {
    for (int i = 0; i < EVENTS_PER_ROUND; i++) {
        const brisk_event *event =
            prompt->stream && !answer->failed ? brisk_stream_next(prompt->stream, 0) : NULL;
        if (!event)
            return;
        if (event->kind == BRISK_EVENT_TOKEN || event->kind == BRISK_EVENT_FINISH) {
            take_output(answer, prompt->first_choice + (size_t)event->choice, event, out);
        } else if (event->kind == BRISK_EVENT_ERROR) {
            fail(answer, event->error);
        } else if (event->kind == BRISK_EVENT_DONE) {
            take_usage(answer, prompt, event->usage);
            brisk_stream_close(prompt->stream);
            prompt->stream = NULL;
        }
    }
    reply_ring(answer); // there may be more
}

void reply_count_work(reply *answer, work_kind kind) {
    metrics_count_work(answer->call->site->figures, kind, &answer->cpu_mark);
}

// A first token is not kept waiting, and a lone stream has none to share a wake-up with.
static wake_mode usual_waking(const reply *answer) {
    bool is_alone = atomic_load(&answer->call->site->open_exchanges) == 1;
    return answer->tokens_seen == 0 || is_alone ? WAKE_DIRECTLY : WAKE_BY_WAKER;
}

// Announcements are heeded again before the streams are read, so that no event is missed.
static void read_events(reply *answer, buffer *out) {
    reply_count_work(answer, WORK_WRITE);
    atomic_store(&answer->waking, usual_waking(answer));
    answer->is_fast = false;
    for (size_t i = 0; i < answer->prompt_count; i++)
        read_prompt_events(answer, &answer->prompts[i], out);
    atomic_store(&answer->waking, answer->is_fast ? WAKE_NEVER : usual_waking(answer));
    reply_count_work(answer, WORK_FORMAT);
}

void reply_advance(reply *answer, int timeout_ms, buffer *out) {
    const exchange *call = answer->call;
    net_news news = net_wait(call->socket, answer->wake.bell, call->site->stop_alarm,
                             answer->is_fast ? gather_ms(answer) : timeout_ms);
    if (news == NET_PEER_GONE)
        answer->client_gone = true;
    else if (news == NET_ALARM)
        fail(answer,
             &(brisk_error){.status = BRISK_CANCELLED, .message = "the server is stopping"});
    else
        read_events(answer, out);
}
