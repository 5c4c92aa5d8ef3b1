// Options from the environment.
#include <stdlib.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/suggest.h"
#include "cli/option_parser.h"

extern char **environ; // NOLINT(readability-redundant-declaration): only some systems declare it

// A misspelled variable is no error, since the environment may be meant for another program.
static void warn_if_unknown(const char *assignment) {
    char name[MAX_OPTION_NAME];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(assignment, "="), assignment);
    const size_t prefix_length = strlen(LLAMA_ARG);
    suggestion nearest = {.typed = name + prefix_length};
    for (const option *entry = option_table; entry->groups; entry++) {
        for (int i = 0; i < MAX_VARIABLES && entry->variables[i]; i++) {
            if (strcmp(entry->variables[i], name) == 0)
                return;
            if (strncmp(entry->variables[i], LLAMA_ARG, prefix_length) == 0)
                suggestion_offer(&nearest, entry->variables[i] + prefix_length);
        }
    }
    if (nearest.best)
        log_warning("ignoring the unknown variable %s; did you mean " LLAMA_ARG "%s?", name,
                    nearest.best);
    else
        log_warning("ignoring the unknown variable %s", name);
}

static bool read_row(option_parser *parser, const option *entry, buffer *used, brisk_error *error) {
    for (int i = 0; i < MAX_VARIABLES && entry->variables[i]; i++) {
        const char *name = entry->variables[i];
        const char *value = getenv(name);
        if (!value || (!*value && !entry->guards) || option_parser_has(parser, entry))
            continue;
        buffer_printf(used, "%s%s", used->length ? ", " : "", name);
        if (!option_parser_take(parser, entry, name, value, error))
            return error_prefix(error, "the environment");
    }
    return true;
}

bool options_read_variables(option_parser *parser, brisk_error *error) {
    for (char **assignment = environ; *assignment; assignment++)
        if (strncmp(*assignment, LLAMA_ARG, strlen(LLAMA_ARG)) == 0)
            warn_if_unknown(*assignment);
    buffer used = {0};
    bool read = true;
    for (const option *entry = option_table; read && entry->groups; entry++)
        read = !(entry->groups & parser->groups) || read_row(parser, entry, &used, error);
    if (read && used.length > 0)
        read = option_parser_note(parser, error, "from the environment: %s", used.data);
    buffer_free(&used);
    return read;
}
