// The HTML report's plots, as inline SVG that takes its colours from the page.
#pragma once

#include "bench/report.h"

enum { PLOT_MAX_SERIES = 3 };

typedef struct plot_series {
    const char *name;
    figure_id figure;
} plot_series;

// A group of bars for each load.
void plot_bars(const bench_report *report, const plot_series *series, int count, buffer *out);
// A row for each conversation: its waits for a first token, and a tick for each token.
void plot_timeline(const bench_run *run, buffer *out);

void html_write_text(buffer *out, const char *text);
