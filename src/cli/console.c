// Reading and writing the standard streams.
#include "cli/console.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/terminal.h"
#include "base/utf8.h"

enum { SMALLEST_SHOWN_BYTES = 1000000 };

static brisk_log_level least_level;

// Log lines come from any thread. This guards the transfer being shown.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char file[256];
    uint64_t first_done; // a resumed download starts above 0
    uint64_t shown_done;
    double started;
    double shown;
    bool line_open;
} transfer;

void console_start(brisk_log_level level) {
    least_level = level;
    brisk_set_log(console_log, NULL);
}

static void end_progress_line(void) {
    if (transfer.line_open)
        fputc('\n', stderr);
    transfer.line_open = false;
}

void console_log(void *user, brisk_log_level level, const char *line) {
    (void)user;
    if (level < least_level)
        return;
    pthread_mutex_lock(&lock);
    end_progress_line();
    fprintf(stderr, "brisk: %s%s\n", level == BRISK_LOG_WARNING ? "warning: " : "", line);
    pthread_mutex_unlock(&lock);
}

static void describe_progress(char *out, size_t size, uint64_t done, uint64_t total, double now) {
    int length =
        total ? snprintf(out, size, "%3d%% of %.0f MB", (int)(done * 100.0 / total), total / 1e6)
              : snprintf(out, size, "%.0f MB", done / 1e6);
    if (now - transfer.started > 0.5 && done > transfer.first_done)
        snprintf(out + length, size - (size_t)length, ", %.1f MB/s",
                 (done - transfer.first_done) / 1e6 / (now - transfer.started));
}

static void draw_bar(const char *name, const char *figures, double share, int columns) {
    enum { BAR_WIDTH = 20 };
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 1 <= share * BAR_WIDTH ? '#' : '-';
    char line[400];
    snprintf(line, sizeof line, "[%s] %-28s %s", bar, figures, name);
    // A line that wrapped could not be drawn over.
    int length = (int)utf8_valid_length(line, strnlen(line, (size_t)columns - 1));
    fprintf(stderr, "\r%.*s\033[K", length, line);
    transfer.line_open = true;
}

static void show_progress(const char *action, const char *name, uint64_t done, uint64_t total) {
    double now = clock_seconds();
    bool is_new = strcmp(name, transfer.file) != 0;
    if (is_new) {
        end_progress_line();
        snprintf(transfer.file, sizeof transfer.file, "%s", name);
        transfer.first_done = done;
        transfer.started = now;
    }
    int columns = terminal_columns(stderr);
    bool finished = total && done >= total;
    bool due = finished ? done != transfer.shown_done : now - transfer.shown > (columns ? 0.1 : 5);
    if (!is_new && !due)
        return;
    transfer.shown = now;
    transfer.shown_done = done;

    char figures[96];
    describe_progress(figures, sizeof figures, total ? MIN(done, total) : done, total, now);
    if (columns)
        draw_bar(name, figures, total ? (double)done / (double)total : 0, columns);
    else
        fprintf(stderr, "brisk: %s %s: %s\n", action, name, figures + strspn(figures, " "));
    if (finished)
        end_progress_line();
}

void console_progress(const char *action, const char *file, uint64_t done, uint64_t total) {
    if (least_level > BRISK_LOG_INFO || MAX(done, total) < SMALLEST_SHOWN_BYTES)
        return;
    char name[sizeof transfer.file];
    snprintf(name, sizeof name, "%s", file);
    utf8_make_printable(name);
    pthread_mutex_lock(&lock);
    show_progress(action, name, done, total);
    pthread_mutex_unlock(&lock);
}

bool console_download_progress(void *user, const char *file, uint64_t done, uint64_t total) {
    (void)user;
    console_progress("downloading", file, done, total);
    return true;
}

bool console_read_input(buffer *out, brisk_error *error) {
    char block[1 << 16];
    size_t length;
    do {
        length = fread(block, 1, sizeof block, stdin);
        buffer_append(out, block, length);
    } while (length == sizeof block && !out->failed);
    if (ferror(stdin))
        return error_set(error, BRISK_IO_ERROR, "cannot read standard input: %s", strerror(errno));
    return !out->failed || error_no_memory(error);
}

void console_write_text(const char *text, size_t length) {
    for (size_t at = 0, size; at < length; at += size) {
        int32_t code;
        size = utf8_decode(text + at, length - at, &code);
        if (code == '\n' || code == '\t' || (code >= 0x20 && code < 0x7F) || code >= 0xA0)
            fwrite(text + at, 1, size, stdout);
        else if (code != '\r')
            fputs(UTF8_REPLACEMENT, stdout);
    }
    fflush(stdout);
}
