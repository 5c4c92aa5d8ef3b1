// Reading the command line.
#include "cli/options.h"

#include <ctype.h>
#include <stdlib.h>

#include "cli/option_adapters.h"

// llama-cpp-python's switches have a value. Elsewhere, the "no" of "-v no way" starts a prompt.
static bool is_value_of(const option_parser *parser, const option *entry, const char *argument) {
    return entry->value_name ||
           ((parser->groups & OPTIONS_SERVER) && looks_like_switch(argument)) ||
           (entry->takes_more && entry->takes_more(argument));
}

// Every user of the machine can read a process's arguments, so the value is moved out of them.
static bool take_secret(option_parser *parser, const option *entry, const char *name, char *value,
                        brisk_error *error) {
    const char *copy = option_parser_keep(parser, value, error);
    memset(value, '*', strlen(value));
    return copy && option_parser_take(parser, entry, name, copy, error);
}

// Reads the option at arguments[*at], and moves past its value if that is the next argument.
static bool parse_option(option_parser *parser, int count, char **arguments, int *at,
                         brisk_error *error) {
    char *argument = arguments[*at];
    size_t length = strcspn(argument, "=");
    char *value = argument[length] ? argument + length + 1 : NULL;
    if (isalpha((unsigned char)argument[1]) && isdigit((unsigned char)argument[2])) { // as in -t4
        length = 2;
        value = argument + length;
    }
    char name[MAX_OPTION_NAME];
    snprintf(name, sizeof name, "%.*s", (int)length, argument);
    const option *entry = option_parser_find(parser, name, error);
    if (!entry)
        return false;
    if (!value && *at + 1 < count && is_value_of(parser, entry, arguments[*at + 1]))
        value = arguments[++*at];
    if (entry->is_secret && value)
        return take_secret(parser, entry, name, value, error);
    bool stored = option_parser_take(parser, entry, name, value, error);
    void *target = (char *)parser->out + entry->offset;
    while (stored && entry->value_name && entry->takes_more && *at + 1 < count &&
           entry->takes_more(arguments[*at + 1]))
        stored = option_store(entry, name, arguments[++*at], target, error);
    return stored;
}

static bool parse_arguments(option_parser *parser, int count, char **arguments,
                            brisk_error *error) {
    settings *out = parser->out;
    bool options_ended = false;
    for (int at = 0; at < count; at++) {
        char *argument = arguments[at];
        if (options_ended || argument[0] != '-' || !argument[1])
            out->operands[out->operand_count++] = argument;
        else if (strcmp(argument, "--") == 0)
            options_ended = true;
        else if (!parse_option(parser, count, arguments, &at, error))
            return false;
    }
    if (!out->model && out->operand_count > 0) {
        out->model = *out->operands++;
        out->operand_count--;
        parser->taken[option_find(parser->groups, "--model") - option_table] = true;
    }
    return true;
}

// Many programs use the name CONFIG_FILE, so it counts only when the command line has no model.
static bool find_config(option_parser *parser, brisk_error *error) {
    settings *out = parser->out;
    const char *path = getenv("CONFIG_FILE");
    if (out->config_file || out->model || !path || !*path)
        return true;
    out->config_file = path;
    return option_parser_note(parser, error, "from the environment: CONFIG_FILE");
}

// Other servers name a repository and its file apart, and the file perhaps as *Q8_0.gguf.
static bool join_hub_name(option_parser *parser, brisk_error *error) {
    settings *out = parser->out;
    const char *repo = out->hub_repo ? out->hub_repo : out->model;
    const char *file = out->hub_repo && out->model ? out->model : out->hub_file;
    if (!repo || (out->model && path_kind_of(out->model) != PATH_ABSENT))
        return true;
    out->model = repo;
    if (!file)
        return true;
    size_t skipped = file[0] == '*' ? strspn(file, "*.-") : 0;
    size_t length = skipped ? strcspn(file + skipped, "*.") : strlen(file);
    char name[1024];
    snprintf(name, sizeof name, "%s:%.*s", repo, (int)length, file + skipped);
    out->model = option_parser_keep(parser, name, error);
    return out->model != NULL;
}

bool options_parse(unsigned groups, int count, char **arguments, settings *out,
                   brisk_error *error) {
    *out =
        (settings){.operands = arguments,
                   .engine = {.size = sizeof out->engine, .generates = !(groups & OPTIONS_SERVER)},
                   .server = {.host = "127.0.0.1", .port = 8080},
                   .drain_seconds = 30,
                   .replies = presets_none(),
                   .bench = {.iterations = 3, .seed = 42}};
    option_parser parser = {.groups = groups | OPTIONS_GENERAL, .out = out};
    if (!parse_arguments(&parser, count, arguments, error))
        return false;
    bool reads_variables = groups & OPTIONS_VARIABLES;
    return out->help || ((!reads_variables || find_config(&parser, error)) &&
                         options_read_config(&parser, error) &&
                         (!reads_variables || options_read_variables(&parser, error)) &&
                         join_hub_name(&parser, error) && options_gather_adapters(&parser, error));
}

void settings_free(settings *given) {
    free(given->adapters);
    name_list_free(&given->server.api_keys);
    name_list_free(&given->server.origins);
    name_list_free(&given->server.hosts);
    name_list_free(&given->notes);
    name_list_free(&given->kept);
}

// Of two options with one name, a command gets the first.
bool option_is_listed(const option *entry, unsigned groups) {
    return entry->help && entry == option_find(groups | OPTIONS_GENERAL, entry->names[0]);
}

void options_print(unsigned groups, FILE *out) {
    for (const option *entry = option_table; entry->groups; entry++) {
        if (!option_is_listed(entry, groups))
            continue;
        bool two = option_listed_names(entry) == 2;
        char usage[64];
        snprintf(usage, sizeof usage, "%s%s%s %s", entry->names[0], two ? ", " : "",
                 two ? entry->names[1] : "", entry->value_name ? entry->value_name : "");
        fprintf(out, "  %-29s %s\n", usage, entry->help);
    }
}
