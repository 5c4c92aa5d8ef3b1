// Finishing a report: its figures, and the notes on what they do not show.
#include "bench/report.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "bench/tally.h"

// A chat template's own opening is the same in every request, so a server may reuse that much.
enum { TEMPLATE_TOKENS = 64 };

void bench_report_name_target(bench_report *report, const bench_target *target) {
    report->is_local = target->is_local;
    snprintf(report->model, sizeof report->model, "%s", target->model);
    snprintf(report->place, sizeof report->place, "%s", target->place);
    snprintf(report->precision, sizeof report->precision, "%s", target->precision);
    utf8_make_printable(report->model);
    utf8_make_printable(report->place);
}

static bool figures_of(const bench_report *report, const bench_result *result, size_t first,
                       size_t count, bench_figures *out) {
    figure_setting setting = {.is_local = report->is_local,
                              .is_warm = bench_load_is_warm(result->load),
                              .memory_rate = report->memory_rate};
    return bench_figures_of(result->runs + first, count, &setting, out);
}

bool bench_report_run_figures(const bench_report *report, const bench_result *result,
                              size_t iteration, bench_figures *out) {
    return figures_of(report, result, iteration, 1, out);
}

static bool note_if(bench_report *report, bool applies, const bench_load *load, const char *text,
                    brisk_error *error) {
    char note[512];
    bool named = load && report->loads->count > 1;
    snprintf(note, sizeof note, "%s%s%s", named ? load->label : "", named ? ": " : "", text);
    for (size_t i = 0; applies && i < report->notes.count; i++)
        applies = strcmp(report->notes.names[i], note) != 0;
    return !applies || name_list_add(&report->notes, note, error);
}

static bool add_notes(bench_report *report, const bench_load *load, const tally *sum,
                      brisk_error *error) {
    bool is_warm = bench_load_is_warm(load);
    bool mostly_cached =
        sum->cached_tokens > MIN(TEMPLATE_TOKENS * sum->prompts, 0.9 * sum->prompt_tokens);
    bool images_cached = sum->image_prompts > 0 && !sum->lacks_encoding && sum->encoded_tiles == 0;
    char ended_early[128];
    snprintf(ended_early, sizeof ended_early,
             "%.0f of %.0f replies stopped short of %d tokens, at an end token or a full context",
             sum->short_replies, sum->replies, load->decode);
    return note_if(report, report->iterations == 0, NULL,
                   "these figures are the warm-up's; -n 3 measures three iterations after it",
                   error) &&
           note_if(report, sum->lacks_output_count, NULL,
                   "the server does not count its tokens, so each chunk is taken for one", error) &&
           note_if(report, is_warm, NULL,
                   "a load with a depth or several turns is warm: it is meant to use the cache, "
                   "and its prefill speed leaves cached tokens out",
                   error) &&
           note_if(report, !is_warm && mostly_cached, load,
                   "the server had these prompts cached, so first-token time is a warm one",
                   error) &&
           note_if(report, images_cached, load,
                   "the server had these images encoded, so first-token time leaves that out",
                   error) &&
           note_if(report, !load->prompt && sum->drafted_tokens > 0, load,
                   "the server speculated on made-up text, which flatters its decode speed",
                   error) &&
           note_if(report, sum->short_replies > 0, load, ended_early, error);
}

static bool finish_result(bench_report *report, bench_result *result, brisk_error *error) {
    size_t first = result->run_count > 1;
    if (!figures_of(report, result, first, result->run_count - first, &result->figures))
        return error_no_memory(error);
    tally sum = {0};
    for (size_t i = first; i < result->run_count; i++)
        tally_add(&sum, &result->runs[i]);
    bool noted = add_notes(report, result->load, &sum, error);
    tally_free(&sum);
    return noted;
}

bool bench_report_finish(bench_report *report, brisk_error *error) {
    for (size_t i = 0; i < report->count; i++)
        if (!finish_result(report, &report->results[i], error))
            return false;
    return true;
}

void bench_result_free(bench_result *result) {
    for (size_t i = 0; i < result->run_count; i++)
        bench_run_free(&result->runs[i]);
    free(result->runs);
}

void bench_report_free(bench_report *report) {
    for (size_t i = 0; i < report->count; i++)
        bench_result_free(&report->results[i]);
    free(report->results);
    name_list_free(&report->notes);
}
