// The keywords that can be merged into one: types, and bounds on numbers, lengths and items.
#pragma once

#include "grammar/schema/decimal.h"

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127,
};

typedef struct number_bound {
    decimal value; // no number if there is no bound
    bool exclusive;
} number_bound;

typedef struct value_limits {
    unsigned types;
    number_bound low, high;
    count_range length, items;
} value_limits;

#define NO_LIMITS ((value_limits){TYPE_ANY, .length.max = UNBOUNDED, .items.max = UNBOUNDED})

value_limits limits_read(compiler *c, json_object *json);
void limits_merge(value_limits *into, const value_limits *more);
// The JSON reader turns integers beyond 64 bits into the last one that fits, up (1) or down (-1).
bool number_may_be_clamped(json_object *value, int direction);
