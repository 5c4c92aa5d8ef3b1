#include "grammar/schema/parts.h"

#include <json-c/linkhash.h>

#include "grammar/schema/document.h"

enum { FEW_NODES = 8 };

static void add_schema_under(compiler *c, const schema_node *node, const char *keyword,
                             node_list *out) {
    json_object *json = json_object_object_get(node->json, keyword);
    if (json)
        LIST_PUSH(c, *out, node_of(c, json, node->json, keyword));
}

// ---- Arrays ----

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

// ---- Objects ----

// The nodes of a large shape, by the keys that they concern.
typedef struct key_index {
    node_list general;       // may concern any
    memo_table declarations; // a list of the others, for each key that they declare
} key_index;

static bool is_general(const schema_node *node) {
    return json_object_object_get(node->json, "additionalProperties") ||
           json_object_object_get(node->json, "patternProperties") ||
           json_object_object_get(node->json, "propertyNames");
}

static void index_declarations(compiler *c, const schema_node *node, key_index *index) {
    json_object *properties = node_keyword(c, node, "properties", json_type_object);
    if (!properties)
        return;
    json_object_iter member;
    json_object_object_foreachC(properties, member) {
        void **slot = memo_slot(c, &index->declarations, member.key, strlen(member.key));
        node_list *nodes = *slot = *slot ? *slot : compiler_allocate(c, 1, sizeof *nodes);
        LIST_PUSH(c, *nodes, node);
    }
}

static const key_index *index_keys(compiler *c, const shape *self) {
    void **slot = memo_slot(c, &c->key_indexes, &self, sizeof(shape *));
    if (*slot)
        return *slot;
    key_index *index = *slot = compiler_allocate(c, 1, sizeof *index);
    for (size_t i = 0; i < self->nodes.count; i++)
        if (is_general(self->nodes.items[i]))
            LIST_PUSH(c, index->general, self->nodes.items[i]);
        else
            index_declarations(c, self->nodes.items[i], index);
    return index;
}

// At least the nodes that concern this key, or with NULL one that is not declared.
static node_list nodes_for_key(compiler *c, const shape *self, const char *key) {
    if (self->nodes.count <= FEW_NODES)
        return self->nodes;
    const key_index *index = index_keys(c, self);
    const node_list *declaring = key ? memo_find(c, &index->declarations, key, strlen(key)) : NULL;
    if (!declaring)
        return index->general;
    node_list nodes = {0};
    for (size_t i = 0; i < declaring->count; i++)
        LIST_PUSH(c, nodes, declaring->items[i]);
    for (size_t i = 0; i < index->general.count; i++)
        LIST_PUSH(c, nodes, index->general.items[i]);
    return nodes;
}

static bool has_text(compiler *c, text_list list, const char *text) {
    compiler_spend(c, list.count * (1 + strlen(text) / 64));
    for (size_t i = 0; i < list.count; i++)
        if (strcmp(list.items[i], text) == 0)
            return true;
    return false;
}

text_list shape_key_patterns(compiler *c, const shape *self) {
    node_list nodes = nodes_for_key(c, self, NULL);
    text_list patterns = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const schema_node *node = nodes.items[i];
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
    compiler_spend(c, map ? strlen(key) / 16 : 0);
    if (json_object_object_get_ex(map, key, &json))
        LIST_PUSH(c, *out, node_of(c, json, node->json, keyword));
}

static node_list member_schemas(compiler *c, const shape *self, const char *key,
                                text_list matched) {
    node_list nodes = nodes_for_key(c, self, key), schemas = {0};
    for (size_t i = 0; i < nodes.count; i++) {
        const schema_node *node = nodes.items[i];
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
    node_list nodes = nodes_for_key(c, self, NULL), schemas = {0};
    for (size_t i = 0; i < nodes.count; i++)
        add_schema_under(c, nodes.items[i], "propertyNames", &schemas);
    return schemas;
}
