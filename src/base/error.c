#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/utf8.h"

static void fill(brisk_error *error, brisk_status status, const char *format, va_list arguments) {
    // The arguments may point into the error itself.
    brisk_error filled = {.status = status};
    vsnprintf(filled.message, sizeof filled.message, format, arguments);
    utf8_make_printable(filled.message);
    *error = filled;
}

bool error_set(brisk_error *error, brisk_status status, const char *format, ...) {
    if (!error)
        return false;
    va_list arguments;
    va_start(arguments, format);
    fill(error, status, format, arguments);
    va_end(arguments);
    return false;
}

bool error_field(brisk_error *error, const char *field, const char *format, ...) {
    if (!error)
        return false;
    va_list arguments;
    va_start(arguments, format);
    fill(error, BRISK_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    snprintf(error->field, sizeof error->field, "%s", field);
    utf8_make_printable(error->field);
    return false;
}

bool error_no_memory(brisk_error *error) {
    return error_set(error, BRISK_OUT_OF_MEMORY, "out of memory");
}

bool error_prefix(brisk_error *error, const char *format, ...) {
    if (!error)
        return false;
    brisk_error context;
    va_list arguments;
    va_start(arguments, format);
    fill(&context, error->status, format, arguments);
    va_end(arguments);
    error_set(&context, error->status, "%s: %s", context.message, error->message);
    memcpy(error->message, context.message, sizeof error->message);
    return false;
}
