// Every command, as the program's entry, its manual and its completions know them.
#pragma once

#include "cli/options.h"

#define MODEL_HELP "MODEL is a GGUF file, a Hugging Face folder or a hub name, owner/repo[:quant]."

typedef struct command {
    const char *name;
    const char *operands;
    const char *summary;
    bool (*run)(const settings *given, brisk_error *error);
    unsigned option_groups;
    int min_operands; // after the model
    int max_operands;
    bool model_optional;
    bool (*check)(const settings *given, brisk_error *error); // for bad usage of its own, or NULL
} command;

// Ends with one that has no name.
extern const command command_table[];
