// Strings: all that is asked of one becomes a single pattern, with a range of lengths.
#include "grammar/schema/document.h"
#include "grammar/schema/formats.h"
#include "grammar/schema/spelling.h"
#include "grammar/schema/values.h"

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

static const char *plain_string(compiler *c, count_range length) {
    if (length.min > length.max)
        return rules_new(c)->symbol;
    return rules_share(c, compiler_format(c, GBNF_QUOTE " %s%s " GBNF_QUOTE, spell_any_character(c),
                                          rules_repeat(c, length)));
}

// NULL if it takes too many rules.
static const char *matching_string(compiler *c, const automaton *machine, count_range length) {
    if (machine->problem)
        return NULL;
    schema_rule *rule;
    const char *name = compiler_format(c, "%s of %s", rules_repeat(c, length), machine->pattern);
    if (rules_named(c, name, &rule)) {
        const char *inside = spell_automaton(c, machine, length, GBNF_QUOTE);
        if (inside)
            RULES_ADDF(c, rule, GBNF_QUOTE " %s", inside);
    }
    return rule->options.count ? rule->symbol : NULL;
}

const char *rule_for_key(compiler *c, const shape *name, const char *lookaheads) {
    count_range length = name->limits.length;
    for (demand_list demands = demands_of(c, name); demands.count; demands.count--) {
        const automaton *machine = combine(c, demands, lookaheads);
        demand last = demands.items[demands.count - 1];
        // A format is narrower here than in the standard, so this proves no contradiction.
        bool conflicts = !*lookaheads && !machine->problem && automaton_is_empty(machine) &&
                         strcmp(last.keyword, "format") == 0;
        const char *rule = conflicts ? NULL : matching_string(c, machine, length);
        if (rule)
            return rule;
        document_pass_over(c, last.owner, last.keyword,
                           conflicts ? "no string of this format matches the pattern"
                                     : "with the other constraints it needs too many states");
    }
    if (*lookaheads)
        return matching_string(c, combine(c, (demand_list){0}, lookaheads), length);
    return plain_string(c, length);
}

const char *rule_for_string(compiler *c, const shape *self) {
    return rule_for_key(c, self, "");
}
