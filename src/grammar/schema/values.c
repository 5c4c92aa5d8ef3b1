// The compiler's entry, and the rule of each shape.
#include "grammar/schema/values.h"

#include "grammar/schema/constant.h"
#include "grammar/schema/document.h"
#include "grammar/schema/fit.h"
#include "grammar/schema/spelling.h"

typedef struct pending_shape {
    const shape *shape;
    schema_rule *rule;
} pending_shape;

static schema_rule *rule_for_shape(compiler *c, const shape *self) {
    node_list nodes = self->nodes;
    void **slot = memo_slot(c, &c->shape_rules, nodes.items, nodes.count * sizeof(schema_node *));
    if (!*slot) {
        pending_shape pending = {self, rules_new(c)};
        pending.rule->source = nodes.count ? nodes.items[0]->json : NULL;
        LIST_PUSH(c, c->pending, compiler_copy(c, &pending, sizeof pending));
        *slot = pending.rule;
    }
    return *slot;
}

const char *rule_for_value(compiler *c, node_list schemas) {
    shape_list shapes = shapes_of(c, schemas, EXACTLY);
    if (shapes.count == 1)
        return rule_for_shape(c, shapes.items[0])->symbol;
    schema_rule *rule = rules_new(c);
    rule->source = schemas.count ? schemas.items[0]->json : NULL;
    for (size_t i = 0; i < shapes.count; i++)
        rules_add(c, rule, rule_for_shape(c, shapes.items[i])->symbol);
    return rule->symbol;
}

static void add_listed_values(compiler *c, const shape *self, schema_rule *rule) {
    json_list values = self->listed->values, fitting = {0};
    for (size_t i = 0; i < values.count; i++)
        if (listed_value_fits(c, self, values.items[i], EXACTLY))
            LIST_PUSH(c, fitting, values.items[i]);
    constants_spell(c, fitting, !(self->limits.types & TYPE_FRACTION), rule);
}

static void add_types(compiler *c, const shape *self, schema_rule *rule) {
    unsigned types = self->limits.types;
    for (size_t i = 0; i < self->nodes.count; i++)
        node_pass_over_unsupported(c, self->nodes.items[i], types);
    if (types & TYPE_OBJECT)
        rules_add(c, rule, rule_for_object(c, self));
    if (types & TYPE_ARRAY)
        rules_add(c, rule, rule_for_array(c, self));
    if (types & TYPE_STRING)
        rules_add(c, rule, rule_for_string(c, self));
    if (types & TYPE_NUMBER)
        rules_add(c, rule, rule_for_number(c, &self->limits));
    if (types & TYPE_BOOLEAN)
        rules_add(c, rule, "\"true\" | \"false\"");
    if (types & TYPE_NULL)
        rules_add(c, rule, spell_null(c));
}

static void compile(compiler *c, buffer *out) {
    json_object *schema = c->job->schema;
    if (!json_object_is_type(schema, json_type_object) &&
        !json_object_is_type(schema, json_type_boolean))
        compiler_fail(c, "a schema must be an object or a boolean");
    node_list schemas = {0};
    LIST_PUSH(c, schemas, node_of(c, schema, schema, "$ref"));
    schema_rule *start = rules_new(c);
    rules_add(c, start, rule_for_value(c, schemas));
    for (size_t i = 0; i < c->pending.count; i++) {
        const pending_shape *next = c->pending.items[i];
        if (next->shape->listed)
            add_listed_values(c, next->shape, next->rule);
        else
            add_types(c, next->shape, next->rule);
    }
    rules_write(c, start, out);
}

// Apart from the compiler's owner, whose variables the jump would otherwise leave undefined.
static __attribute__((noinline)) bool try_compile(compiler *c, buffer *out) {
    if (setjmp(c->failed))
        return false;
    compile(c, out);
    return true;
}

bool schema_write_rules(const schema_job *job, buffer *out, brisk_error *error) {
    compiler c = {job, error};
    size_t before = out->length;
    bool ok = try_compile(&c, out);
    compiler_release(&c);
    if (!ok)
        buffer_truncate(out, before);
    else if (out->failed || (job->relaxed && job->relaxed->failed))
        return error_no_memory(error);
    return ok;
}
