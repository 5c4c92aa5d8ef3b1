// Strings: all that is asked of one becomes a single pattern, with a range of lengths.
#include "grammar/schema/document.h"
#include "grammar/schema/formats.h"
#include "grammar/schema/pattern.h"
#include "grammar/schema/spelling.h"
#include "grammar/schema/values.h"

// Keeping the mark out of a marked string takes a few rules for each character that is counted.
enum { MAX_COUNTED_WITH_MARK = 1024 };

#define BARE_KEY "(?=[^\\x00-\\x20:,{}\\[\\]<\"']+$)"

typedef struct demand {
    const automaton *machine;
    json_object *owner;
    const char *keyword;
} demand;

typedef LIST_OF(demand) demand_list;

const char *lookahead_for(compiler *c, const char *pattern, bool matches) {
    bool anchored = automaton_of(c, pattern)->is_anchored;
    return compiler_format(c, "(?%c%s(%s))", matches ? '=' : '!', anchored ? "" : "[^]*", pattern);
}

static void add_demand(compiler *c, demand_list *list, demand added) {
    if (added.machine)
        LIST_PUSH(c, *list, added);
}

// The last is the first to be given up.
static demand_list demands_of(compiler *c, const shape *self) {
    demand_list list = {0};
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        add_demand(c, &list, (demand){automaton_for_pattern(c, node), node->json, "pattern"});
    }
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        add_demand(c, &list, (demand){automaton_for_format(c, node), node->json, "format"});
    }
    return list;
}

static const automaton *combine(compiler *c, demand_list demands, const char *lookaheads) {
    if (demands.count == 1 && !*lookaheads)
        return demands.items[0].machine;
    buffer *all = compiler_buffer(c);
    buffer_printf(all, "^%s", lookaheads);
    for (size_t i = 0; i < demands.count; i++)
        buffer_append_text(all, lookahead_for(c, demands.items[i].machine->pattern, true));
    return automaton_of(c, compiler_text(c, all));
}

// All but rule_for_string leave out the opening quote.
static const char *counted_string(compiler *c, const char *character, count_range length) {
    if (length.min > length.max)
        return rules_new(c)->symbol;
    return rules_share(
        c, compiler_format(c, "%s%s %s", character, rules_repeat(c, length), spell_quote(c)));
}

// NULL if it takes too many rules.
static const char *matching_string(compiler *c, const automaton *machine, count_range length,
                                   const char *quote) {
    if (machine->problem)
        return NULL;
    schema_rule *rule;
    const char *name = compiler_format(c, "%s of %s", rules_repeat(c, length), machine->pattern);
    if (rules_named(c, name, &rule)) {
        const char *inside = spell_automaton(c, machine, length, quote);
        if (inside)
            rules_add(c, rule, inside);
    }
    return rule->options.count ? rule->symbol : NULL;
}

static const char *string_rule(compiler *c, const shape *self, count_range length,
                               const char *lookaheads, const char *quote) {
    for (demand_list demands = demands_of(c, self); demands.count; demands.count--) {
        const automaton *machine = combine(c, demands, lookaheads);
        demand last = demands.items[demands.count - 1];
        // A format is narrower here than in the standard, so this proves no contradiction.
        bool conflicts = !*lookaheads && !machine->problem && automaton_is_empty(machine) &&
                         strcmp(last.keyword, "format") == 0;
        const char *rule = conflicts ? NULL : matching_string(c, machine, length, quote);
        if (rule)
            return rule;
        document_pass_over(c, last.owner, last.keyword,
                           conflicts ? "no string of this format matches the pattern"
                                     : "with the other constraints it needs too many states");
    }
    if (*lookaheads)
        return matching_string(c, combine(c, (demand_list){0}, lookaheads), length, quote);
    return counted_string(c, spell_any_character(c), length);
}

const char *rule_for_key(compiler *c, const shape *name, const char *lookaheads) {
    if (!c->job->string_mark)
        return string_rule(c, name, name->limits.length, lookaheads, spell_quote(c));
    return string_rule(c, name, name->limits.length, compiler_format(c, BARE_KEY "%s", lookaheads),
                       "\"\"");
}

// Unless the job is strict, that is better than a long text with a character missing.
static void pass_over_max_length(compiler *c, const shape *self) {
    for (size_t i = 0; i < self->nodes.count; i++)
        if (self->nodes.items[i]->limits.length.max != UNBOUNDED)
            document_pass_over(c, self->nodes.items[i]->json, "maxLength", "it is too large");
}

// A string too long to count in an automaton goes without the mark's first character instead.
static const char *marked_string(compiler *c, const shape *self) {
    const char *mark = c->job->string_mark, *rule = NULL;
    count_range length = self->limits.length;
    if (length.max > MAX_COUNTED_WITH_MARK && !c->job->strict) {
        pass_over_max_length(c, self);
        length.max = UNBOUNDED;
    }
    int64_t counted = length.max == UNBOUNDED ? length.min : length.max;
    if (counted <= MAX_COUNTED_WITH_MARK || demands_of(c, self).count > 0) {
        buffer *pattern = compiler_buffer(c);
        pattern_write_literal(mark, pattern);
        const char *unmarked = lookahead_for(c, compiler_text(c, pattern), false);
        rule = string_rule(c, self, length, unmarked, spell_quote(c));
    }
    return rule ? rule
                : counted_string(c, compiler_format(c, "[^\\x%02X]", (uint8_t)*mark), length);
}

const char *rule_for_string(compiler *c, const shape *self) {
    const char *rest = c->job->string_mark ? marked_string(c, self) : rule_for_key(c, self, "");
    return rules_share(c, compiler_format(c, "%s %s", spell_quote(c), rest));
}
