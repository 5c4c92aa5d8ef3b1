// The report as CSV: llm_bench's columns in its order, and then brisk's own.
#include <math.h>
#include <stdio.h>

#include "bench/records.h"

// The heading and the rows go through the same code, so they cannot fall out of step.
typedef struct csv_row {
    buffer *out;
    bool is_heading;
    bool has_cells;
    const char *iteration;
    const bench_load *load;
    const bench_run *run; // NULL for a summary
    bench_record record;
} csv_row;

static bool starts_formula(const char *text) {
    text += strspn(text, " \"");
    return *text && strchr("=+-@", *text);
}

// An apostrophe keeps a spreadsheet from running text. Some split cells at semicolons too.
static void write_text(buffer *out, const char *text) {
    bool quoted = strpbrk(text, ",\";") != NULL;
    buffer_append_text(out, quoted ? "\"" : "");
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == ';') && starts_formula(at))
            buffer_append_char(out, '\'');
        if (*at == '"')
            buffer_append_char(out, '"');
        buffer_append_char(out, *at);
    }
    buffer_append_text(out, quoted ? "\"" : "");
}

static void text_cell(csv_row *row, const char *heading, const char *text) {
    if (row->has_cells)
        buffer_append_char(row->out, ',');
    row->has_cells = true;
    write_text(row->out, row->is_heading ? heading : text);
}

// NaN leaves it empty.
static void number_cell(csv_row *row, const char *heading, double value) {
    char text[64] = "";
    if (!isnan(value))
        snprintf(text, sizeof text, "%.*f", fabs(value - round(value)) < 1e-9 ? 0 : 5, value);
    text_cell(row, heading, text);
}

// Frees the text.
static void buffer_cell(csv_row *row, const char *heading, buffer *text) {
    text_cell(row, heading, text->length ? text->data : "");
    row->out->failed |= text->failed;
    buffer_free(text);
}

static void field_cells(csv_row *row, record_field first, record_field last) {
    for (record_field field = first; field <= last; field++)
        number_cell(row, record_names[field].csv, row->record.of[field].value);
}

// A list, as llm_bench writes it, which also keeps a digest such as 12e45 from becoming a number.
static void digests_cell(csv_row *row) {
    buffer list = {0};
    if (row->run) {
        buffer_append_char(&list, '[');
        record_write_digests(row->run, '\'', &list);
        buffer_append_char(&list, ']');
    }
    buffer_cell(row, "result_md5", &list);
}

// Names the empty columns before each reason.
static void reasons_cell(csv_row *row) {
    const bench_figure *of = row->record.of;
    bool named[RECORD_FIELD_COUNT] = {0};
    buffer text = {0};
    for (int first = 0; first < RECORD_FIELD_COUNT; first++) {
        if (named[first] || figure_is_known(&of[first]))
            continue;
        buffer_append_text(&text, text.length ? ". " : "");
        for (int field = first; field < RECORD_FIELD_COUNT; field++) {
            if (strcmp(of[field].reason, of[first].reason) != 0)
                continue;
            named[field] = true;
            buffer_printf(&text, "%s%s", field == first ? "" : ", ", record_names[field].csv);
        }
        buffer_printf(&text, ": %s", of[first].reason);
    }
    buffer_cell(row, "why_empty", &text);
}

static void write_row(const bench_report *report, csv_row *row) {
    const bench_load *load = row->load;
    bool is_first = row->run == report->results->runs;
    text_cell(row, "iteration", row->iteration);
    text_cell(row, "model", report->model);
    text_cell(row, "framework", report->is_local ? "brisk" : "server");
    text_cell(row, "device", report->place);
    number_cell(row, "pretrain_time(s)", is_first ? report->load_seconds.value : NAN);
    field_cells(row, RECORD_INPUT_SIZE, RECORD_SECOND);
    text_cell(row, "precision", report->precision);
    field_cells(row, RECORD_PEAK_MEMORY, RECORD_SHARED_MEMORY);
    number_cell(row, "prompt_idx", load->index);
    field_cells(row, RECORD_FIRST_FORWARD, RECORD_SECOND_FORWARD);
    number_cell(row, "num_beams", 1);
    number_cell(row, "batch_size", MAX(load->streams, 1));
    field_cells(row, RECORD_TOKENIZE, RECORD_DETOKENIZE);
    digests_cell(row);
    text_cell(row, "start", row->run ? record_time(row->run->started).text : "");
    text_cell(row, "end", row->run ? record_time(row->run->ended).text : "");

    text_cell(row, "workload", workload_name(load->kind));
    number_cell(row, "prefill", load->prefill);
    number_cell(row, "depth", load->depth);
    number_cell(row, "arrival_rate(1/s)", load->rate);
    field_cells(row, RECORD_CACHED_SIZE, RECORD_ENCODE);
    reasons_cell(row);
    buffer_append_text(row->out, "\r\n");
}

static void write_iteration(const bench_report *report, const bench_result *result,
                            size_t iteration, buffer *out) {
    char number[24];
    snprintf(number, sizeof number, "%zu", iteration);
    csv_row row = {
        .out = out, .iteration = number, .load = result->load, .run = &result->runs[iteration]};
    out->failed |= !record_of_run(report, result, iteration, &row.record);
    write_row(report, &row);
}

static void write_summaries(const bench_report *report, const bench_result *result, buffer *out) {
    static const char *const names[] = {
        [SUMMARY_MEAN] = "avg", [SUMMARY_LEAST] = "mini", [SUMMARY_MEDIAN] = "median"};
    for (record_summary summary = 0; summary < COUNT_OF(names); summary++) {
        csv_row row = {.out = out, .iteration = names[summary], .load = result->load};
        out->failed |= !record_of_summary(report, result, 1, summary, &row.record);
        write_row(report, &row);
    }
}

void report_write_csv(const bench_report *report, buffer *out) {
    write_row(report, &(csv_row){.out = out, .is_heading = true, .load = report->results->load});
    for (int32_t iteration = 0; iteration <= report->iterations; iteration++)
        for (size_t i = 0; i < report->count; i++)
            write_iteration(report, &report->results[i], (size_t)iteration, out);
    for (size_t i = 0; report->iterations > 0 && i < report->count; i++)
        write_summaries(report, &report->results[i], out);
}
