// Numbers as exact digits, so that bounds can be compared and spelled without rounding.
#pragma once

#include "grammar/schema/compiler.h"

typedef struct decimal {
    bool negative;        // never for zero
    const char *whole;    // with no leading zeros, or "0"; NULL for no number
    const char *fraction; // with no trailing zeros
} decimal;

// No number, for anything but a finite one.
decimal decimal_of_json(compiler *c, json_object *value);
// The nearest double in the direction of `toward`.
decimal decimal_next_double(compiler *c, decimal from, double toward);
int decimal_compare(decimal a, decimal b);
bool decimal_is_zero(decimal value);
const char *decimal_text(compiler *c, decimal value);
