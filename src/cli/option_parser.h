// Taking options from their sources. The command line comes first, then a config file, then the
// environment, and what one source has set is closed to those after it.
#pragma once

#include "cli/option_table.h"
#include "cli/options.h"

enum { MAX_OPTION_NAME = 64 };

typedef struct option_parser {
    unsigned groups;
    settings *out;
    bool taken[MAX_OPTIONS]; // by row
} option_parser;

// The row for a flag, in which this turns each _ into -. NULL with an error if there is none.
const option *option_parser_find(const option_parser *parser, char *flag, brisk_error *error);
// Whether the option has been given, or another one for the same setting.
bool option_parser_has(const option_parser *parser, const option *entry);
// name is as the user wrote it. text is NULL if there is none, and must outlive the settings.
bool option_parser_take(option_parser *parser, const option *entry, const char *name,
                        const char *text, brisk_error *error);
// A copy that lasts as long as the settings, or NULL.
const char *option_parser_keep(option_parser *parser, const char *text, brisk_error *error);
// Adds a line for the log, which has not started yet.
bool option_parser_note(option_parser *parser, brisk_error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

// llama-cpp-python's config file, if the settings name one.
bool options_read_config(option_parser *parser, brisk_error *error);
bool options_read_variables(option_parser *parser, brisk_error *error);
