// What the text and HTML reports both show: a few facts, tables of figures, and footnotes.
#pragma once

#include "bench/report.h"

typedef struct report_fact {
    const char *name;
    char text[400];
} report_fact;

enum { REPORT_MAX_FACTS = 8, REPORT_TABLE_COUNT = 5, TABLE_MAX_COLUMNS = 12, MAX_FOOTNOTES = 32 };

// Returns how many there are.
size_t report_facts(const bench_report *report, report_fact facts[REPORT_MAX_FACTS]);

typedef struct report_column {
    const char *group; // neighbours share a heading
    const char *name;
    figure_id figure;
} report_column;

typedef struct report_table {
    const char *title;
    report_column columns[TABLE_MAX_COLUMNS];
    size_t count;
} report_table;

// With the columns that this report has a use for, which may be none.
report_table report_table_of(const bench_report *report, int which);
// How many columns from this one on are in its group; 0 if it is not the group's first.
size_t report_table_group_size(const report_table *table, size_t column);

// The reasons for unknown figures, numbered from 1 as they are met. A zeroed list is empty.
typedef struct footnotes {
    const char *reasons[MAX_FOOTNOTES];
    size_t count;
} footnotes;

typedef struct figure_text {
    char text[32];
} figure_text;

// To three digits, or more before the point.
figure_text number_text(double value);
// An unknown figure refers to its footnote, which borrows the reason.
figure_text report_cell(const bench_result *result, figure_id id, footnotes *notes);
