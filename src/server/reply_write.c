// Timings, token counts and log-probabilities as JSON.
#include "server/reply_write.h"

#include <inttypes.h>
#include <math.h>

#include "server/json_write.h"

static void write_phase(const char *name, int32_t tokens, double seconds, double rate,
                        buffer *out) {
    buffer_printf(out, ",\"%s_n\":%d,\"%s_ms\":%.3f", name, tokens, name, seconds * 1e3);
    buffer_printf(out, ",\"%s_per_token_ms\":%.4f,\"%s_per_second\":%.3f", name,
                  rate > 0 ? 1e3 / rate : 0, name, rate);
}

void reply_write_costs(const brisk_usage *usage, size_t choice_count, buffer *out) {
    int32_t computed = usage->prompt_tokens - usage->cached_tokens;
    buffer_printf(out, ",\"timings\":{\"cache_n\":%d", usage->cached_tokens);
    write_phase("prompt", computed, usage->prompt_seconds,
                usage->prompt_seconds > 0 ? computed / usage->prompt_seconds : 0, out);
    write_phase("predicted", usage->generated_tokens, usage->generation_seconds,
                usage_decode_rate(usage, choice_count), out);
    buffer_printf(out, ",\"draft_n\":%d,\"draft_n_accepted\":%d", usage->drafted_tokens,
                  usage->accepted_tokens);
    if (usage->image_tokens > 0)
        buffer_printf(out, ",\"encoded_tiles\":%d,\"encode_ms\":%.3f", usage->encoded_tiles,
                      usage->encode_seconds * 1e3);
    buffer_printf(out,
                  "},\"context_usage\":{\"reused_tokens\":%d,\"moved_tokens\":%d,"
                  "\"computed_tokens\":%d,\"first_computed\":%d,\"dropped_tokens\":%d,"
                  "\"dropped_messages\":%d,\"shifted_tokens\":%" PRId64
                  ",\"recomputed_tokens\":%" PRId64 "}",
                  usage->cached_tokens, usage->moved_tokens, computed, usage->first_computed,
                  usage->dropped_tokens, usage->dropped_messages, usage->shifted_tokens,
                  usage->recomputed_tokens);
}

void reply_write_logprob(float logprob, buffer *out) {
    // JSON has no infinity, and OpenAI writes this for a token that cannot occur.
    buffer_printf(out, "%.9g", isfinite(logprob) ? logprob : -9999.0);
}

// Leaves the object open.
static void write_token(const reply *answer, scored_token token, buffer *out) {
    size_t length;
    const char *bytes = brisk_token_bytes(answer->call->engine, token.id, &length);
    json_write_separator(out);
    buffer_printf(out, "{\"id\":%d,\"token\":", token.id);
    json_write_string(out, bytes, length);
    buffer_append_text(out, ",\"logprob\":");
    reply_write_logprob(token.logprob, out);
    buffer_append_text(out, ",\"bytes\":");
    json_write_bytes(out, bytes, length);
}

void reply_write_scores(const reply *answer, const choice *part, buffer *out) {
    buffer_append_char(out, '[');
    for (size_t at = 0; at < part->score_count; at += 1 + part->top_count) {
        write_token(answer, part->scores[at], out);
        buffer_append_text(out, ",\"top_logprobs\":[");
        for (size_t i = 1; i <= part->top_count; i++) {
            write_token(answer, part->scores[at + i], out);
            buffer_append_char(out, '}');
        }
        buffer_append_text(out, "]}");
    }
    buffer_append_char(out, ']');
}
