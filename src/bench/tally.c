#include "bench/tally.h"

#include <math.h>

static void add_interval(samples *intervals, double start, double end) {
    samples_add(intervals, start);
    samples_add(intervals, end);
}

static void add_prompt(tally *sum, const timeline *line, samples *intervals) {
    int32_t tokens = MAX(line->prompt_tokens, 0), cached = MAX(line->cached_tokens, 0);
    sum->prompts++;
    sum->prompt_tokens += tokens;
    sum->cached_tokens += cached;
    sum->lacks_prompt_count |= line->prompt_tokens == TOKENS_UNKNOWN;
    sum->lacks_cached_count |= line->cached_tokens == TOKENS_UNKNOWN;
    sum->tokenize_seconds += line->tokenize_seconds;
    if (line->piece_count == 0)
        return;
    sum->computed_tokens += MAX(tokens - cached, 0);
    sum->first_forward += line->first_forward;
    samples_add(&sum->first_waits, line->pieces[0] - line->sent);
    add_interval(intervals, line->sent, line->pieces[0]);
}

static void add_images(tally *sum, const timeline *line) {
    sum->image_prompts++;
    sum->image_tokens += MAX(line->image_tokens, 0);
    sum->encoded_tiles += MAX(line->encoded_tiles, 0);
    sum->encode_seconds += line->encode_seconds;
    sum->lacks_image_count |= line->image_tokens == TOKENS_UNKNOWN;
    sum->lacks_encoding |= line->encoded_tiles == TOKENS_UNKNOWN;
}

static void add_reply(tally *sum, const timeline *line, samples *intervals) {
    int32_t tokens = timeline_tokens(line), later = timeline_later_tokens(line);
    sum->replies++;
    sum->short_replies += tokens < line->asked_tokens;
    sum->output_tokens += tokens;
    sum->most_tokens = MAX(sum->most_tokens, tokens);
    sum->lacks_output_count |= line->output_tokens == TOKENS_UNKNOWN;
    sum->drafted_tokens += MAX(line->drafted_tokens, 0);
    sum->accepted_tokens += line->accepted_tokens;
    sum->lacks_draft_count |= line->drafted_tokens == TOKENS_UNKNOWN;
    sum->detokenize_seconds += line->detokenize_seconds;
    if (later == 0)
        return;
    double piece_tokens = later / (double)(line->piece_count - 1);
    for (size_t i = 1; i < line->piece_count; i++)
        samples_add(&sum->gaps, (line->pieces[i] - line->pieces[i - 1]) / piece_tokens);
    sum->later_tokens += later;
    sum->gap_seconds += timeline_end(line) - line->pieces[0];
    sum->later_forward += line->later_forward;
    sum->weight_bytes = line->weight_bytes;
    sum->cache_bytes += line->cache_bytes;
    add_interval(intervals, line->pieces[0], timeline_end(line));
}

// From the start of the first request that is timed in this way to the end of the last.
static double wave_seconds(const bench_run *run, unsigned timed) {
    double start = INFINITY, end = -INFINITY;
    for (const timeline *line = run->lines; line < run->lines + run->count; line++) {
        if (line->timed != timed)
            continue;
        start =
            fmin(start, timed == TIMED_REPLY && line->piece_count ? line->pieces[0] : line->sent);
        end = fmax(end, timeline_end(line));
    }
    return fmax(end - start, 0);
}

// Returns the time that the intervals cover, and frees them.
static double add_rate(tally *sum, samples *rates, double tokens, samples *intervals) {
    double seconds = samples_covered(intervals);
    if (seconds > 0)
        samples_add(rates, tokens / seconds);
    sum->failed |= intervals->failed || rates->failed;
    samples_free(intervals);
    return seconds;
}

static void add_steps(tally *sum, const bench_run *run) {
    sum->steps.steps += run->steps.steps;
    sum->steps.host_seconds += run->steps.host_seconds;
    for (host_part part = 0; part < HOST_PART_COUNT; part++)
        sum->steps.part_seconds[part] += run->steps.part_seconds[part];
    for (const timeline *line = run->lines; line < run->lines + run->count; line++)
        sum->step_tokens += line->timed ? timeline_tokens(line) : 0;
}

void tally_add(tally *sum, const bench_run *run) {
    double computed_before = sum->computed_tokens, later_before = sum->later_tokens;
    samples prompting = {0}, decoding = {0};
    for (const timeline *line = run->lines; line < run->lines + run->count; line++) {
        if (line->timed & TIMED_PROMPT)
            add_prompt(sum, line, &prompting);
        if ((line->timed & TIMED_PROMPT) && line->brings_images)
            add_images(sum, line);
        if (line->timed & TIMED_REPLY)
            add_reply(sum, line, &decoding);
    }
    sum->prompt_seconds +=
        add_rate(sum, &sum->prefill_rates, sum->computed_tokens - computed_before, &prompting);
    sum->decode_seconds +=
        add_rate(sum, &sum->decode_rates, sum->later_tokens - later_before, &decoding);
    for (unsigned timed = TIMED_PROMPT; timed <= TIMED_WHOLE; timed++)
        sum->seconds += wave_seconds(run, timed);
    add_steps(sum, run);
    sum->failed |= sum->first_waits.failed || sum->gaps.failed;
}

void tally_free(tally *sum) {
    samples_free(&sum->first_waits);
    samples_free(&sum->gaps);
    samples_free(&sum->prefill_rates);
    samples_free(&sum->decode_rates);
}
