// What the user asks of a benchmark. Zero or NULL leaves the choice to brisk.
#pragma once

#include "base/error.h"

enum { LIST_MAX_ITEMS = 64 };

typedef struct number_list {
    double items[LIST_MAX_ITEMS];
    int count;
} number_list;

typedef struct text_list {
    const char *items[LIST_MAX_ITEMS];
    int count;
} text_list;

typedef struct bench_options {
    const char *prompt;
    text_list prompt_files;
    number_list prompt_indexes;

    const char *workload; // "synthetic", "chat" or "agent"
    // Each combination of these is one load.
    number_list prefill;
    number_list decode;
    number_list depth;
    number_list streams;
    number_list rate;
    int32_t turns;
    int32_t conversations;

    int32_t iterations; // after the warm-up; 0 means none
    int64_t seed;
    bool chat_template;
    bool end_token_stops;
    bool exact_prompts; // even where a server may have them cached

    const char *url;
    const char *api_key;

    const char *csv_file;
    const char *json_file;
    const char *html_file;
    const char *text_folder;
    bool csv;

    // llm_bench's, which change nothing.
    const char *framework;
    int32_t memory_mode;
} bench_options;
