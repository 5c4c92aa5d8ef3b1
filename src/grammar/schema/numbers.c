// A range of numbers is written as a pattern over their digits.
#include <math.h>

#include "grammar/schema/spelling.h"
#include "grammar/schema/values.h"

enum {
    WHOLE_DIGITS = 20, // enough for 64 bits
    FRACTION_DIGITS = 20,
    MAX_FRACTION_DIGITS = 320, // with more, a double may round to zero
    EXACT_DIGITS = 15,         // a double holds every whole number of this many
};

static const number_bound zero = {{.whole = "0", .fraction = ""}};

// Opens a group for each digit: it is exceeded, or it is equalled and the next one decides.
static void write_digits(const char *digits, bool is_whole, buffer *out) {
    for (size_t left = strlen(digits); left-- > 0; digits++) {
        buffer_append_char(out, '(');
        if (*digits != '9')
            buffer_printf(out, "[%c-9]\\d{%zu}|", *digits + 1, is_whole ? left : 0);
        buffer_append_char(out, *digits);
    }
}

// A pattern for how the numbers at or above the bound begin, signs aside.
static void write_at_least(decimal bound, bool exclusive, buffer *out) {
    buffer_printf(out, "\\d{%zu}|", strlen(bound.whole) + 1);
    write_digits(bound.whole, true, out);
    if (*bound.fraction || exclusive)
        buffer_append_text(out, "\\.");
    write_digits(bound.fraction, false, out);
    if (exclusive)
        buffer_append_text(out, "0*[1-9]");
    for (size_t i = strlen(bound.whole) + strlen(bound.fraction); i > 0; i--)
        buffer_append_char(out, ')');
}

static size_t fraction_length(number_bound bound) {
    return bound.value.whole ? strlen(bound.value.fraction) : 0;
}

// The numbers of one sign, by their distance from zero.
static void write_magnitudes(number_bound near, number_bound far, bool fractions, buffer *out) {
    buffer_append_text(out, "(?=");
    write_at_least(near.value, near.exclusive, out);
    if (far.value.whole) {
        buffer_append_text(out, ")(?!");
        write_at_least(far.value, !far.exclusive, out);
    }
    buffer_printf(out, ")(0|[1-9]\\d{0,%zu}", MAX(WHOLE_DIGITS - 1, strlen(near.value.whole)));
    size_t places = MAX(FRACTION_DIGITS, MAX(fraction_length(near), fraction_length(far)) + 1);
    if (fractions)
        buffer_printf(out, "|(0|[1-9]\\d{0,%d})\\.\\d{1,%zu}", EXACT_DIGITS - 1,
                      MIN(places, MAX_FRACTION_DIGITS));
    buffer_append_char(out, ')');
}

// Validators read 0.99999999999999999 as 1, so an exclusive bound keeps a whole double away.
static number_bound clear_of_rounding(compiler *c, number_bound bound, double inward) {
    if (!bound.value.whole || !bound.exclusive || decimal_is_zero(bound.value))
        return bound;
    // Beyond these digits there are only integers, which are read exactly.
    if (strlen(bound.value.whole) > EXACT_DIGITS + 1)
        return bound;
    decimal next = decimal_next_double(c, bound.value, inward);
    return *next.fraction ? (number_bound){next} : bound;
}

static const char *range_pattern(compiler *c, number_bound low, number_bound high, bool fractions) {
    bool has_positives = !high.value.whole || !high.value.negative;
    bool has_negatives = !low.value.whole || low.value.negative;
    buffer *out = compiler_buffer(c);
    buffer_append_text(out, "^([]");
    if (has_positives) {
        buffer_append_char(out, '|');
        write_magnitudes(has_negatives ? zero : low, high, fractions, out);
    }
    if (has_negatives) {
        buffer_append_text(out, "|-");
        write_magnitudes(has_positives ? (number_bound){zero.value, true} : high, low, fractions,
                         out);
    }
    buffer_append_text(out, ")$");
    return compiler_text(c, out);
}

static const char *unbounded_number(compiler *c, bool fractions) {
    const char *whole = compiler_format(c, "\"-\"? (\"0\" | [1-9] [0-9]{0,%d})", WHOLE_DIGITS - 1);
    if (!fractions)
        return rules_share(c, whole);
    return rules_share(c, compiler_format(c, "%s (\".\" [0-9]{1,%d})? ([eE] [+\\x2D]? [0-9]{1,2})?",
                                          whole, FRACTION_DIGITS));
}

const char *rule_for_number(compiler *c, const value_limits *limits) {
    bool fractions = limits->types & TYPE_FRACTION;
    number_bound low = limits->low, high = limits->high;
    if (!low.value.whole && !high.value.whole)
        return unbounded_number(c, fractions);
    if (fractions) {
        low = clear_of_rounding(c, low, INFINITY);
        high = clear_of_rounding(c, high, -INFINITY);
    }
    const char *pattern = range_pattern(c, low, high, fractions);
    schema_rule *rule;
    if (rules_named(c, pattern, &rule)) {
        const automaton *machine = automaton_of(c, pattern);
        const char *digits = machine->problem
                                 ? NULL
                                 : spell_automaton(c, machine, (count_range){0, UNBOUNDED}, "\"\"");
        if (!digits)
            compiler_fail(c, "the schema is too complex: a number's bounds have too many digits");
        rules_add(c, rule, digits);
    }
    return rule->symbol;
}
