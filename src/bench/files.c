#include "bench/files.h"

#include "base/file_write.h"
#include "base/log.h"

typedef struct report_file {
    const char *path; // or NULL
    report_writer *write;
} report_file;

enum { FILE_COUNT = 3 };

static report_file file_at(const bench_options *options, int which) {
    const report_file files[FILE_COUNT] = {{options->csv_file, report_write_csv},
                                           {options->json_file, report_write_json},
                                           {options->html_file, report_write_html}};
    return files[which];
}

static bool is_same_file(const char *first, const char *second) {
    file_map map;
    bool same = file_map_open(&map, first, NULL) && file_map_is(&map, second);
    file_map_close(&map);
    return same || strcmp(first, second) == 0;
}

static bool check_writable(const char *path, brisk_error *error) {
    output_file trial = {0};
    bool writable = folder_create_above(path, error) && output_open_temporary(&trial, path, error);
    output_close(&trial);
    return writable;
}

static bool check_file(const bench_options *options, int which, const store *model_files,
                       brisk_error *error) {
    const char *path = file_at(options, which).path;
    bool is_input = model_files && store_has_file(model_files, path);
    for (int i = 0; i < options->prompt_files.count; i++)
        is_input |= is_same_file(options->prompt_files.items[i], path);
    if (is_input)
        return error_field(error, "", "%s is an input, and a report would replace it", path);
    for (int other = 0; other < which; other++)
        if (file_at(options, other).path && is_same_file(file_at(options, other).path, path))
            return error_field(error, "", "two reports cannot both go to %s", path);
    return check_writable(path, error);
}

// NULL without memory.
static const char *text_path(const bench_options *options, size_t load, size_t iteration,
                             buffer *path) {
    buffer_printf(path, "%s/load%zu_iteration%zu.txt", options->text_folder, load, iteration);
    return path->failed ? NULL : path->data;
}

bool bench_files_check(const bench_options *options, const store *model_files, brisk_error *error) {
    for (int which = 0; which < FILE_COUNT; which++)
        if (file_at(options, which).path && !check_file(options, which, model_files, error))
            return false;
    if (!options->text_folder)
        return true;
    buffer path = {0};
    bool writable =
        text_path(options, 0, 0, &path) ? check_writable(path.data, error) : error_no_memory(error);
    buffer_free(&path);
    return writable;
}

// Frees the contents.
static bool save(const char *path, buffer *contents, brisk_error *error) {
    bool saved = path && !contents->failed
                     ? file_replace(path, contents->data, contents->length, error)
                     : error_no_memory(error);
    buffer_free(contents);
    return saved;
}

// Each reply, with a line break after it.
static bool write_replies(const bench_options *options, const bench_report *report, size_t load,
                          size_t iteration, brisk_error *error) {
    const bench_run *run = &report->results[load].runs[iteration];
    buffer text = {0}, path = {0};
    for (const timeline *line = run->lines; line < run->lines + run->count; line++) {
        if (line->timed & TIMED_REPLY) {
            buffer_append(&text, line->text.data, line->text.length);
            buffer_append_char(&text, '\n');
        }
    }
    bool saved = save(text_path(options, load, iteration, &path), &text, error);
    buffer_free(&path);
    return saved;
}

bool bench_files_write(const bench_options *options, const bench_report *report,
                       brisk_error *error) {
    bool written = true;
    for (int which = 0; which < FILE_COUNT; which++) {
        report_file file = file_at(options, which);
        if (!file.path)
            continue;
        buffer contents = {0};
        file.write(report, &contents);
        if (save(file.path, &contents, written ? error : NULL))
            log_info("wrote %s", file.path);
        else
            written = false;
    }
    for (size_t load = 0; options->text_folder && load < report->count; load++)
        for (size_t iteration = 0; written && iteration < report->results[load].run_count;
             iteration++)
            written = write_replies(options, report, load, iteration, error);
    return written;
}
