// Binary operators, and the ways to reach into a value.
#pragma once

#include "text/jinja/value.h"

typedef enum operator_kind {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_CONCAT,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
} operator_kind;

value operator_apply(context *run, operator_kind kind, value left, value right);

// subject.name, where a method hides an item of the same name.
value access_attribute(context *run, value subject, string *name);
// subject[key], where an item hides a method.
value access_item(context *run, value subject, value key);
// subject[start:stop:step], with none for what is left out.
value access_slice(context *run, value subject, value start, value stop, value step);
