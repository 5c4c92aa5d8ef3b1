#include "grammar/schema/decimal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static decimal decimal_of_whole(const char *text) {
    bool minus = *text == '-';
    return (decimal){minus && text[1] != '0', text + minus, ""};
}

// Takes the fewest decimals that read back as the same double, which is what the author wrote.
static decimal decimal_of_double(compiler *c, double value) {
    if (!isfinite(value))
        return (decimal){0};
    if (value == floor(value))
        return decimal_of_whole(compiler_format(c, "%.0f", value));
    char text[400];
    int places = MAX((int)-log10(fabs(value)) - 1, 0);
    do {
        compiler_spend(c, 16);
        snprintf(text, sizeof text, "%.*f", ++places, fabs(value));
    } while (strtod(text, NULL) != fabs(value));
    // The locale decides what lies between the two parts.
    return (decimal){value < 0, compiler_copy(c, text, strspn(text, "0123456789")),
                     compiler_copy(c, text + strlen(text) - places, (size_t)places)};
}

decimal decimal_of_json(compiler *c, json_object *value) {
    if (json_object_is_type(value, json_type_double))
        return decimal_of_double(c, json_object_get_double(value));
    if (!json_object_is_type(value, json_type_int))
        return (decimal){0};
    long long number = json_object_get_int64(value);
    unsigned long long positive = json_object_get_uint64(value);
    return decimal_of_whole(number < 0 ? compiler_format(c, "%lld", number)
                                       : compiler_format(c, "%llu", positive));
}

decimal decimal_next_double(compiler *c, decimal from, double toward) {
    const char *text = compiler_format(c, "%s%s%se-%zu", from.negative ? "-" : "", from.whole,
                                       from.fraction, strlen(from.fraction));
    return decimal_of_double(c, nextafter(strtod(text, NULL), toward));
}

int decimal_compare(decimal a, decimal b) {
    if (a.negative != b.negative)
        return a.negative ? -1 : 1;
    int order = (int)strlen(a.whole) - (int)strlen(b.whole);
    order = order ? order : strcmp(a.whole, b.whole);
    order = order ? order : strcmp(a.fraction, b.fraction);
    return a.negative ? -order : order;
}

bool decimal_is_zero(decimal value) {
    return value.whole[0] == '0' && !value.fraction[0];
}

const char *decimal_text(compiler *c, decimal value) {
    return compiler_format(c, "%s%s%s%s", value.negative ? "-" : "", value.whole,
                           *value.fraction ? "." : "", value.fraction);
}
