#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"

static brisk_log_fn *sink;
static void *sink_user;

void brisk_set_log(brisk_log_fn *log, void *user) {
    sink = log;
    sink_user = user;
}

void log_line(brisk_log_level level, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    utf8_make_printable(line);
    if (sink)
        sink(sink_user, level, line);
    else if (level >= BRISK_LOG_WARNING)
        fprintf(stderr, "brisk: %s\n", line);
}
