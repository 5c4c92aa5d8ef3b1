// What is at the other end of the standard streams.
#pragma once

#include <stdio.h>

#include "base/util.h"

// The terminal's width, or 0 if the stream is not one.
int terminal_columns(FILE *stream);
// Whether standard input can be read without waiting.
bool terminal_has_input(void);
// Waits for standard input to have data or to end. False if the time runs out first.
bool terminal_await_input(int timeout_ms);
