// The report as one HTML page, which runs no script and fetches nothing.
#include "bench/layout.h"
#include "bench/plots.h"
#include "bench/records.h"

enum { MAX_TIMELINES = 24 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #5c6570;\n"
    "  --rule: #dde1e6; --c0: #2563b8; --c1: #eba23b; --c2: #b8405e }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #15181c; --ink: #e3e7ec;\n"
    "  --faint: #9aa4af; --rule: #343a42; --c0: #6ea8f5; --c1: #b87d26; --c2: #e57f99 } }\n"
    "body { max-width: 1000px; margin: 2rem auto; padding: 0 1rem; color: var(--ink);\n"
    "  background: var(--page); font: 15px/1.45 system-ui, sans-serif }\n"
    "h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }\n"
    "h1, dd { overflow-wrap: anywhere }\n"
    "dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1.5rem }\n"
    "dd { margin: 0 } dt, thead, p, .key { color: var(--faint) } p { margin: .3rem 0 }\n"
    ".scroll { overflow-x: auto; margin-bottom: .6rem }\n"
    "table { border-collapse: collapse; width: 100%; font-size: 14px;\n"
    "  font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .25rem .5rem; text-align: right; white-space: nowrap; font-weight: 400 }\n"
    "tbody th { text-align: left } tbody tr { border-top: 1px solid var(--rule) }\n"
    "th[colspan] { text-align: center; color: var(--ink); font-weight: 600 }\n"
    "colgroup + colgroup { border-left: 1px solid var(--rule) }\n"
    ".plots { display: grid; gap: 1rem 40px;\n"
    "  grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr)) }\n"
    "figure { margin: .6rem 0 0; break-inside: avoid } figcaption { font-weight: 600 }\n"
    ".key { margin-right: .9rem; font-size: 13px; white-space: nowrap }\n"
    ".key::before { content: ''; display: inline-block; width: .7em; height: .7em;\n"
    "  margin-right: .35em; background: var(--c) }\n"
    ".series0 { --c: var(--c0) } .series1 { --c: var(--c1) } .series2 { --c: var(--c2) }\n"
    "svg { display: block; width: 100% } rect { fill: var(--c) }\n"
    "text { font-size: 12px; fill: var(--ink); stroke: var(--page); stroke-width: 3px;\n"
    "  paint-order: stroke }\n"
    ".label, .tick { fill: var(--faint) } .tick { text-anchor: middle }\n"
    ".grid { stroke: var(--rule) } .tokens { stroke: var(--c0); stroke-width: 1.5px }\n"
    "</style>\n";

typedef struct chart {
    const char *title;
    plot_series series[PLOT_MAX_SERIES];
    int count;
} chart;

static const chart charts[] = {
    {"Decode, tokens a second",
     {{"total", FIGURE_DECODE_RATE}, {"a stream", FIGURE_STREAM_RATE}},
     2},
    {"First token, ms", {{"p50", FIGURE_FIRST_P50}, {"p95", FIGURE_FIRST_P95}}, 2},
    {"Second token, ms",
     {{"p50", FIGURE_SECOND_P50}, {"p95", FIGURE_SECOND_P95}, {"p99", FIGURE_SECOND_P99}},
     3},
    {"Prefill, tokens a second", {{"total, without cached tokens", FIGURE_PREFILL_RATE}}, 1},
};

static void write_element(buffer *out, const char *tag, const char *text) {
    buffer_printf(out, "<%s>", tag);
    html_write_text(out, text);
    buffer_printf(out, "</%s>\n", tag);
}

static void write_facts(const bench_report *report, buffer *out) {
    report_fact facts[REPORT_MAX_FACTS];
    buffer_append_text(out, "<dl>\n");
    for (size_t i = 0, count = report_facts(report, facts); i < count; i++) {
        write_element(out, "dt", facts[i].name);
        write_element(out, "dd", facts[i].text);
    }
    buffer_printf(out, "<dt>measured</dt><dd>%.10s, by brisk " BRISK_VERSION "</dd>\n</dl>\n",
                  record_time(report->results->runs->started).text);
}

static void write_headings(const report_table *table, buffer *out) {
    buffer_append_text(out, "<colgroup></colgroup>");
    for (size_t c = 0, size; c < table->count; c += size)
        buffer_printf(out, "<colgroup span=\"%zu\"></colgroup>",
                      size = report_table_group_size(table, c));
    buffer_append_text(out, "\n<thead><tr><td></td>");
    for (size_t c = 0, size; c < table->count; c += size) {
        size = report_table_group_size(table, c);
        buffer_printf(out, "<th colspan=\"%zu\">%s</th>", size, table->columns[c].group);
    }
    buffer_append_text(out, "</tr>\n<tr><td></td>");
    for (size_t c = 0; c < table->count; c++)
        write_element(out, "th", table->columns[c].name);
    buffer_append_text(out, "</tr></thead>\n");
}

static void write_table(const bench_report *report, int which, footnotes *notes, buffer *out) {
    report_table table = report_table_of(report, which);
    if (table.count == 0)
        return;
    write_element(out, "h2", table.title);
    buffer_append_text(out, "<div class=\"scroll\"><table>\n");
    write_headings(&table, out);
    buffer_append_text(out, "<tbody>\n");
    for (const bench_result *row = report->results; row < report->results + report->count; row++) {
        buffer_append_text(out, "<tr>");
        write_element(out, "th", row->load->label);
        for (size_t c = 0; c < table.count; c++)
            write_element(out, "td", report_cell(row, table.columns[c].figure, notes).text);
        buffer_append_text(out, "</tr>\n");
    }
    buffer_append_text(out, "</tbody></table></div>\n");
}

static void write_tables(const bench_report *report, buffer *out) {
    footnotes notes = {0};
    for (int which = 0; which < REPORT_TABLE_COUNT; which++)
        write_table(report, which, &notes, out);
    for (size_t i = 0; i < notes.count; i++) {
        buffer_printf(out, "<p>[%zu] ", i + 1);
        write_element(out, "span", notes.reasons[i]);
    }
    for (size_t i = 0; i < report->notes.count; i++) {
        buffer_append_text(out, "<p>Note: ");
        write_element(out, "span", report->notes.names[i]);
    }
}

static void write_key(buffer *out, int series, const char *name) {
    buffer_printf(out, "<span class=\"key series%d\">%s</span>\n", series, name);
}

static void write_charts(const bench_report *report, buffer *out) {
    buffer_append_text(out, "<h2>Plots</h2>\n<div class=\"plots\">\n");
    for (const chart *next = charts; next < charts + COUNT_OF(charts); next++) {
        buffer_append_text(out, "<figure>");
        write_element(out, "figcaption", next->title);
        for (int i = 0; i < next->count; i++)
            write_key(out, i, next->series[i].name);
        plot_bars(report, next->series, next->count, out);
        buffer_append_text(out, "</figure>\n");
    }
    buffer_append_text(out, "</div>\n");
}

static void write_timelines(const bench_report *report, buffer *out) {
    buffer_append_text(out, "<h2>Token timelines</h2>\n<p>The last iteration, with a row for each "
                            "request or conversation, up to 64.</p>\n");
    write_key(out, 1, "waiting for the first token");
    write_key(out, 0, "tokens");
    for (size_t i = 0; i < MIN(report->count, MAX_TIMELINES); i++) {
        const bench_result *result = &report->results[i];
        buffer_append_text(out, "<figure>");
        write_element(out, "figcaption", result->load->label);
        plot_timeline(&result->runs[result->run_count - 1], out);
        buffer_append_text(out, "</figure>\n");
    }
    if (report->count > MAX_TIMELINES)
        buffer_printf(out, "<p>Only the first %d loads are drawn.</p>\n", MAX_TIMELINES);
}

void report_write_html(const bench_report *report, buffer *out) {
    buffer_append_text(out, head);
    static const char *const titled[] = {"title", "h1"};
    for (size_t i = 0; i < COUNT_OF(titled); i++) {
        buffer_printf(out, "<%s>Benchmark of ", titled[i]);
        html_write_text(out, report->model);
        buffer_printf(out, "</%s>\n", titled[i]);
    }
    write_facts(report, out);
    write_tables(report, out);
    write_charts(report, out);
    write_timelines(report, out);
    buffer_append_text(out, "</html>\n");
}
