#include "grammar/schema/node.h"

#include "grammar/schema/document.h"

static const char *const enforced_keywords[] = {
    "type",
    "enum",
    "const",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "items",
    "prefixItems",
    "minItems",
    "maxItems",
    "properties",
    "required",
    "propertyNames",
    "patternProperties",
    "additionalProperties",
};

static const struct {
    const char *name;
    unsigned types;
    const char *harmless; // a value that allows everything
} unsupported_keywords[] = {
    {"not", TYPE_ANY, "false"},
    {"if", TYPE_ANY},
    {"$dynamicRef", TYPE_ANY},
    {"$recursiveRef", TYPE_ANY},
    {"multipleOf", TYPE_NUMBER},
    {"uniqueItems", TYPE_ARRAY, "false"},
    {"contains", TYPE_ARRAY},
    {"unevaluatedItems", TYPE_ARRAY, "true"},
    {"minProperties", TYPE_OBJECT, "0"},
    {"maxProperties", TYPE_OBJECT},
    {"dependencies", TYPE_OBJECT},
    {"dependentRequired", TYPE_OBJECT},
    {"dependentSchemas", TYPE_OBJECT},
    {"unevaluatedProperties", TYPE_OBJECT, "true"},
};

static bool has_own_constraints(json_object *json) {
    for (size_t i = 0; i < COUNT_OF(enforced_keywords); i++)
        if (json_object_object_get_ex(json, enforced_keywords[i], NULL))
            return true;
    for (size_t i = 0; i < COUNT_OF(unsupported_keywords); i++)
        if (json_object_object_get(json, unsupported_keywords[i].name))
            return true;
    return false;
}

static bool is_scalar_spelled(json_object *value, const char *text) {
    if (json_object_is_type(value, json_type_boolean))
        return strcmp(text, json_object_get_boolean(value) ? "true" : "false") == 0;
    return json_object_is_type(value, json_type_int) && *text == '0' && !json_object_get_int(value);
}

void node_pass_over_unsupported(compiler *c, const schema_node *node, unsigned types) {
    compiler_spend(c, COUNT_OF(unsupported_keywords));
    for (size_t i = 0; i < COUNT_OF(unsupported_keywords); i++) {
        const char *name = unsupported_keywords[i].name;
        const char *harmless = unsupported_keywords[i].harmless;
        json_object *value = json_object_object_get(node->json, name);
        if (value && (types & unsupported_keywords[i].types) &&
            !(harmless && is_scalar_spelled(value, harmless)))
            document_pass_over(c, node->json, name, "the keyword is not supported");
    }
}

json_object *node_keyword(compiler *c, const schema_node *node, const char *name, json_type type) {
    json_object *value = json_object_object_get(node->json, name);
    compiler_spend(c, 1 + (size_t)json_object_get_string_len(value) / 64);
    if (!value || json_object_is_type(value, type))
        return value;
    document_malformed(c, node->json, name);
    return NULL;
}

const automaton *node_pattern(compiler *c, const schema_node *node, const char *keyword,
                              const char *pattern) {
    const automaton *machine = automaton_of(c, pattern);
    if (!machine->problem)
        return machine;
    document_pass_over(c, node->json, keyword, machine->problem);
    return NULL;
}

bool node_lists(compiler *c, const schema_node *node, constant_identity value) {
    return memo_find(c, &node->values_by_identity, value.bytes, value.length) != NULL;
}

static void add_value(compiler *c, schema_node *node, json_object *value) {
    constant_identity identity = constant_identify(c, value);
    *memo_slot(c, &node->values_by_identity, identity.bytes, identity.length) = node;
    LIST_PUSH(c, node->values, value);
}

static void read_values(compiler *c, schema_node *node) {
    json_object *list = node_keyword(c, node, "enum", json_type_array), *only;
    bool has_const = json_object_object_get_ex(node->json, "const", &only);
    node->has_values = list || has_const;
    for (size_t i = 0; i < json_item_count(list); i++)
        add_value(c, node, json_object_array_get_idx(list, i));
    if (has_const) {
        bool is_allowed = !list || node_lists(c, node, constant_identify(c, only));
        node->values = (json_list){0};
        node->values_by_identity = (memo_table){0};
        if (is_allowed)
            add_value(c, node, only);
    }
    for (size_t i = 0; i < node->values.count; i++)
        if (number_may_be_clamped(node->values.items[i], 1) ||
            number_may_be_clamped(node->values.items[i], -1))
            document_pass_over(c, node->json, list ? "enum" : "const", "a number is too large");
}

static void read_required(compiler *c, schema_node *node) {
    json_object *keys = node_keyword(c, node, "required", json_type_array);
    for (size_t i = 0; i < json_item_count(keys); i++) {
        const char *key = json_plain_text(json_object_array_get_idx(keys, i));
        if (key)
            LIST_PUSH(c, node->required, key);
        else
            document_malformed(c, node->json, "required");
    }
}

static void read_reference(compiler *c, schema_node *node) {
    json_object *reference = node_keyword(c, node, "$ref", json_type_string);
    if (!reference)
        return;
    json_object *target = document_resolve(c, node->json, json_object_get_string(reference));
    if (target)
        LIST_PUSH(c, node->all_of, node_of(c, target, node->json, "$ref"));
    else
        document_pass_over(c, node->json, "$ref", "it leads to nothing in this schema");
}

static void read_branches(compiler *c, schema_node *node, const char *keyword, node_list *out) {
    json_object *list = node_keyword(c, node, keyword, json_type_array);
    if (list && !json_item_count(list))
        document_malformed(c, node->json, keyword);
    for (size_t i = 0; i < json_item_count(list); i++)
        LIST_PUSH(c, *out, node_of(c, json_object_array_get_idx(list, i), node->json, keyword));
}

// Pydantic needs a union's tag, yet does not list one with a default as required.
static void read_tag(compiler *c, schema_node *node) {
    json_object *discriminator = json_object_object_get(node->json, "discriminator");
    const char *key = json_plain_text(json_object_object_get(discriminator, "propertyName"));
    if (!key)
        return;
    schema_node tag = {.constrains = true, .is_read = true, .limits = NO_LIMITS};
    LIST_PUSH(c, tag.required, key);
    node->tag = compiler_copy(c, &tag, sizeof tag);
}

static void read_keywords(compiler *c, schema_node *node) {
    compiler_enter(c);
    document_visit(c, node->json);
    node->constrains = has_own_constraints(node->json);
    node->limits = limits_read(c, node->json);
    read_values(c, node);
    read_required(c, node);
    read_reference(c, node);
    read_branches(c, node, "allOf", &node->all_of);
    read_branches(c, node, "anyOf", &node->any_of);
    read_branches(c, node, "oneOf", &node->one_of);
    read_tag(c, node);
    compiler_leave(c);
}

const schema_node *node_of(compiler *c, json_object *json, json_object *owner,
                           const char *keyword) {
    void **slot = memo_slot(c, &c->nodes, &json, sizeof(json_object *));
    schema_node *node = *slot;
    if (node && !node->is_read)
        compiler_fail(c, "%s at %s leads back to itself without entering an object or an array",
                      keyword, document_path(c, owner));
    if (node)
        return node;
    node = *slot = compiler_copy(c, &(schema_node){json, .limits = NO_LIMITS}, sizeof *node);
    if (json_object_is_type(json, json_type_object)) {
        read_keywords(c, node);
    } else if (json_object_is_type(json, json_type_boolean)) {
        node->constrains = !json_object_get_boolean(json);
        node->limits.types = node->constrains ? 0 : TYPE_ANY;
    } else {
        document_pass_over(c, owner, keyword, "a schema must be an object or a boolean");
    }
    node->is_read = true;
    return node;
}
