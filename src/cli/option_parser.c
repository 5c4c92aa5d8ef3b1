// What becomes of one option, wherever it came from.
#include "cli/option_parser.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "text/chat_formats.h"

static void fail_unknown(unsigned groups, const char *name, brisk_error *error) {
    suggestion nearest = {.typed = name};
    for (const option *entry = option_table; entry->groups; entry++)
        for (int i = 0; (entry->groups & groups) && i < MAX_NAMES && entry->names[i]; i++)
            suggestion_offer(&nearest, entry->names[i]);
    if (option_find(~0U, name))
        error_field(error, name, "%s does not apply to this command", name);
    else if (nearest.best)
        error_field(error, name, "unknown option %s; did you mean %s?", name, nearest.best);
    else
        error_field(error, name, "unknown option %s", name);
}

const option *option_parser_find(const option_parser *parser, char *flag, brisk_error *error) {
    for (char *underscore = flag; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    const option *entry = option_find(parser->groups, flag);
    if (!entry)
        fail_unknown(parser->groups, flag, error);
    return entry;
}

static bool has_setting(const option *entry) {
    return entry->kind != IGNORED && entry->kind != REFUSED;
}

bool option_parser_has(const option_parser *parser, const option *entry) {
    for (const option *other = option_table; other->groups; other++) {
        bool shared = has_setting(entry) && has_setting(other) && entry->offset == other->offset;
        if (parser->taken[other - option_table] && (other == entry || shared))
            return true;
    }
    return false;
}

const char *option_parser_keep(option_parser *parser, const char *text, brisk_error *error) {
    name_list *kept = &parser->out->kept;
    return name_list_add(kept, text, error) ? kept->names[kept->count - 1] : NULL;
}

bool option_parser_note(option_parser *parser, brisk_error *error, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return name_list_add(&parser->out->notes, line, error);
}

// Replaces *text, a path, with the template in that file.
static bool read_template(option_parser *parser, const char **text, brisk_error *error) {
    size_t length;
    char *source = file_read_text(*text, &length, error);
    bool read = source && ((strlen(source) == length && chat_format_is_jinja(source)) ||
                           error_field(error, "", "%s is not a Jinja template", *text));
    *text = read ? option_parser_keep(parser, source, error) : NULL;
    free(source);
    return *text != NULL;
}

bool option_parser_take(option_parser *parser, const option *entry, const char *name,
                        const char *text, brisk_error *error) {
    parser->taken[entry - option_table] = true;
    parser->out->groups_used |= entry->groups;
    if (entry->names_template && text && *text && !read_template(parser, &text, error))
        return error_prefix(error, "%s", name);
    if (!option_store(entry, name, text, (char *)parser->out + entry->offset, error))
        return false;
    return entry->kind != IGNORED ||
           option_parser_note(parser, error, "%s changes nothing: %s", name, entry->hint);
}
