// The report as plain text.
#include "bench/layout.h"

enum { GAP = 2, GROUP_GAP = 2 };

typedef struct widths {
    int label;
    int columns[TABLE_MAX_COLUMNS]; // each with the space before it
} widths;

static int length_of(const char *text) {
    return (int)strlen(text);
}

static int group_width(const report_table *table, const widths *sizes, size_t first) {
    int width = 0;
    for (size_t i = 0; i < report_table_group_size(table, first); i++)
        width += sizes->columns[first + i];
    return width;
}

static widths measure(const bench_report *report, const report_table *table) {
    widths sizes = {.label = length_of("Throughput")};
    footnotes unused = {0};
    for (size_t c = 0; c < table->count; c++) {
        int widest = length_of(table->columns[c].name);
        for (const bench_result *row = report->results; row < report->results + report->count;
             row++) {
            figure_text cell = report_cell(row, table->columns[c].figure, &unused);
            widest = MAX(widest, length_of(cell.text));
            sizes.label = MAX(sizes.label, length_of(row->load->label));
        }
        sizes.columns[c] = GAP + widest;
    }
    for (size_t c = 0; c < table->count; c++) {
        int lacking = GAP + length_of(table->columns[c].group) - group_width(table, &sizes, c);
        if (report_table_group_size(table, c))
            sizes.columns[c] += MAX(lacking, 0) + GROUP_GAP;
    }
    return sizes;
}

static void write_rows(const bench_report *report, const report_table *table, footnotes *notes,
                       buffer *out) {
    widths sizes = measure(report, table);
    buffer_printf(out, "\n%*s", sizes.label, "");
    for (size_t c = 0; c < table->count; c++)
        if (report_table_group_size(table, c))
            buffer_printf(out, "%*s", group_width(table, &sizes, c), table->columns[c].group);
    buffer_printf(out, "\n%-*s", sizes.label, table->title);
    for (size_t c = 0; c < table->count; c++)
        buffer_printf(out, "%*s", sizes.columns[c], table->columns[c].name);
    for (const bench_result *row = report->results; row < report->results + report->count; row++) {
        buffer_printf(out, "\n%-*s", sizes.label, row->load->label);
        for (size_t c = 0; c < table->count; c++)
            buffer_printf(out, "%*s", sizes.columns[c],
                          report_cell(row, table->columns[c].figure, notes).text);
    }
    buffer_append_char(out, '\n');
}

void report_write_table(const bench_report *report, buffer *out) {
    report_fact facts[REPORT_MAX_FACTS];
    for (size_t i = 0, count = report_facts(report, facts); i < count; i++)
        buffer_printf(out, "%-12s %s\n", facts[i].name, facts[i].text);
    footnotes notes = {0};
    for (int which = 0; which < REPORT_TABLE_COUNT; which++) {
        report_table table = report_table_of(report, which);
        if (table.count > 0)
            write_rows(report, &table, &notes, out);
    }
    if (notes.count || report->notes.count)
        buffer_append_char(out, '\n');
    for (size_t i = 0; i < notes.count; i++)
        buffer_printf(out, "[%zu] %s\n", i + 1, notes.reasons[i]);
    for (size_t i = 0; i < report->notes.count; i++)
        buffer_printf(out, "Note: %s\n", report->notes.names[i]);
}
