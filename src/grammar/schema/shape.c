#include "grammar/schema/shape.h"

#include "grammar/schema/document.h"
#include "grammar/schema/fit.h"
#include "grammar/schema/tags.h"

enum { MAX_SHAPES = 4096, MAX_TAKEN = 1024 };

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
    if (e->taken.count == MAX_TAKEN)
        compiler_fail(e->c, "the schema is too complex: over %d schemas apply to the value at %s",
                      MAX_TAKEN, document_path(e->c, e->taken.items[0]->json));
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

// Of the values that fit what is taken, and both of these, which may be the same.
static shape_list shapes_with(const expander *e, const schema_node *a, const schema_node *b) {
    expander both = {e->c, LOOSELY};
    for (size_t i = 0; i < e->taken.count; i++)
        LIST_PUSH(e->c, both.taken, e->taken.items[i]);
    take(&both, a);
    take(&both, b);
    choose_from(&both, 2 * e->taken.count);
    return both.shapes;
}

// oneOf is anyOf when no value fits two branches.
static bool branches_may_overlap(const expander *e, node_list branches) {
    shape_list *cases = compiler_allocate(e->c, branches.count, sizeof *cases);
    for (size_t i = 0; i < branches.count; i++)
        cases[i] = shapes_with(e, branches.items[i], branches.items[i]);
    const bool *is_apart = tags_set_apart(e->c, cases, branches.count);
    for (size_t i = 0; i < branches.count; i++)
        for (size_t j = 0; !is_apart[i] && j < branches.count; j++)
            if ((j < i || is_apart[j]) &&
                shapes_may_be_met(e->c, shapes_with(e, branches.items[i], branches.items[j])))
                return true;
    return false;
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
        if (branches_may_overlap(e, owner->one_of))
            document_pass_over(e->c, owner->json, "oneOf", "its branches may overlap");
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
