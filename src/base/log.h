// Log lines, safe from any thread. Control characters in them are replaced, so that text from a
// user or a model file cannot forge a line or drive the terminal.
#pragma once

#include "base/util.h"
#include "brisk.h"

void log_line(brisk_log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_line(BRISK_LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_line(BRISK_LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_line(BRISK_LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_line(BRISK_LOG_ERROR, __VA_ARGS__)
