#include "grammar/schema/node.h"

#include "grammar/schema/constant.h"
#include "grammar/schema/document.h"

enum { MAX_COUNT = 1000 * 1000 * 1000 };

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

static void pass_over_malformed(compiler *c, json_object *owner, const char *keyword) {
    document_pass_over(c, owner, keyword, "its value is malformed");
}

json_object *node_keyword(compiler *c, const schema_node *node, const char *name, json_type type) {
    compiler_spend(c, 1);
    json_object *value = json_object_object_get(node->json, name);
    if (!value || json_object_is_type(value, type))
        return value;
    pass_over_malformed(c, node->json, name);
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

static unsigned type_named(json_object *name) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
                 {"number", TYPE_NUMBER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
                 {"object", TYPE_OBJECT}};
    for (size_t i = 0; json_object_is_type(name, json_type_string) && i < COUNT_OF(names); i++)
        if (strcmp(json_object_get_string(name), names[i].name) == 0)
            return names[i].types;
    return 0;
}

static unsigned read_types(compiler *c, json_object *json) {
    json_object *type = json_object_object_get(json, "type");
    unsigned types = type ? type_named(type) : TYPE_ANY;
    for (size_t i = 0; i < json_item_count(type); i++) {
        unsigned named = type_named(json_object_array_get_idx(type, i));
        if (!named)
            pass_over_malformed(c, json, "type");
        types |= named ? named : TYPE_ANY;
    }
    if (!types)
        pass_over_malformed(c, json, "type");
    return types ? types : TYPE_ANY;
}

static int64_t read_count(compiler *c, json_object *json, const char *keyword, int64_t absent) {
    json_object *value = json_object_object_get(json, keyword);
    decimal count = decimal_of_json(c, value);
    if (!count.whole || count.negative || *count.fraction) {
        if (value)
            pass_over_malformed(c, json, keyword);
        return absent;
    }
    if (json_object_get_double(value) <= MAX_COUNT)
        return json_object_get_int64(value);
    if (absent == UNBOUNDED)
        return MAX_COUNT;
    document_pass_over(c, json, keyword, "it is too large");
    return absent;
}

// `inward` is 1 for a lower bound and -1 for an upper one.
static void tighten(number_bound *bound, number_bound other, int inward) {
    if (!other.value.whole)
        return;
    int order = bound->value.whole ? inward * decimal_compare(other.value, bound->value) : 1;
    if (order > 0 || (order == 0 && other.exclusive))
        *bound = other;
}

// The JSON reader turns integers beyond 64 bits into the last one that fits.
static bool may_be_clamped(json_object *value, int direction) {
    return json_object_is_type(value, json_type_int) &&
           (direction > 0 ? json_object_get_uint64(value) == UINT64_MAX
                          : json_object_get_int64(value) == INT64_MIN);
}

static decimal read_number(compiler *c, json_object *json, const char *keyword, int inward) {
    json_object *value = json_object_object_get(json, keyword);
    decimal number = decimal_of_json(c, value);
    if (value && !number.whole)
        pass_over_malformed(c, json, keyword);
    if (may_be_clamped(value, inward))
        document_pass_over(c, json, keyword, "it is too large");
    return number;
}

static number_bound read_bound(compiler *c, json_object *json, const char *inclusive,
                               const char *exclusive, int inward) {
    number_bound bound = {read_number(c, json, inclusive, inward)};
    json_object *flag = json_object_object_get(json, exclusive);
    if (json_object_is_type(flag, json_type_boolean)) // as in draft 4
        bound.exclusive = json_object_get_boolean(flag);
    else
        tighten(&bound, (number_bound){read_number(c, json, exclusive, inward), true}, inward);
    return bound;
}

static value_limits read_limits(compiler *c, json_object *json) {
    value_limits limits = {read_types(c, json)};
    limits.low = read_bound(c, json, "minimum", "exclusiveMinimum", 1);
    limits.high = read_bound(c, json, "maximum", "exclusiveMaximum", -1);
    limits.length.min = read_count(c, json, "minLength", 0);
    limits.length.max = read_count(c, json, "maxLength", UNBOUNDED);
    limits.items.min = read_count(c, json, "minItems", 0);
    limits.items.max = read_count(c, json, "maxItems", UNBOUNDED);
    return limits;
}

static count_range overlap(count_range a, count_range b) {
    return (count_range){MAX(a.min, b.min), MIN(a.max, b.max)};
}

void limits_merge(value_limits *into, const value_limits *more) {
    into->types &= more->types;
    tighten(&into->low, more->low, 1);
    tighten(&into->high, more->high, -1);
    into->length = overlap(into->length, more->length);
    into->items = overlap(into->items, more->items);
}

static void read_values(compiler *c, schema_node *node) {
    json_object *list = node_keyword(c, node, "enum", json_type_array), *only;
    bool has_const = json_object_object_get_ex(node->json, "const", &only);
    node->has_values = list || has_const;
    if (has_const && !list)
        LIST_PUSH(c, node->values, only);
    for (size_t i = 0; i < json_item_count(list); i++) {
        json_object *value = json_object_array_get_idx(list, i);
        if (!has_const || constants_equal(c, value, only))
            LIST_PUSH(c, node->values, value);
    }
    for (size_t i = 0; i < node->values.count; i++)
        if (may_be_clamped(node->values.items[i], 1) || may_be_clamped(node->values.items[i], -1))
            document_pass_over(c, node->json, list ? "enum" : "const", "a number is too large");
}

static void read_required(compiler *c, schema_node *node) {
    json_object *keys = node_keyword(c, node, "required", json_type_array);
    for (size_t i = 0; i < json_item_count(keys); i++) {
        const char *key = json_plain_text(json_object_array_get_idx(keys, i));
        if (key)
            LIST_PUSH(c, node->required, key);
        else
            pass_over_malformed(c, node->json, "required");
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
        pass_over_malformed(c, node->json, keyword);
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
    node->constrains = has_own_constraints(node->json);
    node->limits = read_limits(c, node->json);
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
