// The values that a template computes with, which behave as Python's do.
// Only namespaces and loops change once they are built.
#pragma once

#include "text/jinja/marked_string.h"

typedef enum value_kind {
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_FLOAT,
    VALUE_DIGITS, // a JSON integer past int64_t, which can be printed but not computed with
    VALUE_STRING,
    VALUE_LIST,
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
} value_kind;

// A zeroed value is undefined.
typedef struct value {
    value_kind kind;
    prompt_mark mark; // of a scalar's printed form
    union {
        int64_t integer; // also a boolean
        double real;
        string *text; // also the digits, and the name that was undefined or NULL
        struct list *items;
        struct dict *entries; // also a namespace's
        struct loop_state *loop;
        const struct macro *macro;
        const struct function *function;
    };
} value;

// Python's sequence types share a representation.
typedef enum list_type { LIST_PLAIN, LIST_TUPLE, LIST_RANGE, LIST_VIEW, LIST_GENERATOR } list_type;

// Shares and grows as a string does.
typedef struct list {
    list_type type;
    value *values; // NULL for a range
    size_t count;
    size_t spare;
    int64_t start; // of a range
    int64_t step;
} list;

typedef struct dict_entry {
    value key;
    value item;
} dict_entry;

// In insertion order. A zeroed dict is empty.
typedef struct dict {
    dict_entry *pairs;
    size_t count;
    size_t capacity;    // a power of two
    dict_entry **slots; // NULL while it is small
} dict;

typedef struct loop_state {
    const list *items;
    size_t index;
    bool was_read; // so the template may have kept it
} loop_state;

static inline value value_undefined(string *name) {
    return (value){.kind = VALUE_UNDEFINED, .text = name};
}
static inline value value_none(void) {
    return (value){.kind = VALUE_NONE};
}
static inline value value_boolean(bool truth) {
    return (value){.kind = VALUE_BOOLEAN, .integer = truth};
}
static inline value value_integer(int64_t integer) {
    return (value){.kind = VALUE_INTEGER, .integer = integer};
}
static inline value value_float(double real) {
    return (value){.kind = VALUE_FLOAT, .real = real};
}
static inline value value_string(string *text) {
    return (value){.kind = VALUE_STRING, .text = text};
}
static inline value value_list(list *items) {
    return (value){.kind = VALUE_LIST, .items = items};
}
static inline value value_dict(dict *entries) {
    return (value){.kind = VALUE_DICT, .entries = entries};
}

static inline bool value_is_integral(value subject) {
    return subject.kind == VALUE_INTEGER || subject.kind == VALUE_BOOLEAN;
}
static inline bool value_is_number(value subject) {
    return value_is_integral(subject) || subject.kind == VALUE_FLOAT;
}
static inline double value_real(value number) {
    return number.kind == VALUE_FLOAT ? number.real : (double)number.integer;
}

const char *value_type_name(value subject);
// Fails because the value is undefined, or else is not `wanted`, such as "a string".
_Noreturn void value_reject(context *run, value subject, const char *wanted);
string *value_expect_string(context *run, value subject);
int64_t value_expect_integer(context *run, value subject);

bool value_is_true(value subject);
bool value_equals(context *run, value left, value right);
// Negative, zero or positive; fails for values that Python does not order.
int value_compare(context *run, value left, value right);
size_t value_length(context *run, value subject);
// What a for loop would visit.
list *value_iterate(context *run, value subject);

list *list_new(context *run, list_type type);
void list_push(context *run, list *items, value item);
void list_extend(context *run, list *items, const list *more);
static inline value list_at(const list *items, size_t index) {
    if (items->type == LIST_RANGE)
        return value_integer((int64_t)((uint64_t)items->start + index * (uint64_t)items->step));
    return items->values[index];
}
// Orders items stably by their keys.
list *list_sort(context *run, const list *items, const list *keys, bool reverse);

typedef enum dict_part { DICT_KEYS, DICT_VALUES, DICT_ITEMS } dict_part;

dict *dict_new(context *run);
// NULL if absent.
value *dict_find(context *run, const dict *entries, value key);
void dict_set(context *run, dict *entries, value key, value item);
// Adds a key that is known to be new.
void dict_add(context *run, dict *entries, value key, value item);
// Keeps its memory.
void dict_clear(dict *entries);
list *dict_list(context *run, const dict *entries, dict_part part, list_type type);
