// Latencies are taken from the engine's token times, so a slow client does not add to them.
#include "server/report.h"

#include <inttypes.h>

#include "base/clock.h"

static void count_token(reply *answer, choice *part, double time) {
    metrics *figures = answer->call->site->figures;
    metrics_count_token(figures);
    if (answer->tokens_seen++ == 0) {
        answer->first_token_at = time;
        metrics_observe(figures, LATENCY_FIRST_TOKEN, time - answer->call->arrived);
    }
    if (part->generated_tokens > 1)
        metrics_observe(figures, LATENCY_NEXT_TOKEN, time - part->last_token_at);
    part->last_token_at = time;
}

void report_output(reply *answer, choice *part, const brisk_event *event) {
    slot_table *slots = answer->call->site->slots;
    if (part->slot_id == NO_SLOT) // all were busy while it waited
        part->slot_id = slot_claim(slots, &answer->chosen.request);
    slot_update(slots, part->slot_id, part->generated_tokens, part->has_new_line);
    if (event->kind == BRISK_EVENT_TOKEN)
        count_token(answer, part, event->time);
    else
        slot_release(slots, part->slot_id);
}

void report_prompt(const reply *answer, const brisk_usage *usage) {
    const http_site *site = answer->call->site;
    watch_note_request(site->watch, usage);
    metrics_count_prompt(site->figures, usage);
    metrics_observe(site->figures, LATENCY_QUEUE, usage->queue_seconds);
}

static void note_completed(const reply *answer, buffer *note) {
    const brisk_usage *usage = &answer->usage;
    buffer_printf(note, "%d prompt tokens (%d cached, %d computed", usage->prompt_tokens,
                  usage->cached_tokens, usage->prompt_tokens - usage->cached_tokens);
    if (usage->dropped_tokens > 0)
        buffer_printf(note, ", %d more dropped", usage->dropped_tokens);
    if (usage->image_tokens > 0)
        buffer_printf(note, "; %d for images, %d tiles encoded", usage->image_tokens,
                      usage->encoded_tiles);
    double first_token_at = answer->tokens_seen ? answer->first_token_at : clock_seconds();
    buffer_printf(note, "), %s in %.0f ms", answer->tokens_seen ? "first token" : "done",
                  (first_token_at - answer->call->arrived) * 1e3);
    if (usage->queue_seconds >= 0.1)
        buffer_printf(note, " (%.0f queued)", usage->queue_seconds * 1e3);
    buffer_printf(note, ", %d generated", usage->generated_tokens);
    double rate = usage_decode_rate(usage, answer->choice_count);
    if (rate > 0)
        buffer_printf(note, " at %.1f tokens/s", rate);
    if (usage->drafted_tokens > 0)
        buffer_printf(note, ", %d of %d drafted accepted", usage->accepted_tokens,
                      usage->drafted_tokens);
    if (usage->shifted_tokens > 0)
        buffer_printf(note, ", %" PRId64 " shifted out", usage->shifted_tokens);
}

void report_end(reply *answer) {
    if (answer->reported)
        return;
    answer->reported = true;
    exchange *call = answer->call;
    metrics *figures = call->site->figures;
    double seconds = clock_seconds() - call->arrived;
    if (answer->done) {
        note_completed(answer, &call->note);
        metrics_count_request(figures, OUTCOME_COMPLETED);
        metrics_observe(figures, LATENCY_REQUEST, seconds);
    } else {
        bool broke = answer->failed && answer->failure.status != BRISK_CANCELLED;
        const char *ending = answer->failed ? "stopped" : "cancelled by the client";
        buffer_printf(&call->note, "%s after %zu tokens, %.2f s", broke ? "failed" : ending,
                      answer->tokens_seen, seconds);
        metrics_count_request(figures, broke ? OUTCOME_FAILED : OUTCOME_CANCELLED);
    }
    buffer_printf(&call->note, ", on %s", brisk_engine_info(call->engine)->device);
}
