// Objects: the named keys in the schema's order, and then any others.
#include <json-c/linkhash.h>
#include <stdlib.h>
#include <strings.h>

#include "grammar/schema/document.h"
#include "grammar/schema/fit.h"
#include "grammar/schema/parts.h"
#include "grammar/schema/pattern.h"
#include "grammar/schema/spelling.h"
#include "grammar/schema/values.h"

// Each combination of patternProperties needs its own rules.
enum { MAX_KEY_PATTERNS = 6 };

typedef struct named_key {
    const char *text;
    bool required;
} named_key;

typedef struct object_keys {
    LIST_OF(named_key *) list;
    memo_table by_text;
} object_keys;

static named_key *add_key(compiler *c, object_keys *keys, const char *text) {
    void **slot = memo_slot(c, &keys->by_text, text, strlen(text));
    if (!*slot) {
        *slot = compiler_copy(c, &(named_key){text}, sizeof(named_key));
        LIST_PUSH(c, keys->list, *slot);
    }
    return *slot;
}

static void add_declared_keys(compiler *c, const schema_node *node, object_keys *keys) {
    json_object *properties = node_keyword(c, node, "properties", json_type_object);
    if (!properties)
        return;
    json_object_iter member;
    json_object_object_foreachC(properties, member) {
        add_key(c, keys, member.key);
    }
}

// Naming the keys that propertyNames lists keeps them from being repeated.
static void add_listed_keys(compiler *c, const shape *self, object_keys *keys) {
    shape_list names = shapes_of(c, shape_names(c, self), EXACTLY);
    for (size_t i = 0; i < names.count; i++) {
        const schema_node *listed = names.items[i]->listed;
        for (size_t j = 0; listed && j < listed->values.count; j++)
            if (json_plain_text(listed->values.items[j]))
                add_key(c, keys, json_plain_text(listed->values.items[j]));
    }
}

// As Jinja's dictsort orders them.
static int compare_keys(const void *a, const void *b) {
    const char *left = (*(named_key *const *)a)->text, *right = (*(named_key *const *)b)->text;
    int order = strcasecmp(left, right);
    return order ? order : strcmp(left, right);
}

static object_keys named_keys(compiler *c, const shape *self) {
    object_keys keys = {0};
    for (size_t i = 0; i < self->nodes.count; i++)
        add_declared_keys(c, self->nodes.items[i], &keys);
    add_listed_keys(c, self, &keys);
    for (size_t i = 0; i < self->nodes.count; i++) {
        text_list required = self->nodes.items[i]->required;
        for (size_t j = 0; j < required.count; j++)
            add_key(c, &keys, required.items[j])->required = true;
    }
    if (c->job->string_mark && keys.list.count > 1)
        qsort(keys.list.items, keys.list.count, sizeof(named_key *), compare_keys);
    return keys;
}

static json_object *owner_of(const shape *self, const char *keyword) {
    for (size_t i = 0; i < self->nodes.count; i++)
        if (json_object_object_get(self->nodes.items[i]->json, keyword))
            return self->nodes.items[i]->json;
    return NULL;
}

// Models invent keys if they may, so a schema that declares some has to invite others.
static bool invites_other_keys(const shape *self) {
    return !owner_of(self, "properties") || owner_of(self, "additionalProperties");
}

static const char *lookahead_against(compiler *c, const object_keys *keys) {
    buffer *out = compiler_buffer(c);
    for (size_t i = 0; i < keys->list.count; i++) {
        buffer_append_text(out, i ? "|" : "(?!(");
        pattern_write_literal(keys->list.items[i]->text, out);
    }
    buffer_append_text(out, keys->list.count ? ")$)" : "");
    return compiler_text(c, out);
}

static void add_other_members(compiler *c, const shape *self, const char *lookaheads,
                              node_list schemas, schema_rule *rule) {
    if (!shapes_of(c, schemas, EXACTLY).count)
        return;
    shape_list names = shapes_of(c, shape_names(c, self), EXACTLY);
    for (size_t i = 0; i < names.count; i++) {
        const shape *name = names.items[i];
        if (name->listed || !(name->limits.types & TYPE_STRING))
            continue;
        for (size_t j = 0; j < name->nodes.count; j++)
            node_pass_over_unsupported(c, name->nodes.items[j], TYPE_STRING);
        const char *key = rule_for_key(c, name, lookaheads);
        if (key)
            RULES_ADDF(c, rule, "%s %s %s", key, spell_colon(c), rule_for_value(c, schemas));
        else
            document_pass_over(c, self->nodes.items[0]->json, "additionalProperties",
                               "telling other keys from the named ones needs too many states");
    }
}

static const char *other_member(compiler *c, const shape *self, const object_keys *keys) {
    schema_rule *rule = rules_new(c);
    text_list patterns = shape_key_patterns(c, self);
    if (patterns.count > MAX_KEY_PATTERNS) {
        document_pass_over(c, owner_of(self, "patternProperties"), "patternProperties",
                           "there are too many patterns");
        return rule->symbol;
    }
    const char *unnamed = lookahead_against(c, keys);
    for (unsigned subset = !invites_other_keys(self); subset < 1U << patterns.count; subset++) {
        const char *lookaheads = unnamed;
        text_list matched = {0};
        for (size_t i = 0; i < patterns.count; i++) {
            bool matches = subset >> i & 1;
            const char *more = lookahead_for(c, patterns.items[i], matches);
            lookaheads = compiler_format(c, "%s%s", lookaheads, more);
            if (matches)
                LIST_PUSH(c, matched, patterns.items[i]);
        }
        add_other_members(c, self, lookaheads, shape_other_member(c, self, matched), rule);
    }
    return rule->symbol;
}

static void add_named_member(compiler *c, const shape *self, const char *key, const char *after,
                             schema_rule *rule) {
    if (!key_fits(c, self, key, EXACTLY))
        return;
    const char *value = rule_for_value(c, shape_member(c, self, key));
    RULES_ADDF(c, rule, "%s %s %s %s", spell_key_rest(c, key), spell_colon(c), value, after);
}

// What follows a brace or a member: the separator and `members`, or the end if that is allowed.
// White space shares a rule with the mark after it, or a matcher would list all the keys, and all
// the objects of a union, anew after each space.
static const char *continuation(compiler *c, const char *separator, const schema_rule *members,
                                bool may_end) {
    schema_rule *rule = rules_new(c);
    const char *opening =
        rules_share(c, compiler_format(c, "%s %s", separator, spell_key_start(c)));
    RULES_ADDF(c, rule, "%s %s", opening, members->symbol);
    if (may_end)
        rules_add(c, rule, rules_share(c, compiler_format(c, "%s \"}\"", spell_space(c))));
    return rule->symbol;
}

const char *rule_for_object(compiler *c, const shape *self) {
    object_keys keys = named_keys(c, self);
    size_t needed = keys.list.count; // up to the last required key
    while (needed > 0 && !keys.list.items[needed - 1]->required)
        needed--;
    // One member or more, none before the i-th key, and the closing brace.
    schema_rule *members = rules_new(c);
    const char *inside = continuation(c, spell_space(c), members, needed == 0);
    for (size_t i = 0; i < keys.list.count; i++) {
        schema_rule *later = rules_new(c);
        const char *after = continuation(c, spell_comma(c), later, i + 1 >= needed);
        add_named_member(c, self, keys.list.items[i]->text, after, members);
        if (!keys.list.items[i]->required)
            rules_add(c, members, later->symbol);
        members = later;
    }
    const char *other = other_member(c, self, &keys);
    RULES_ADDF(c, members, "%s %s", other, continuation(c, spell_comma(c), members, true));
    return compiler_format(c, "\"{\" %s", inside);
}
