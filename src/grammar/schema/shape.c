#include "grammar/schema/shape.h"

#include <json-c/linkhash.h>

#include "grammar/schema/document.h"
#include "grammar/schema/fit.h"

enum { MAX_SHAPES = 4096 };

// Each node has two choices to make, anyOf and oneOf, numbered in the order of `taken`.
typedef struct expander {
    compiler *c;
    strictness how;
    node_list taken;
    shape_list shapes;
} expander;

static void take(expander *e, const schema_node *node) {
    compiler_spend(e->c, 1 + e->taken.count / 8);
    for (size_t i = 0; i < e->taken.count; i++)
        if (e->taken.items[i] == node)
            return;
    LIST_PUSH(e->c, e->taken, node);
    compiler_enter(e->c);
    for (size_t i = 0; i < node->all_of.count; i++)
        take(e, node->all_of.items[i]);
    compiler_leave(e->c);
}

static void add_shape(expander *e) {
    shape merged = {.limits = NO_LIMITS};
    for (size_t i = 0; i < e->taken.count; i++) {
        const schema_node *node = e->taken.items[i];
        if (!node->constrains)
            continue;
        LIST_PUSH(e->c, merged.nodes, node);
        limits_merge(&merged.limits, &node->limits);
        if (node->has_values && !merged.listed)
            merged.listed = node;
    }
    compiler_spend(e->c, e->taken.count);
    if (!merged.limits.types)
        return;
    if (e->shapes.count == MAX_SHAPES)
        compiler_fail(e->c, "the schema is too complex: anyOf or oneOf at %s makes over %d cases",
                      document_path(e->c, e->taken.items[0]->json), MAX_SHAPES);
    LIST_PUSH(e->c, e->shapes, compiler_copy(e->c, &merged, sizeof merged));
}

static void choose_from(expander *e, size_t choice);

static bool may_fit_both(const expander *e, const schema_node *a, const schema_node *b) {
    expander both = {e->c, LOOSELY};
    for (size_t i = 0; i < e->taken.count; i++)
        LIST_PUSH(e->c, both.taken, e->taken.items[i]);
    take(&both, a);
    take(&both, b);
    choose_from(&both, 2 * e->taken.count);
    return shapes_may_be_met(e->c, both.shapes);
}

// oneOf is anyOf when no value fits two branches.
static void check_disjoint(const expander *e, const schema_node *owner) {
    const node_list *branches = &owner->one_of;
    for (size_t i = 0; i < branches->count; i++)
        for (size_t j = 0; j < i; j++)
            if (may_fit_both(e, branches->items[i], branches->items[j])) {
                document_pass_over(e->c, owner->json, "oneOf", "its branches may overlap");
                return;
            }
}

static const node_list *branches_of(const expander *e, size_t choice) {
    const schema_node *owner = e->taken.items[choice / 2];
    return choice % 2 ? &owner->one_of : &owner->any_of;
}

static void choose_from(expander *e, size_t choice) {
    while (choice < 2 * e->taken.count && !branches_of(e, choice)->count)
        choice++;
    if (choice == 2 * e->taken.count) {
        add_shape(e);
        return;
    }
    compiler_enter(e->c);
    const schema_node *owner = e->taken.items[choice / 2];
    if (choice % 2 && e->how == EXACTLY) {
        if (owner->tag)
            take(e, owner->tag);
        check_disjoint(e, owner);
    }
    const node_list *branches = branches_of(e, choice);
    for (size_t before = e->taken.count, i = 0; i < branches->count; i++) {
        take(e, branches->items[i]);
        choose_from(e, choice + 1);
        e->taken.count = before;
    }
    compiler_leave(e->c);
}

shape_list shapes_of(compiler *c, node_list schemas, strictness how) {
    void **slot =
        memo_slot(c, &c->expansions[how], schemas.items, schemas.count * sizeof(schema_node *));
    if (!*slot) {
        expander e = {c, how};
        for (size_t i = 0; i < schemas.count; i++)
            take(&e, schemas.items[i]);
        choose_from(&e, 0);
        *slot = compiler_copy(c, &e.shapes, sizeof e.shapes);
    }
    return *(shape_list *)*slot;
}

static void add_schema_under(compiler *c, const schema_node *node, const char *keyword,
                             node_list *out) {
    json_object *json = json_object_object_get(node->json, keyword);
    if (json)
        LIST_PUSH(c, *out, node_of(c, json, node->json, keyword));
}

// Before 2020, a list under `items` was the prefix.
static bool has_old_prefix(const schema_node *node) {
    return json_object_is_type(json_object_object_get(node->json, "items"), json_type_array);
}

static const char *prefix_keyword(const schema_node *node) {
    return has_old_prefix(node) ? "items" : "prefixItems";
}

size_t shape_prefix_length(compiler *c, const shape *self) {
    size_t longest = 0;
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        json_object *prefix = node_keyword(c, node, prefix_keyword(node), json_type_array);
        longest = MAX(longest, json_item_count(prefix));
    }
    return longest;
}

node_list shape_item(compiler *c, const shape *self, size_t index) {
    node_list schemas = {0};
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        const char *keyword = prefix_keyword(node);
        json_object *prefix = node_keyword(c, node, keyword, json_type_array);
        if (index < json_item_count(prefix))
            LIST_PUSH(c, schemas,
                      node_of(c, json_object_array_get_idx(prefix, index), node->json, keyword));
        else
            add_schema_under(c, node, has_old_prefix(node) ? "additionalItems" : "items", &schemas);
    }
    return schemas;
}

static bool has_text(compiler *c, text_list list, const char *text) {
    compiler_spend(c, list.count);
    for (size_t i = 0; i < list.count; i++)
        if (strcmp(list.items[i], text) == 0)
            return true;
    return false;
}

text_list shape_key_patterns(compiler *c, const shape *self) {
    text_list patterns = {0};
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        json_object *map = node_keyword(c, node, "patternProperties", json_type_object);
        if (!map)
            continue;
        json_object_iter entry;
        json_object_object_foreachC(map, entry) {
            if (!has_text(c, patterns, entry.key) &&
                node_pattern(c, node, "patternProperties", entry.key))
                LIST_PUSH(c, patterns, entry.key);
        }
    }
    return patterns;
}

static void add_schema_in(compiler *c, const schema_node *node, const char *keyword,
                          const char *key, node_list *out) {
    json_object *map = node_keyword(c, node, keyword, json_type_object), *json;
    if (json_object_object_get_ex(map, key, &json))
        LIST_PUSH(c, *out, node_of(c, json, node->json, keyword));
}

static node_list member_schemas(compiler *c, const shape *self, const char *key,
                                text_list matched) {
    node_list schemas = {0};
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        size_t before = schemas.count;
        if (key)
            add_schema_in(c, node, "properties", key, &schemas);
        for (size_t j = 0; j < matched.count; j++)
            add_schema_in(c, node, "patternProperties", matched.items[j], &schemas);
        if (schemas.count == before)
            add_schema_under(c, node, "additionalProperties", &schemas);
    }
    return schemas;
}

node_list shape_member(compiler *c, const shape *self, const char *key) {
    text_list patterns = shape_key_patterns(c, self), matched = {0};
    for (size_t i = 0; i < patterns.count; i++)
        if (automaton_accepts(c, automaton_of(c, patterns.items[i]), key, strlen(key)))
            LIST_PUSH(c, matched, patterns.items[i]);
    return member_schemas(c, self, key, matched);
}

node_list shape_other_member(compiler *c, const shape *self, text_list matched) {
    return member_schemas(c, self, NULL, matched);
}

node_list shape_names(compiler *c, const shape *self) {
    node_list schemas = {0};
    for (size_t i = 0; i < self->nodes.count; i++)
        add_schema_under(c, self->nodes.items[i], "propertyNames", &schemas);
    return schemas;
}
