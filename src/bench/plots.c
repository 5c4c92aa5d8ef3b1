#include "bench/plots.h"

#include <math.h>

#include "bench/layout.h"

// In pixels.
enum { WIDTH = 480, WIDE_WIDTH = 1000, TOP = 6, AXIS = 24, BAR = 14, LABEL = 26, VALUE_ROOM = 52 };
enum { MAX_TIMELINE_ROWS = 64, MAX_TIMELINE_HEIGHT = 320 };

void html_write_text(buffer *out, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append_char(out, *text);
    }
}

typedef struct axis {
    double left;  // where 0 is
    double scale; // pixels a unit
} axis;

// 1, 2 or 5 times a power of ten.
static double round_step(double least) {
    double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

// Opens the picture, and draws a grid that reaches from 0 to `most`.
static axis open_plot(buffer *out, int width, double height, double most, const char *unit) {
    most = most > 0 ? most : 1;
    axis x = {.left = 12};
    x.scale = (width - x.left - VALUE_ROOM) / most;
    buffer_printf(out, "<svg viewBox=\"0 0 %d %.0f\" role=\"img\">\n", width, TOP + height + AXIS);
    double step = round_step(most * 70 / width);
    for (int i = 0; i * step <= most; i++) {
        double at = x.left + i * step * x.scale;
        buffer_printf(out,
                      "<path class=\"grid\" d=\"M%.1f %dv%.0f\"/>"
                      "<text class=\"tick\" x=\"%.1f\" y=\"%.0f\">%.10g%s</text>\n",
                      at, TOP, height + 4, at, TOP + height + 18, i * step, unit);
    }
    return x;
}

// ---- Bars ----

static void draw_bar(buffer *out, axis x, int y, int series, const bench_figure *figure) {
    double width = figure_is_known(figure) ? figure->value * x.scale : 0;
    buffer_printf(out,
                  "<rect class=\"series%d\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>"
                  "<text x=\"%.1f\" y=\"%d\">%s</text>\n",
                  series, x.left, y, width, BAR - 2, x.left + width + 5, y + BAR - 4,
                  figure_is_known(figure) ? number_text(figure->value).text : "n/a");
}

void plot_bars(const bench_report *report, const plot_series *series, int count, buffer *out) {
    double most = 0;
    for (size_t row = 0; row < report->count; row++)
        for (int i = 0; i < count; i++)
            most = fmax(most, report->results[row].figures.of[series[i].figure].value);
    int row_height = LABEL + count * BAR, y = TOP;
    axis x = open_plot(out, WIDTH, (double)report->count * row_height, most, "");
    for (size_t row = 0; row < report->count; row++, y += row_height) {
        const bench_result *result = &report->results[row];
        buffer_printf(out, "<text class=\"label\" x=\"%.0f\" y=\"%d\">", x.left + 3, y + LABEL - 4);
        html_write_text(out, result->load->label);
        buffer_append_text(out, "</text>\n");
        for (int i = 0; i < count; i++)
            draw_bar(out, x, y + LABEL + i * BAR, i, &result->figures.of[series[i].figure]);
    }
    buffer_append_text(out, "</svg>\n");
}

// ---- Timelines ----

static bool is_drawn(const timeline *line) {
    return line->timed && line->conversation < MAX_TIMELINE_ROWS;
}

static void draw_request(buffer *out, axis x, double start, double row_height,
                         const timeline *line) {
    double y = TOP + line->conversation * row_height, height = 0.8 * row_height;
    double first = line->piece_count ? line->pieces[0] : line->sent;
    if (line->timed & TIMED_PROMPT)
        buffer_printf(out,
                      "<rect class=\"series1\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
                      "height=\"%.1f\"/>",
                      x.left + (line->sent - start) * x.scale, y, (first - line->sent) * x.scale,
                      height);
    buffer_append_text(out, "<path class=\"tokens\" d=\"");
    double drawn = -INFINITY;
    for (size_t i = 0; i < line->piece_count; i++) {
        double at = x.left + (line->pieces[i] - start) * x.scale;
        if (at - drawn < 0.5) // it would hide under the last
            continue;
        buffer_printf(out, "M%.1f %.1fv%.1f", at, y, height);
        drawn = at;
    }
    buffer_append_text(out, "\"/>\n");
}

void plot_timeline(const bench_run *run, buffer *out) {
    const timeline *end = run->lines + run->count;
    double start = INFINITY, finish = -INFINITY;
    int32_t rows = 1;
    for (const timeline *line = run->lines; line < end; line++) {
        if (!is_drawn(line))
            continue;
        start = fmin(start, line->sent);
        finish = fmax(finish, timeline_end(line));
        rows = MAX(rows, line->conversation + 1);
    }
    double row_height = fmin(BAR, (double)MAX_TIMELINE_HEIGHT / rows);
    axis x = open_plot(out, WIDE_WIDTH, rows * row_height, finish - start, " s");
    for (const timeline *line = run->lines; line < end; line++)
        if (is_drawn(line))
            draw_request(out, x, start, row_height, line);
    buffer_append_text(out, "</svg>\n");
}
