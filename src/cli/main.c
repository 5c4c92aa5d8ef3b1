// The program's entry.
#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/suggest.h"
#include "cli/command_table.h"
#include "cli/console.h"
#include "models/mix.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };

static void print_overview(FILE *out) {
    fputs("Usage: brisk COMMAND MODEL [OPTIONS]\n\nCommands:\n", out);
    for (const command *each = command_table; each->name; each++)
        fprintf(out, "  %-11s %s\n", each->name, each->summary);
    fprintf(out,
            "\n%s\n\nExample: brisk run HuggingFaceTB/SmolLM2-360M-Instruct\n\n"
            "'brisk COMMAND --help' lists a command's options; 'brisk --version' the version.\n",
            MODEL_HELP);
}

static void print_help(const command *chosen) {
    printf("Usage: brisk %s %s [OPTIONS]\n\n%s.\n%s\n\nOptions:\n", chosen->name, chosen->operands,
           chosen->summary, MODEL_HELP);
    options_print(chosen->option_groups, stdout);
}

static const command *command_find(const char *name, brisk_error *error) {
    suggestion nearest = {.typed = name};
    for (const command *each = command_table; each->name; each++) {
        if (strcmp(each->name, name) == 0)
            return each;
        suggestion_offer(&nearest, each->name);
    }
    if (nearest.best)
        error_field(error, "", "unknown command '%s'; did you mean '%s'?", name, nearest.best);
    else
        error_field(error, "", "unknown command '%s'", name);
    return NULL;
}

static bool check_usage(const command *chosen, const settings *given, brisk_error *error) {
    if ((!given->model && !chosen->model_optional) || given->operand_count < chosen->min_operands)
        return error_field(error, "", "%s needs %s", chosen->name,
                           given->model ? chosen->operands : "a MODEL");
    bool has_extra = given->operand_count > chosen->max_operands;
    if (has_extra && given->server.api_keys.count > 0) // it may be a key, so it is not quoted
        return error_field(error, "", "unexpected argument; several keys need commas between them");
    if (has_extra)
        return error_field(error, "", "unexpected argument '%s'",
                           given->operands[chosen->max_operands]);
    if (chosen->check && !chosen->check(given, error))
        return false;
    // A mistyped mix should not cost a download.
    return !given->engine.quant || quant_mix_find(given->engine.quant, error);
}

static int command_start(const command *chosen, settings *given) {
    console_start(given->verbose ? BRISK_LOG_DEBUG
                  : given->quiet ? BRISK_LOG_WARNING
                                 : BRISK_LOG_INFO);
    for (size_t i = 0; i < given->notes.count; i++)
        log_info("%s", given->notes.names[i]);
    given->engine.progress = console_download_progress;
    presets_use(&given->replies);
    brisk_error error = {0};
    bool succeeded = chosen->run(given, &error);
    if (succeeded && (fflush(stdout) != 0 || ferror(stdout)))
        succeeded = error_set(&error, BRISK_IO_ERROR, "cannot write output: %s", strerror(errno));
    if (succeeded)
        return 0;
    if (error.status == BRISK_CANCELLED)
        return EXIT_INTERRUPTED;
    console_log(NULL, BRISK_LOG_ERROR, error.message);
    return EXIT_FAILED;
}

static int command_execute(const command *chosen, int count, char **arguments) {
    settings given;
    brisk_error error = {0};
    int status = 0;
    if (!options_parse(chosen->option_groups, count, arguments, &given, &error) ||
        (!given.help && !check_usage(chosen, &given, &error))) {
        fprintf(stderr, "brisk: %s (see 'brisk %s --help')\n", error.message, chosen->name);
        status = EXIT_USAGE;
    } else if (given.help) {
        print_help(chosen);
    } else {
        status = command_start(chosen, &given);
    }
    settings_free(&given);
    return status;
}

static bool is_one_of(const char *word, const char *first, const char *second, const char *third) {
    return strcmp(word, first) == 0 || strcmp(word, second) == 0 || strcmp(word, third) == 0;
}

int main(int count, char **arguments) {
    // hwloc's plugins find devices, not cores, and loading them takes most of the probe's time.
    setenv("HWLOC_PLUGINS_PATH", "", 0);
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (is_one_of(arguments[1], "--version", "-V", "version")) {
        puts("brisk " BRISK_VERSION);
        return 0;
    }
    bool help = is_one_of(arguments[1], "--help", "-h", "help");
    if (help && count == 2) {
        print_overview(stdout);
        return 0;
    }
    brisk_error error;
    const command *chosen = command_find(arguments[help ? 2 : 1], &error);
    if (!chosen) {
        fprintf(stderr, "brisk: %s (see 'brisk --help')\n", error.message);
        return EXIT_USAGE;
    }
    if (!help)
        return command_execute(chosen, count - 2, arguments + 2);
    print_help(chosen);
    return 0;
}
