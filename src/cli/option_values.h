// A row of the options table, and the ways of reading its value.
#pragma once

#include "bench/options.h"

typedef enum option_kind {
    FLAG,
    TEXT,
    INT32,
    INT64,
    FLOAT,
    NUMBERS, // a list, which grows each time that the option is given
    TEXTS,   // likewise
    NAMES,   // likewise, and each value may be several, with commas between or as a JSON array
    IGNORED, // another server's, which gets a note
    REFUSED, // another server's, which is an error
} option_kind;

enum { MAX_NAMES = 5, MAX_VARIABLES = 3 };

#define LLAMA_ARG "LLAMA_ARG_"

typedef struct option option;

// name is as the user typed it.
typedef bool option_reader(const option *entry, const char *name, const char *text, void *target,
                           brisk_error *error);

struct option {
    size_t groups;
    const char *names[MAX_NAMES]; // a short one first; help leaves out the aliases
    const char *value_name;       // NULL for a switch
    const char *help;             // NULL to leave it out of the help
    size_t offset;
    option_kind kind;
    double min; // a list takes fractions only if this is one
    double max;
    option_reader *store;                     // for a value that its kind does not describe
    const char *const *choices;               // for store_choice; ends with NULL
    const char *hint;                         // why it is ignored or refused, or as its reader says
    bool (*takes_more)(const char *argument); // whether the next argument is one more value
    const char *off; // the number that a refused option may still be set to
    const char *variables[MAX_VARIABLES];
    bool guards;         // an empty variable is then an error, instead of counting as unset
    bool is_secret;      // the value is wiped from the arguments
    bool names_template; // the value is the path of a file that holds it
};

// text is NULL if there is none.
option_reader option_store;

option_reader store_size;        // in bytes, with a unit such as M or GiB
option_reader store_choice;      // takes any case, and stores the table's spelling
option_reader store_layers;      // a number, all or auto
option_reader store_words;       // any text but a number, for which it suggests the hint
option_reader store_or_zero;     // -1 becomes 0, which is how brisk says automatic or all
option_reader store_cache_type;  // a name, or GGUF's number for it
option_reader store_chat_format; // a known name, or Jinja text
option_reader store_speculation; // auto or off, by any of their names
option_reader store_draft_model; // a model, or llama-cpp-python's name for having none
option_reader store_draft_limit; // 0 turns speculation off
// For switches.
option_reader store_opposite;
option_reader store_word; // the hint, if it is on
option_reader store_most; // INT32_MAX, likewise

bool looks_like_switch(const char *argument);
bool looks_like_fraction(const char *argument);
bool looks_like_numbers(const char *argument);
bool looks_like_jsonl(const char *argument);
