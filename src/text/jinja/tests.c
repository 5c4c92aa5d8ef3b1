// Jinja's tests, which follow `is`.
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

#define KIND(name) (1 << VALUE_##name)

enum {
    INTEGER_KINDS = KIND(INTEGER) | KIND(DIGITS),
    // Undefined acts as an empty sequence.
    SEQUENCE_KINDS = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(DICT),
};

static value test_kind(const invocation *call) {
    return value_boolean(call->variant & (1 << call->self.kind));
}

static value test_sequence(const invocation *call) {
    if (call->self.kind == VALUE_LIST)
        return value_boolean(call->self.items->type <= LIST_RANGE);
    return test_kind(call);
}

static value test_boolean(const invocation *call) {
    return value_boolean(call->self.kind == VALUE_BOOLEAN && call->self.integer == call->variant);
}

static value test_operator(const invocation *call) {
    return operator_apply(call->run, call->variant, call->self,
                          argument_required(call, 0, "other"));
}

static value has_remainder(const invocation *call, value divisor, int remainder) {
    value found = operator_apply(call->run, OPERATOR_MODULO, call->self, divisor);
    return value_boolean(value_equals(call->run, found, value_integer(remainder)));
}

static value test_parity(const invocation *call) {
    return has_remainder(call, value_integer(2), call->variant);
}

static value test_divisible(const invocation *call) {
    return has_remainder(call, argument_required(call, 0, "num"), 0);
}

static value test_same(const invocation *call) {
    value self = call->self;
    value other = argument_required(call, 0, "other");
    if (self.kind != other.kind)
        return value_boolean(false);
    if (self.kind == VALUE_LIST)
        return value_boolean(self.items == other.items);
    if (self.kind == VALUE_DICT)
        return value_boolean(self.entries == other.entries);
    return value_boolean(value_equals(call->run, self, other));
}

static value test_case(const invocation *call) {
    const string *text = print_str(call->run, call->self);
    letter_case opposite = call->variant == CASE_LOWER ? CASE_UPPER : CASE_LOWER;
    return value_boolean(string_equals(text, string_change_case(call->run, text, call->variant)) &&
                         !string_equals(text, string_change_case(call->run, text, opposite)));
}

const builtin jinja_tests[] = {
    {"defined", test_kind, ~KIND(UNDEFINED)},
    {"undefined", test_kind, KIND(UNDEFINED)},
    {"none", test_kind, KIND(NONE)},
    {"boolean", test_kind, KIND(BOOLEAN)},
    {"integer", test_kind, INTEGER_KINDS},
    {"float", test_kind, KIND(FLOAT)},
    {"number", test_kind, INTEGER_KINDS | KIND(FLOAT) | KIND(BOOLEAN)},
    {"string", test_kind, KIND(STRING)},
    {"mapping", test_kind, KIND(DICT)},
    {"iterable", test_kind, SEQUENCE_KINDS | KIND(LOOP)},
    {"callable", test_kind, KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
    {"sequence", test_sequence, SEQUENCE_KINDS},
    {"true", test_boolean, true},
    {"false", test_boolean, false},
    {"even", test_parity, 0},
    {"odd", test_parity, 1},
    {"divisibleby", test_divisible, 0},
    {"sameas", test_same, 0},
    {"lower", test_case, CASE_LOWER},
    {"upper", test_case, CASE_UPPER},
    {"in", test_operator, OPERATOR_IN},
    {"==", test_operator, OPERATOR_EQUAL},
    {"eq", test_operator, OPERATOR_EQUAL},
    {"equalto", test_operator, OPERATOR_EQUAL},
    {"!=", test_operator, OPERATOR_NOT_EQUAL},
    {"ne", test_operator, OPERATOR_NOT_EQUAL},
    {"<", test_operator, OPERATOR_LESS},
    {"lt", test_operator, OPERATOR_LESS},
    {"lessthan", test_operator, OPERATOR_LESS},
    {"<=", test_operator, OPERATOR_LESS_EQUAL},
    {"le", test_operator, OPERATOR_LESS_EQUAL},
    {">", test_operator, OPERATOR_GREATER},
    {"gt", test_operator, OPERATOR_GREATER},
    {"greaterthan", test_operator, OPERATOR_GREATER},
    {">=", test_operator, OPERATOR_GREATER_EQUAL},
    {"ge", test_operator, OPERATOR_GREATER_EQUAL},
    {NULL, NULL, 0},
};
