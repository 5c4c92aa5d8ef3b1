// The filters, tests, methods and global functions that templates can call.
#pragma once

#include "text/jinja/value.h"

typedef struct invocation {
    context *run;
    value self;  // what is filtered or tested, or the method's object
    int variant; // from the builtin's entry
    list positional;
    dict named;
} invocation;

// Related builtins share a function and differ in `variant`. A table ends with a NULL name.
typedef struct builtin {
    const char *name;
    value (*apply)(const invocation *call);
    int variant;
} builtin;

// A global function, or a method with its object.
typedef struct function {
    const builtin *entry;
    value self;
} function;

extern const builtin jinja_scalar_filters[];
extern const builtin jinja_sequence_filters[];
extern const builtin jinja_tests[];
extern const builtin jinja_globals[];
extern const builtin jinja_string_methods[];
extern const builtin jinja_list_methods[];
extern const builtin jinja_dict_methods[];
extern const builtin jinja_loop_methods[];

// These return NULL for an unknown name.
const builtin *builtin_find(const builtin *table, const string *name);
const builtin *builtin_filter(const string *name);
const builtin *builtin_method(value subject, const string *name);

value builtin_bind(context *run, const builtin *entry, value self);
value builtin_apply(const builtin *entry, value self, invocation call);

// The argument given at this position or by this name.
value argument_or(const invocation *call, size_t position, const char *name, value fallback);
value argument_required(const invocation *call, size_t position, const char *name);
// None if absent.
value argument_optional(const invocation *call, size_t position, const char *name);
bool argument_flag(const invocation *call, size_t position, const char *name);
int64_t argument_integer(const invocation *call, size_t position, const char *name,
                         int64_t fallback);
// NULL if absent or none.
string *argument_string(const invocation *call, size_t position, const char *name);

// What both a filter and a method do.
list *string_split_lines(context *run, const string *text, bool keep_ends);
// Reads a number as Python's float() does, whatever the locale.
bool string_to_real(context *run, const string *text, double *out);
