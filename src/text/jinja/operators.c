// Python's binary operators.
#include "text/jinja/operators.h"

#include <math.h>

#include "text/jinja/print.h"

enum { STEPS_PER_REMAINDER = 500 }; // fmod may go a bit of the exponent at a time

static int64_t integer_power(int64_t base, int64_t exponent, bool *overflow) {
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            *overflow |= __builtin_mul_overflow(result, base, &result);
        if (exponent > 1)
            *overflow |= __builtin_mul_overflow(base, base, &base);
    }
    return result;
}

static value integer_arithmetic(context *run, operator_kind kind, int64_t left, int64_t right) {
    int64_t result = 0;
    bool overflow = false;
    if (kind == OPERATOR_ADD) {
        overflow = __builtin_add_overflow(left, right, &result);
    } else if (kind == OPERATOR_SUBTRACT) {
        overflow = __builtin_sub_overflow(left, right, &result);
    } else if (kind == OPERATOR_MULTIPLY) {
        overflow = __builtin_mul_overflow(left, right, &result);
    } else if (kind == OPERATOR_POWER) {
        result = integer_power(left, right, &overflow);
    } else if (right == 0) {
        context_fail(run, "division by zero");
    } else if (left == INT64_MIN && right == -1) {
        overflow = true;
    } else {
        // C rounds the quotient toward zero, and Python rounds it down.
        bool adjust = left % right != 0 && (left < 0) != (right < 0);
        result = kind == OPERATOR_MODULO ? left % right + adjust * right : left / right - adjust;
    }
    if (overflow)
        context_fail(run, "an integer does not fit in 64 bits");
    return value_integer(result);
}

static double real_arithmetic(context *run, operator_kind kind, double left, double right) {
    if (kind == OPERATOR_ADD)
        return left + right;
    if (kind == OPERATOR_SUBTRACT)
        return left - right;
    if (kind == OPERATOR_MULTIPLY)
        return left * right;
    if (kind == OPERATOR_POWER)
        return pow(left, right);
    if (right == 0)
        context_fail(run, "division by zero");
    if (kind == OPERATOR_DIVIDE)
        return left / right;
    context_spend(run, STEPS_PER_REMAINDER);
    double remainder = fmod(left, right);
    if (remainder != 0 && (remainder < 0) != (right < 0))
        remainder += right;
    return kind == OPERATOR_MODULO ? copysign(remainder, right) : round((left - remainder) / right);
}

static bool is_sequence(value subject) {
    return subject.kind == VALUE_STRING ||
           (subject.kind == VALUE_LIST && subject.items->type <= LIST_TUPLE);
}

static value add_strings(context *run, string *left, string *right) {
    if (!left->is_markup && !right->is_markup)
        return value_string(string_concat(run, left, right));
    string *sum = string_concat(run, string_escape_html(run, left), string_escape_html(run, right));
    sum->is_markup = true;
    return value_string(sum);
}

static value add_lists(context *run, list *left, const list *right) {
    list *sum = context_copy(run, left, sizeof *left);
    left->spare = 0;
    list_extend(run, sum, right);
    return value_list(sum);
}

static value repeat(context *run, value sequence, int64_t times) {
    if (sequence.kind == VALUE_STRING) {
        string *out = string_new(run);
        string_append_repeated(run, out, sequence.text, times);
        return value_string(out);
    }
    list *items = list_new(run, sequence.items->type);
    for (; times > 0 && sequence.items->count > 0; times--)
        list_extend(run, items, sequence.items);
    return value_list(items);
}

static value arithmetic(context *run, operator_kind kind, value left, value right) {
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (value_is_number(left) && value_is_number(right)) {
        bool is_exact = value_is_integral(left) && value_is_integral(right) &&
                        kind != OPERATOR_DIVIDE && (kind != OPERATOR_POWER || right.integer >= 0);
        value result =
            is_exact ? integer_arithmetic(run, kind, left.integer, right.integer)
                     : value_float(real_arithmetic(run, kind, value_real(left), value_real(right)));
        result.mark = MAX(left.mark, right.mark);
        return result;
    }
    if (kind == OPERATOR_ADD && is_sequence(left) && left.kind == right.kind) {
        if (left.kind == VALUE_STRING)
            return add_strings(run, left.text, right.text);
        if (left.items->type == right.items->type)
            return add_lists(run, left.items, right.items);
    }
    if (kind == OPERATOR_MULTIPLY && is_sequence(left) && value_is_integral(right))
        return repeat(run, left, right.integer);
    if (kind == OPERATOR_MULTIPLY && is_sequence(right) && value_is_integral(left))
        return repeat(run, right, left.integer);
    if (kind == OPERATOR_MODULO && left.kind == VALUE_STRING)
        return value_string(print_percent(run, left.text, right));
    if (left.kind == VALUE_UNDEFINED || right.kind == VALUE_UNDEFINED)
        value_reject(run, left.kind == VALUE_UNDEFINED ? left : right, "an operand");
    context_fail(run, "cannot compute %s %s %s", value_type_name(left), symbols[kind],
                 value_type_name(right));
}

static bool contains(context *run, value container, value item) {
    if (container.kind == VALUE_STRING)
        return string_find(run, container.text, value_expect_string(run, item), 0) !=
               STRING_NOT_FOUND;
    if (container.kind == VALUE_DICT)
        return dict_find(run, container.entries, item) != NULL;
    const list *items = value_iterate(run, container);
    for (size_t i = 0; i < items->count; i++)
        if (value_equals(run, list_at(items, i), item))
            return true;
    return false;
}

value operator_apply(context *run, operator_kind kind, value left, value right) {
    switch (kind) {
    case OPERATOR_CONCAT:
        return value_string(string_concat(run, print_str(run, left), print_str(run, right)));
    case OPERATOR_EQUAL:
        return value_boolean(value_equals(run, left, right));
    case OPERATOR_NOT_EQUAL:
        return value_boolean(!value_equals(run, left, right));
    case OPERATOR_LESS:
        return value_boolean(value_compare(run, left, right) < 0);
    case OPERATOR_LESS_EQUAL:
        return value_boolean(value_compare(run, left, right) <= 0);
    case OPERATOR_GREATER:
        return value_boolean(value_compare(run, left, right) > 0);
    case OPERATOR_GREATER_EQUAL:
        return value_boolean(value_compare(run, left, right) >= 0);
    case OPERATOR_IN:
        return value_boolean(contains(run, right, left));
    case OPERATOR_NOT_IN:
        return value_boolean(!contains(run, right, left));
    default:
        return arithmetic(run, kind, left, right);
    }
}
