#include "bench/layout.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

static const report_table tables[] = {
    {.title = "Latency",
     .columns = {{"tokens a request", "in", FIGURE_PROMPT_TOKENS},
                 {"tokens a request", "cached", FIGURE_CACHED_TOKENS},
                 {"tokens a request", "out", FIGURE_OUTPUT_TOKENS},
                 {"first token, ms", "mean", FIGURE_FIRST},
                 {"first token, ms", "p50", FIGURE_FIRST_P50},
                 {"first token, ms", "p95", FIGURE_FIRST_P95},
                 {"second token, ms", "mean", FIGURE_SECOND},
                 {"second token, ms", "p50", FIGURE_SECOND_P50},
                 {"second token, ms", "p95", FIGURE_SECOND_P95},
                 {"second token, ms", "p99", FIGURE_SECOND_P99},
                 {"chunk", "gap, ms", FIGURE_CHUNK_GAP}}},
    {.title = "Throughput",
     .columns = {{"prefill, tok/s", "total", FIGURE_PREFILL_RATE},
                 {"prefill, tok/s", "+/- %", FIGURE_PREFILL_SPREAD},
                 {"decode, tok/s", "a stream", FIGURE_STREAM_RATE},
                 {"decode, tok/s", "total", FIGURE_DECODE_RATE},
                 {"decode, tok/s", "+/- %", FIGURE_DECODE_SPREAD},
                 {"end to end", "out tok/s", FIGURE_OUTPUT_RATE},
                 {"end to end", "req/s", FIGURE_REQUEST_RATE},
                 {"host", "ms a step", FIGURE_HOST},
                 {"memory reads", "GB/s", FIGURE_BANDWIDTH},
                 {"memory reads", "% of limit", FIGURE_BANDWIDTH_SHARE}}},
    {.title = "Host",
     .columns = {{"microseconds a generated token", "total", FIGURE_HOST_TOKEN},
                 {"microseconds a generated token", "schedule", FIGURE_HOST_SCHEDULE},
                 {"microseconds a generated token", "draft", FIGURE_HOST_DRAFT},
                 {"microseconds a generated token", "batch", FIGURE_HOST_BATCH},
                 {"microseconds a generated token", "sample", FIGURE_HOST_SAMPLE},
                 {"microseconds a generated token", "detokenize", FIGURE_HOST_DETOKENIZE},
                 {"microseconds a generated token", "events", FIGURE_HOST_EVENT}}},
    {.title = "Drafts",
     .columns = {{"tokens a request", "drafted", FIGURE_DRAFTED_TOKENS},
                 {"tokens a request", "accepted", FIGURE_ACCEPTED_TOKENS}}},
    {.title = "Images",
     .columns = {{"a request", "tokens", FIGURE_IMAGE_TOKENS},
                 {"encoded", "tiles", FIGURE_ENCODED_TILES},
                 {"encoded", "ms", FIGURE_ENCODE}}},
};

_Static_assert(COUNT_OF(tables) == REPORT_TABLE_COUNT, "correct REPORT_TABLE_COUNT");

static bool has_images(const bench_report *report) {
    for (size_t i = 0; i < report->count; i++)
        if (bench_load_has_images(report->results[i].load))
            return true;
    return false;
}

static bool has_drafts(const bench_report *report) {
    for (size_t i = 0; i < report->count; i++)
        if (report->results[i].figures.of[FIGURE_DRAFTED_TOKENS].value > 0)
            return true;
    return false;
}

static bool is_shown(const bench_report *report, figure_id id) {
    if (id == FIGURE_IMAGE_TOKENS || id == FIGURE_ENCODED_TILES || id == FIGURE_ENCODE)
        return has_images(report);
    if (id == FIGURE_DRAFTED_TOKENS || id == FIGURE_ACCEPTED_TOKENS)
        return has_drafts(report);
    if (id == FIGURE_PREFILL_SPREAD || id == FIGURE_DECODE_SPREAD)
        return report->iterations > 1;
    return report->is_local ? id != FIGURE_CHUNK_GAP : id < FIGURE_FIRST_FORWARD;
}

report_table report_table_of(const bench_report *report, int which) {
    report_table table = {.title = tables[which].title};
    for (const report_column *column = tables[which].columns; column->name; column++)
        if (is_shown(report, column->figure))
            table.columns[table.count++] = *column;
    return table;
}

size_t report_table_group_size(const report_table *table, size_t column) {
    const char *group = table->columns[column].group;
    if (column > 0 && strcmp(table->columns[column - 1].group, group) == 0)
        return 0;
    size_t end = column;
    while (end < table->count && strcmp(table->columns[end].group, group) == 0)
        end++;
    return end - column;
}

figure_text number_text(double value) {
    figure_text out;
    int decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : value >= 0.9995 ? 2 : 3;
    snprintf(out.text, sizeof out.text, "%.*f", decimals, value);
    return out;
}

static size_t footnote_number(footnotes *notes, const char *reason) {
    size_t at = 0;
    while (at < notes->count && strcmp(notes->reasons[at], reason) != 0)
        at++;
    if (at == MAX_FOOTNOTES)
        notes->reasons[--at] = "various reasons, which --json gives";
    else if (at == notes->count)
        notes->reasons[notes->count++] = reason;
    return at + 1;
}

figure_text report_cell(const bench_result *result, figure_id id, footnotes *notes) {
    const bench_figure *figure = &result->figures.of[id];
    bool is_count = id <= FIGURE_OUTPUT_TOKENS;
    bool is_spread = id == FIGURE_PREFILL_SPREAD || id == FIGURE_DECODE_SPREAD;
    figure_text out = number_text(figure->value);
    if (!figure_is_known(figure))
        snprintf(out.text, sizeof out.text, "n/a [%zu]", footnote_number(notes, figure->reason));
    else if (is_count || is_spread)
        snprintf(out.text, sizeof out.text, "%.*f",
                 is_spread || (figure->value < 100 && figure->value != floor(figure->value)),
                 figure->value);
    return out;
}

PRINTF_LIKE(2, 3) static report_fact fact(const char *name, const char *format, ...) {
    report_fact out = {.name = name};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

static report_fact figure_fact(const char *name, const bench_figure *figure, const char *unit) {
    return figure_is_known(figure) ? fact(name, "%s %s", number_text(figure->value).text, unit)
                                   : fact(name, "n/a: %s", figure->reason);
}

size_t report_facts(const bench_report *report, report_fact facts[REPORT_MAX_FACTS]) {
    report_fact *next = facts;
    if (report->is_local) {
        *next++ = fact("model", "%s (%s)", report->model, report->precision);
        *next++ = fact("device", "%s, %s kernels, %d thread%s", report->place, report->kernels,
                       report->threads, report->threads == 1 ? "" : "s");
        *next++ = figure_fact("load time", &report->load_seconds, "s");
        *next++ = figure_fact("peak memory", &report->peak_megabytes, "MB");
        *next++ =
            figure_fact("limit", &report->memory_rate, "GB/s, as fast as a probe reads memory");
    } else {
        *next++ = fact("model", "%s", report->model);
        *next++ = fact("server", "%s", report->place);
    }
    *next++ = fact("workload", "%s", report->loads->common);
    *next++ = fact("iterations", "%d, after a warm-up", report->iterations);
    return (size_t)(next - facts);
}
