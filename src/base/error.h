// Filling in a brisk_error. Every function accepts a NULL error and returns false, so that a
// failing function can end with `return error_set(...)`.
#pragma once

#include "base/util.h"
#include "brisk.h"

bool error_set(brisk_error *error, brisk_status status, const char *format, ...) PRINTF_LIKE(3, 4);
// A BRISK_INVALID_ARGUMENT that names the field at fault.
bool error_field(brisk_error *error, const char *field, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_no_memory(brisk_error *error);
// Puts "<context>: " before the message, such as the name of the file being read.
bool error_prefix(brisk_error *error, const char *format, ...) PRINTF_LIKE(2, 3);
