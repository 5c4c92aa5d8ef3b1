// A row of the options table, and the ways of reading its value.
#pragma once

#include "bench/options.h"

// The last two are lists, which grow each time that the option is given.
typedef enum option_kind { FLAG, TEXT, INT32, INT64, FLOAT, NUMBERS, TEXTS } option_kind;

enum { MAX_NAMES = 4 };

typedef struct option option;

// name is as the user typed it.
typedef bool option_reader(const option *entry, const char *name, const char *text, void *target,
                           brisk_error *error);

struct option {
    size_t groups;
    const char *names[MAX_NAMES]; // a short one first; help leaves out the aliases
    const char *value_name;
    const char *help;
    size_t offset;
    option_kind kind;
    double min; // a list takes fractions only if this is one
    double max;
    option_reader *store;       // for a value that its kind does not describe
    const char *const *choices; // for store_choice; ends with NULL
    const char *hint;           // for store_words: what a number was probably meant for
    bool (*takes_more)(const char *argument); // whether the next argument is one more value
};

// text is NULL if there is none.
option_reader option_store;

option_reader store_size;   // in bytes, with a unit such as M or GiB
option_reader store_choice; // takes any case, and stores the table's spelling
option_reader store_layers; // a number, all or auto
option_reader store_words;  // any text but a number

bool looks_like_numbers(const char *argument);
bool looks_like_jsonl(const char *argument);
