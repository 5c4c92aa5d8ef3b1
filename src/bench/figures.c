// Each figure's definition, and its reason for when there is none.
#include "bench/figures.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "bench/tally.h"

static const char *const keys[FIGURE_COUNT] = {
    [FIGURE_REQUESTS] = "requests",
    [FIGURE_PROMPT_TOKENS] = "prompt_tokens",
    [FIGURE_CACHED_TOKENS] = "cached_tokens",
    [FIGURE_IMAGE_TOKENS] = "image_tokens",
    [FIGURE_ENCODED_TILES] = "encoded_tiles",
    [FIGURE_DRAFTED_TOKENS] = "drafted_tokens",
    [FIGURE_ACCEPTED_TOKENS] = "accepted_tokens",
    [FIGURE_OUTPUT_TOKENS] = "output_tokens",
    [FIGURE_SECONDS] = "seconds",
    [FIGURE_ENCODE] = "encode_ms",
    [FIGURE_FIRST] = "first_token_ms",
    [FIGURE_FIRST_P50] = "first_token_p50_ms",
    [FIGURE_FIRST_P95] = "first_token_p95_ms",
    [FIGURE_FIRST_P99] = "first_token_p99_ms",
    [FIGURE_SECOND] = "second_token_ms",
    [FIGURE_SECOND_P50] = "second_token_p50_ms",
    [FIGURE_SECOND_P95] = "second_token_p95_ms",
    [FIGURE_SECOND_P99] = "second_token_p99_ms",
    [FIGURE_CHUNK_GAP] = "chunk_gap_ms",
    [FIGURE_PREFILL_RATE] = "prefill_tokens_per_second",
    [FIGURE_PREFILL_SPREAD] = "prefill_spread_percent",
    [FIGURE_STREAM_RATE] = "stream_tokens_per_second",
    [FIGURE_DECODE_RATE] = "decode_tokens_per_second",
    [FIGURE_DECODE_SPREAD] = "decode_spread_percent",
    [FIGURE_OUTPUT_RATE] = "output_tokens_per_second",
    [FIGURE_REQUEST_RATE] = "requests_per_second",
    [FIGURE_FIRST_FORWARD] = "first_forward_ms",
    [FIGURE_SECOND_FORWARD] = "second_forward_ms",
    [FIGURE_TOKENIZE] = "tokenize_ms",
    [FIGURE_DETOKENIZE] = "detokenize_ms",
    [FIGURE_HOST] = "host_ms_per_step",
    [FIGURE_HOST_TOKEN] = "host_us_per_token",
    [FIGURE_HOST_SCHEDULE] = "host_schedule_us_per_token",
    [FIGURE_HOST_DRAFT] = "host_draft_us_per_token",
    [FIGURE_HOST_BATCH] = "host_batch_us_per_token",
    [FIGURE_HOST_SAMPLE] = "host_sample_us_per_token",
    [FIGURE_HOST_DETOKENIZE] = "host_detokenize_us_per_token",
    [FIGURE_HOST_EVENT] = "host_event_us_per_token",
    [FIGURE_BANDWIDTH] = "memory_gb_per_second",
    [FIGURE_BANDWIDTH_SHARE] = "memory_share_percent",
};

const char *figure_key(figure_id id) {
    return keys[id];
}

bench_figure figure_unknown(const char *format, ...) {
    bench_figure out = {.value = NAN};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.reason, sizeof out.reason, format, arguments);
    va_end(arguments);
    return out;
}

// Every count is checked before it divides, so only a time can have been zero.
bench_figure figure_known(double value) {
    return isfinite(value) ? (bench_figure){.value = value}
                           : figure_unknown("the tokens all came at the same instant");
}

bool figure_is_known(const bench_figure *figure) {
    return !*figure->reason;
}

bench_figure figure_scaled(bench_figure figure, double factor) {
    return figure_is_known(&figure) ? figure_known(figure.value * factor) : figure;
}

// The value, provided that the figure which it rests on is known.
static bench_figure given(const bench_figure *basis, double value) {
    return figure_is_known(basis) ? figure_known(value) : *basis;
}

// ---- Latency ----

static const char *plural(int32_t count) {
    return count == 1 ? "" : "s";
}

static bench_figure first_token_of(const tally *sum) {
    if (sum->first_waits.count > 0)
        return figure_known(1e3 * samples_mean(&sum->first_waits));
    return figure_unknown("no reply had any text; the longest ended after %d token%s",
                          sum->most_tokens, plural(sum->most_tokens));
}

static bench_figure second_token_of(const tally *sum) {
    if (sum->later_tokens > 0)
        return figure_known(1e3 * sum->gap_seconds / sum->later_tokens);
    if (sum->most_tokens > 1)
        return figure_unknown("no reply, of up to %d tokens, came in more than one chunk",
                              sum->most_tokens);
    if (sum->short_replies > 0)
        return figure_unknown("an end token or a full context ended each reply after %d token%s, "
                              "and a gap needs 2",
                              sum->most_tokens, plural(sum->most_tokens));
    return figure_unknown("only 1 token was asked for, and a gap needs 2");
}

static void set_latency(bench_figure *out, bench_figure mean, samples *seconds) {
    static const double percents[] = {50, 95, 99};
    out[0] = mean;
    for (size_t i = 0; i < COUNT_OF(percents); i++)
        out[1 + i] =
            seconds->count ? figure_known(1e3 * samples_percentile(seconds, percents[i])) : mean;
}

// ---- Throughput ----

static void set_counts(const tally *sum, bench_figure *of) {
    of[FIGURE_REQUESTS] = figure_known(sum->replies);
    of[FIGURE_PROMPT_TOKENS] = sum->lacks_prompt_count
                                   ? figure_unknown("the server does not count prompt tokens")
                                   : figure_known(sum->prompt_tokens / sum->prompts);
    of[FIGURE_CACHED_TOKENS] = sum->lacks_cached_count
                                   ? figure_unknown("the server does not count cached tokens")
                                   : figure_known(sum->cached_tokens / sum->prompts);
    of[FIGURE_OUTPUT_TOKENS] = figure_known(sum->output_tokens / sum->replies);
    of[FIGURE_SECONDS] = figure_known(sum->seconds);
}

static void set_drafts(const tally *sum, bench_figure *of) {
    of[FIGURE_DRAFTED_TOKENS] = sum->lacks_draft_count
                                    ? figure_unknown("the server does not count drafted tokens")
                                    : figure_known(sum->drafted_tokens / sum->replies);
    of[FIGURE_ACCEPTED_TOKENS] =
        given(&of[FIGURE_DRAFTED_TOKENS], sum->accepted_tokens / sum->replies);
}

static void set_images(const tally *sum, bench_figure *of) {
    double prompts = MAX(sum->image_prompts, 1);
    of[FIGURE_IMAGE_TOKENS] = sum->lacks_image_count
                                  ? figure_unknown("the server does not count image tokens")
                                  : figure_known(sum->image_tokens / prompts);
    of[FIGURE_ENCODED_TILES] = sum->lacks_encoding
                                   ? figure_unknown("the server does not report its image encoding")
                                   : figure_known(sum->encoded_tiles / prompts);
    of[FIGURE_ENCODE] = given(&of[FIGURE_ENCODED_TILES], 1e3 * sum->encode_seconds / prompts);
}

static bench_figure prefill_rate_of(const tally *sum, const bench_figure *of, bool is_warm) {
    if (sum->lacks_prompt_count)
        return of[FIGURE_PROMPT_TOKENS];
    if (sum->lacks_cached_count && is_warm)
        return of[FIGURE_CACHED_TOKENS];
    return given(&of[FIGURE_FIRST], sum->computed_tokens / sum->prompt_seconds);
}

static bench_figure spread_of(const bench_figure *rate, const samples *rates) {
    if (!figure_is_known(rate))
        return *rate;
    if (rates->count < 2)
        return figure_unknown("a spread needs 2 iterations");
    return figure_known(rate->value > 0 ? 100 * samples_deviation(rates) / samples_mean(rates) : 0);
}

static void set_rates(const tally *sum, bool is_warm, bench_figure *of) {
    const bench_figure *second = &of[FIGURE_SECOND];
    of[FIGURE_CHUNK_GAP] = given(second, 1e3 * sum->gap_seconds / (double)sum->gaps.count);
    of[FIGURE_PREFILL_RATE] = prefill_rate_of(sum, of, is_warm);
    of[FIGURE_PREFILL_SPREAD] = spread_of(&of[FIGURE_PREFILL_RATE], &sum->prefill_rates);
    of[FIGURE_STREAM_RATE] = given(second, sum->later_tokens / sum->gap_seconds);
    of[FIGURE_DECODE_RATE] = given(second, sum->later_tokens / sum->decode_seconds);
    of[FIGURE_DECODE_SPREAD] = spread_of(&of[FIGURE_DECODE_RATE], &sum->decode_rates);
    of[FIGURE_OUTPUT_RATE] = given(&of[FIGURE_FIRST], sum->output_tokens / sum->seconds);
    of[FIGURE_REQUEST_RATE] = given(&of[FIGURE_FIRST], sum->replies / sum->seconds);
}

// ---- Inside the engine ----

static void set_host(const tally *sum, bench_figure *of) {
    const step_totals *steps = &sum->steps;
    of[FIGURE_HOST] = steps->steps
                          ? figure_known(1e3 * steps->host_seconds / (double)steps->steps)
                          : figure_unknown("the run ended before the engine had counted a step");
    double scale = 1e6 / MAX(sum->step_tokens, 1);
    of[FIGURE_HOST_TOKEN] = given(&of[FIGURE_HOST], scale * steps->host_seconds);
    for (host_part part = 0; part < HOST_PART_COUNT; part++)
        of[FIGURE_HOST_SCHEDULE + part] =
            given(&of[FIGURE_HOST], scale * steps->part_seconds[part]);
}

static void set_inner(const tally *sum, const bench_figure *memory_rate, bench_figure *of) {
    of[FIGURE_FIRST_FORWARD] =
        given(&of[FIGURE_FIRST], 1e3 * sum->first_forward / (double)sum->first_waits.count);
    of[FIGURE_SECOND_FORWARD] =
        given(&of[FIGURE_SECOND], 1e3 * sum->later_forward / sum->later_tokens);
    of[FIGURE_TOKENIZE] = figure_known(1e3 * sum->tokenize_seconds / sum->prompts);
    of[FIGURE_DETOKENIZE] = figure_known(1e3 * sum->detokenize_seconds / sum->replies);
    // The streams share one pass over the weights for each token of theirs that was not drafted.
    double step_rate = MAX(sum->later_tokens - sum->accepted_tokens, 0) / sum->gap_seconds;
    double bytes_per_second =
        sum->weight_bytes * step_rate + sum->cache_bytes / sum->decode_seconds;
    of[FIGURE_BANDWIDTH] = given(&of[FIGURE_STREAM_RATE], bytes_per_second / 1e9);
    of[FIGURE_BANDWIDTH_SHARE] = figure_is_known(memory_rate)
                                     ? figure_scaled(of[FIGURE_BANDWIDTH], 100 / memory_rate->value)
                                     : *memory_rate;
}

bool bench_figures_of(const bench_run *runs, size_t run_count, const figure_setting *setting,
                      bench_figures *out) {
    tally sum = {0};
    for (size_t i = 0; i < run_count; i++)
        tally_add(&sum, &runs[i]);
    bench_figure *of = out->of;
    set_counts(&sum, of);
    set_drafts(&sum, of);
    set_images(&sum, of);
    set_latency(&of[FIGURE_FIRST], first_token_of(&sum), &sum.first_waits);
    set_latency(&of[FIGURE_SECOND], second_token_of(&sum), &sum.gaps);
    set_rates(&sum, setting->is_warm, of);
    set_host(&sum, of);
    set_inner(&sum, &setting->memory_rate, of);
    for (figure_id id = FIGURE_FIRST_FORWARD; !setting->is_local && id < FIGURE_COUNT; id++)
        of[id] = figure_unknown(FIGURE_REMOTE_REASON);
    tally_free(&sum);
    return !sum.failed;
}
