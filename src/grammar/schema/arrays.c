// Arrays: a rule for each item of the prefix, and then a counted repeat.
#include "grammar/schema/parts.h"
#include "grammar/schema/spelling.h"
#include "grammar/schema/values.h"

// What may follow once `count` items are written, if all further ones are alike.
static void add_repeat(compiler *c, const shape *self, int64_t count, const char *close,
                       schema_rule *rule) {
    count_range items = self->limits.items;
    count_range more = {MAX(items.min - count, 1),
                        items.max == UNBOUNDED ? UNBOUNDED : items.max - count};
    const char *item = rule_for_value(c, shape_item(c, self, (size_t)count));
    RULES_ADDF(c, rule, "(%s %s)%s %s", spell_comma(c), item, rules_repeat(c, more), close);
}

const char *rule_for_array(compiler *c, const shape *self) {
    count_range items = self->limits.items;
    schema_rule *rest = rules_new(c);
    const char *whole = compiler_format(c, "\"[\" %s", rest->symbol);
    if (items.min > items.max)
        return whole;
    const char *close = rules_share(c, compiler_format(c, "%s \"]\"", spell_space(c)));
    int64_t prefix = (int64_t)shape_prefix_length(c, self);
    for (int64_t count = 0;; count++) {
        if (count >= items.min)
            rules_add(c, rest, close);
        if (count == items.max)
            return whole;
        if (count > 0 && count >= prefix) {
            add_repeat(c, self, count, close, rest);
            return whole;
        }
        schema_rule *next = rules_new(c);
        const char *item = rule_for_value(c, shape_item(c, self, (size_t)count));
        RULES_ADDF(c, rest, "%s %s %s", count ? spell_comma(c) : spell_space(c), item,
                   next->symbol);
        rest = next;
    }
}
