// The standard streams: log lines and progress on standard error, whole inputs, and model text.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Sends the library's log to standard error, from this level up.
void console_start(brisk_log_level level);
brisk_log_fn console_log;
// A bar on a terminal, and otherwise a plain line every few seconds that starts with the action.
void console_progress(const char *action, const char *file, uint64_t done, uint64_t total);
brisk_progress_fn console_download_progress;

// Appends all of standard input. out->data is then never NULL.
bool console_read_input(buffer *out, brisk_error *error);
// Writes to standard output, without the control characters that could drive a terminal.
void console_write_text(const char *text, size_t length);
