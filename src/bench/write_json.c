// The report as JSON: brisk's own `loads`, beside llm_bench's `metadata` and `perfdata`.
#include <json-c/json_tokener.h>

#include "bench/records.h"
#include "server/json_members.h"

enum { FORMAT_VERSION = 1 };

// An unknown figure is null, and its reason waits in `reasons` for close_figures.
static void write_figure(buffer *out, const char *key, const bench_figure *figure,
                         buffer *reasons) {
    if (figure_is_known(figure)) {
        json_number_member(out, key, figure->value);
        return;
    }
    json_text_member(out, key, "");
    json_text_member(reasons, key, figure->reason);
}

// Ends the object, and frees the reasons.
static void close_figures(buffer *out, buffer *reasons) {
    json_write_key(out, "undefined");
    buffer_printf(out, "{%s}}", reasons->length ? reasons->data : "");
    out->failed |= reasons->failed;
    buffer_free(reasons);
}

static void write_metadata(const bench_report *report, buffer *out) {
    json_open_member(out, "metadata", '{');
    json_text_member(out, "model", report->model);
    json_text_member(out, "framework", report->is_local ? "brisk" : "server");
    json_text_member(out, "device", report->place);
    json_text_member(out, "precision", report->precision);
    json_number_member(out, "num_beams", 1);
    json_number_member(out, "batch_size", MAX(report->results->load->streams, 1));
    json_text_member(out, "brisk_version", BRISK_VERSION);
    json_number_member(out, "iterations", report->iterations);
    json_text_member(out, "kernels", report->kernels);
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
    json_open_item(out);
    json_text_member(out, "label", load->label);
    json_text_member(out, "workload", workload_name(load->kind));
    json_number_member(out, "prompt_idx", load->index);
    json_number_member(out, "prefill", load->prefill);
    json_number_member(out, "decode", load->decode);
    json_number_member(out, "depth", load->depth);
    json_number_member(out, "turns", load->turns);
    json_number_member(out, "streams", load->streams);
    json_number_member(out, "rate", load->rate);
    json_bool_member(out, "warm", bench_load_is_warm(load));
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
    json_open_item(out);
    json_number_member(out, "iteration", iteration);
    json_number_member(out, "prompt_idx", result->load->index);
    json_number_member(out, "load", (double)(result - report->results));
    json_text_member(out, "start", record_time(run->started).text);
    json_text_member(out, "end", record_time(run->ended).text);
    json_open_member(out, "result_md5", '[');
    record_write_digests(run, '"', out);
    buffer_append_char(out, ']');
    bench_record record = {0};
    out->failed |= !record_of_run(report, result, (size_t)iteration, &record);
    close_record(&record, out);
}

static void write_perfdata(const bench_report *report, buffer *out) {
    json_open_member(out, "perfdata", '{');
    json_open_member(out, "results", '[');
    for (int32_t iteration = 0; iteration <= report->iterations; iteration++)
        for (size_t i = 0; i < report->count; i++)
            write_iteration(report, &report->results[i], iteration, out);
    buffer_append_char(out, ']');
    if (report->iterations > 0) {
        bench_record mean = {0};
        out->failed |=
            !record_of_summary(report, report->results, report->count, SUMMARY_MEAN, &mean);
        json_open_member(out, "results_averaged", '{');
        close_record(&mean, out);
    }
    buffer reasons = {0};
    write_figure(out, "compile_time", &report->load_seconds, &reasons);
    close_figures(out, &reasons);
}

static void write_document(const bench_report *report, buffer *out) {
    buffer_append_char(out, '{');
    json_number_member(out, "version", FORMAT_VERSION);
    write_metadata(report, out);
    json_open_member(out, "loads", '[');
    for (size_t i = 0; i < report->count; i++)
        write_load(&report->results[i], out);
    buffer_append_char(out, ']');
    json_open_member(out, "notes", '[');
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
