// The grammar as it is being built. An option may use rules that turn out to match nothing; such
// options are dropped at the end, which settles which parts of a recursive schema can be met.
#pragma once

#include "grammar/schema/compiler.h"

typedef struct schema_rule {
    const char *symbol;  // stands for the rule in the GBNF of an option
    json_object *source; // the schema to blame if it matches nothing; may be NULL
    LIST_OF(struct rule_option *) options;
    LIST_OF(struct rule_option *) users;
    bool can_match, visited;
} schema_rule;

schema_rule *rules_new(compiler *c);
// The one rule of this name. Returns true if it is new, and so still has to be defined.
bool rules_named(compiler *c, const char *name, schema_rule **out);
// The option is dropped if any rule in it matches nothing, even one under a `*`.
void rules_add(compiler *c, schema_rule *rule, const char *option);
#define RULES_ADDF(c, rule, ...) rules_add(c, rule, compiler_format(c, __VA_ARGS__))
// The symbol of a shared rule with this one option.
const char *rules_share(compiler *c, const char *option);
// Such as "{2,5}".
const char *rules_repeat(compiler *c, count_range times);
// Writes what the start uses, or fails if it matches nothing.
void rules_write(compiler *c, schema_rule *start, buffer *out);
