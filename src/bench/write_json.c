// The report as JSON: brisk's own `loads`, beside llm_bench's `metadata` and `perfdata`.
#include <json-c/json_tokener.h>

#include "bench/records.h"
#include "server/json_write.h"

enum { FORMAT_VERSION = 1 };

static void write_key(buffer *out, const char *key) {
    json_write_separator(out);
    buffer_printf(out, "\"%s\":", key);
}

// Null if it is empty.
static void write_text(buffer *out, const char *key, const char *text) {
    write_key(out, key);
    json_write_text(out, *text ? text : NULL);
}

static void write_number(buffer *out, const char *key, double value) {
    write_key(out, key);
    buffer_printf(out, "%.9g", value);
}

// An unknown figure is null, and its reason waits in `reasons` for close_figures.
static void write_figure(buffer *out, const char *key, const bench_figure *figure,
                         buffer *reasons) {
    if (figure_is_known(figure)) {
        write_number(out, key, figure->value);
        return;
    }
    write_text(out, key, "");
    write_text(reasons, key, figure->reason);
}

// Ends the object, and frees the reasons.
static void close_figures(buffer *out, buffer *reasons) {
    write_key(out, "undefined");
    buffer_printf(out, "{%s}}", reasons->length ? reasons->data : "");
    out->failed |= reasons->failed;
    buffer_free(reasons);
}

static void open_item(buffer *out) {
    json_write_separator(out);
    buffer_append_char(out, '{');
}

static void open_member(buffer *out, const char *key, char bracket) {
    write_key(out, key);
    buffer_append_char(out, bracket);
}

static void write_metadata(const bench_report *report, buffer *out) {
    open_member(out, "metadata", '{');
    write_text(out, "model", report->model);
    write_text(out, "framework", report->is_local ? "brisk" : "server");
    write_text(out, "device", report->place);
    write_text(out, "precision", report->precision);
    write_number(out, "num_beams", 1);
    write_number(out, "batch_size", MAX(report->results->load->streams, 1));
    write_text(out, "brisk_version", BRISK_VERSION);
    write_number(out, "iterations", report->iterations);
    write_text(out, "kernels", report->kernels);
    bench_figure threads =
        report->is_local ? figure_known(report->threads) : figure_unknown(FIGURE_REMOTE_REASON);
    buffer reasons = {0};
    write_figure(out, "threads", &threads, &reasons);
    write_figure(out, "load_seconds", &report->load_seconds, &reasons);
    write_figure(out, "peak_memory_mb", &report->peak_megabytes, &reasons);
    write_figure(out, "memory_limit_gb_per_second", &report->memory_rate, &reasons);
    close_figures(out, &reasons);
}

static void write_load(const bench_result *result, buffer *out) {
    const bench_load *load = result->load;
    open_item(out);
    write_text(out, "label", load->label);
    write_text(out, "workload", workload_name(load->kind));
    write_number(out, "prompt_idx", load->index);
    write_number(out, "prefill", load->prefill);
    write_number(out, "decode", load->decode);
    write_number(out, "depth", load->depth);
    write_number(out, "turns", load->turns);
    write_number(out, "streams", load->streams);
    write_number(out, "rate", load->rate);
    write_key(out, "warm");
    buffer_append_text(out, json_bool_text(bench_load_is_warm(load)));
    buffer reasons = {0};
    for (figure_id id = 0; id < FIGURE_COUNT; id++)
        write_figure(out, figure_key(id), &result->figures.of[id], &reasons);
    close_figures(out, &reasons);
}

// Ends the object.
static void close_record(const bench_record *record, buffer *out) {
    buffer reasons = {0};
    for (int field = 0; field < RECORD_FIELD_COUNT; field++)
        write_figure(out, record_names[field].json, &record->of[field], &reasons);
    close_figures(out, &reasons);
}

static void write_iteration(const bench_report *report, const bench_result *result,
                            int32_t iteration, buffer *out) {
    const bench_run *run = &result->runs[iteration];
    open_item(out);
    write_number(out, "iteration", iteration);
    write_number(out, "prompt_idx", result->load->index);
    write_number(out, "load", (double)(result - report->results));
    write_text(out, "start", record_time(run->started).text);
    write_text(out, "end", record_time(run->ended).text);
    open_member(out, "result_md5", '[');
    record_write_digests(run, '"', out);
    buffer_append_char(out, ']');
    bench_record record = {0};
    out->failed |= !record_of_run(report, result, (size_t)iteration, &record);
    close_record(&record, out);
}

static void write_perfdata(const bench_report *report, buffer *out) {
    open_member(out, "perfdata", '{');
    open_member(out, "results", '[');
    for (int32_t iteration = 0; iteration <= report->iterations; iteration++)
        for (size_t i = 0; i < report->count; i++)
            write_iteration(report, &report->results[i], iteration, out);
    buffer_append_char(out, ']');
    if (report->iterations > 0) {
        bench_record mean = {0};
        out->failed |=
            !record_of_summary(report, report->results, report->count, SUMMARY_MEAN, &mean);
        open_member(out, "results_averaged", '{');
        close_record(&mean, out);
    }
    buffer reasons = {0};
    write_figure(out, "compile_time", &report->load_seconds, &reasons);
    close_figures(out, &reasons);
}

static void write_document(const bench_report *report, buffer *out) {
    buffer_append_char(out, '{');
    write_number(out, "version", FORMAT_VERSION);
    write_metadata(report, out);
    open_member(out, "loads", '[');
    for (size_t i = 0; i < report->count; i++)
        write_load(&report->results[i], out);
    buffer_append_char(out, ']');
    open_member(out, "notes", '[');
    for (size_t i = 0; i < report->notes.count; i++) {
        json_write_separator(out);
        json_write_text(out, report->notes.names[i]);
    }
    buffer_append_char(out, ']');
    write_perfdata(report, out);
    buffer_append_char(out, '}');
}

// json-c indents it, and keeps each number as it was written.
void report_write_json(const bench_report *report, buffer *out) {
    const int style =
        JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    buffer compact = {0};
    write_document(report, &compact);
    json_object *document = compact.failed ? NULL : json_tokener_parse(compact.data);
    const char *indented = document ? json_object_to_json_string_ext(document, style) : NULL;
    if (indented)
        buffer_printf(out, "%s\n", indented);
    out->failed |= !indented;
    json_object_put(document);
    buffer_free(&compact);
}
