// The command line: one table of options, read into one struct.
#pragma once

#include <stdio.h>

#include "base/file.h"
#include "bench/options.h"
#include "server/presets.h"
#include "server/server.h"

// A command takes the options of the groups that it names, so two commands can give one flag
// different meanings.
enum {
    OPTIONS_GENERAL = 1 << 0,
    OPTIONS_ENGINE = 1 << 1,
    OPTIONS_SERVER = 1 << 2,
    OPTIONS_CHAT = 1 << 3,
    OPTIONS_TOKENIZE = 1 << 4,
    OPTIONS_QUANTIZE = 1 << 5,
    OPTIONS_PERPLEXITY = 1 << 6,
    OPTIONS_DOCTOR = 1 << 7,
    OPTIONS_BENCH = 1 << 8,
    OPTIONS_VARIABLES = 1 << 9, // not a group: the command reads the environment too
};

typedef struct settings {
    const char *model; // from --model, or else the first operand
    char **operands;   // the other arguments that are not options
    int operand_count;
    unsigned groups_used; // of the options that were given
    bool help;
    bool quiet;
    bool verbose;
    const char *hub_repo; // these two have been worked into model
    const char *hub_file;
    const char *config_file;
    name_list notes; // for the log
    name_list kept;  // texts that other members point to

    brisk_options engine;
    // Three ways of giving adapters, which have been worked into the list that engine points to.
    text_list lora_paths;
    text_list scaled_loras;
    text_list named_loras;
    brisk_adapter *adapters;

    server_options server;
    float drain_seconds;
    text_list image_hosts;

    const char *system;
    text_list images;
    presets replies;

    bool no_bos;
    bool parse_control;

    const char *text_file;
    const char *reference;
    int32_t chunks;
    bool json;

    bench_options bench;
} settings;

// Reads the arguments that follow the command's name. It reorders them, blots out secrets,
// and out points into them. Free out whatever the result.
bool options_parse(unsigned groups, int count, char **arguments, settings *out, brisk_error *error);
void settings_free(settings *given);
void options_print(unsigned groups, FILE *out);
