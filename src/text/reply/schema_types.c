// Reading types from a tool's schema. It allocates nothing, and so cannot fail.
#include <stdlib.h>

#include "text/reply/tools.h"

// Schemas may refer to themselves, or many times to one long list, so a walk has a number of visits
// to spend. What it cannot afford to read may have any type.
enum { MAX_VISITS = 512, ITEMS_PER_VISIT = 16, MAX_REFERENCES = 16, MAX_POINTER = 512 };

static json_object *child_at(json_object *json, const char *key) {
    char *end;
    size_t index = strtoul(key, &end, 10);
    return *key && !*end && index < item_count(json) ? json_object_array_get_idx(json, index)
                                                     : member_of(json, key);
}

// NULL if the JSON Pointer leads nowhere.
static json_object *follow_pointer(json_object *json, const char *pointer) {
    char key[MAX_POINTER];
    if (strnlen(pointer, MAX_POINTER) == MAX_POINTER)
        return NULL;
    while (json && *pointer == '/') {
        size_t length = 0;
        for (pointer++; *pointer && *pointer != '/'; pointer++) {
            bool is_escape = pointer[0] == '~' && (pointer[1] == '0' || pointer[1] == '1');
            key[length++] = !is_escape ? *pointer : *++pointer == '0' ? '~' : '/';
        }
        key[length] = '\0';
        json = child_at(json, key);
    }
    return *pointer ? NULL : json;
}

static json_object *resolve(json_object *schema, json_object *root, int *visits_left) {
    for (int i = 0; i < MAX_REFERENCES; i++) {
        json_object *reference = member_of(schema, "$ref");
        if (!json_object_is_type(reference, json_type_string))
            break;
        const char *pointer = json_object_get_string(reference);
        json_object *target = pointer[0] == '#' ? follow_pointer(root, pointer + 1) : NULL;
        *visits_left -= 1 + (int)strnlen(pointer, MAX_POINTER) / ITEMS_PER_VISIT;
        if (!target)
            break;
        schema = target;
    }
    return schema;
}

json_object *schema_resolve(json_object *schema, json_object *root) {
    return resolve(schema, root, &(int){0});
}

static unsigned types_named(json_object *name) {
    static const struct {
        const char *name;
        unsigned types;
    } known[] = {
        {"string", TYPE_STRING},   {"null", TYPE_NULL},   {"boolean", TYPE_BOOLEAN},
        {"integer", TYPE_INTEGER}, {"array", TYPE_ARRAY}, {"number", TYPE_INTEGER | TYPE_FRACTION},
        {"object", TYPE_OBJECT},
    };
    for (size_t i = 0; json_object_is_type(name, json_type_string) && i < COUNT_OF(known); i++)
        if (strcmp(known[i].name, json_object_get_string(name)) == 0)
            return known[i].types;
    return TYPE_ANY;
}

unsigned value_types(json_object *value) {
    static const unsigned types[] = {
        [json_type_null] = TYPE_NULL,     [json_type_boolean] = TYPE_BOOLEAN,
        [json_type_int] = TYPE_INTEGER,   [json_type_double] = TYPE_INTEGER | TYPE_FRACTION,
        [json_type_object] = TYPE_OBJECT, [json_type_array] = TYPE_ARRAY,
        [json_type_string] = TYPE_STRING,
    };
    return types[json_object_get_type(value)];
}

static unsigned union_of(json_object *list, unsigned (*types_of)(json_object *), int *visits_left) {
    size_t cost = item_count(list) / ITEMS_PER_VISIT;
    if (cost > (size_t)MAX(*visits_left, 0))
        return TYPE_ANY;
    *visits_left -= (int)cost;
    unsigned types = 0;
    for (size_t i = 0; i < item_count(list); i++)
        types |= types_of(json_object_array_get_idx(list, i));
    return types ? types : TYPE_ANY;
}

static unsigned find_types(json_object *schema, json_object *root, int *visits_left);

static unsigned types_of_choices(json_object *list, json_object *root, int *visits_left) {
    unsigned types = 0;
    for (size_t i = 0; i < item_count(list) && types != TYPE_ANY; i++)
        types |= find_types(json_object_array_get_idx(list, i), root, visits_left);
    return types ? types : TYPE_ANY;
}

static unsigned find_types(json_object *schema, json_object *root, int *visits_left) {
    if (--*visits_left < 0)
        return TYPE_ANY;
    schema = resolve(schema, root, visits_left);
    json_object *type = member_of(schema, "type"), *all = member_of(schema, "allOf"), *only;
    unsigned types =
        item_count(type) ? union_of(type, types_named, visits_left) : types_named(type);
    if (json_object_object_get_ex(schema, "const", &only))
        types &= value_types(only);
    for (size_t i = 0; i < item_count(all) && *visits_left > 0; i++)
        types &= find_types(json_object_array_get_idx(all, i), root, visits_left);
    types &= types_of_choices(member_of(schema, "anyOf"), root, visits_left);
    types &= types_of_choices(member_of(schema, "oneOf"), root, visits_left);
    return types & union_of(member_of(schema, "enum"), value_types, visits_left);
}

unsigned schema_types(json_object *schema, json_object *root) {
    int visits_left = MAX_VISITS;
    return find_types(schema, root, &visits_left);
}

typedef struct string_search {
    const char *text;
    size_t length;
    json_object *root;
    int visits_left;
} string_search;

static bool is_sought(const string_search *search, json_object *value) {
    return json_object_is_type(value, json_type_string) &&
           (size_t)json_object_get_string_len(value) == search->length &&
           memcmp(json_object_get_string(value), search->text, search->length) == 0;
}

static bool find_string(string_search *search, json_object *schema) {
    static const char *const combining[] = {"anyOf", "oneOf", "allOf"};
    if (--search->visits_left < 0)
        return false;
    schema = resolve(schema, search->root, &search->visits_left);
    json_object *listed = member_of(schema, "enum");
    search->visits_left -= (int)MIN(item_count(listed) / ITEMS_PER_VISIT, MAX_VISITS);
    bool found = is_sought(search, member_of(schema, "const"));
    for (size_t i = 0; !found && i < item_count(listed); i++)
        found = is_sought(search, json_object_array_get_idx(listed, i));
    for (size_t i = 0; i < COUNT_OF(combining); i++) {
        json_object *branches = member_of(schema, combining[i]);
        for (size_t j = 0; !found && search->visits_left > 0 && j < item_count(branches); j++)
            found = find_string(search, json_object_array_get_idx(branches, j));
    }
    return found;
}

bool schema_lists_string(json_object *schema, json_object *root, const char *text, size_t length) {
    return find_string(&(string_search){text, length, root, MAX_VISITS}, schema);
}
