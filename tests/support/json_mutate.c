#include "support/json_mutate.h"

#include <json-c/json_object_iterator.h>

#include "base/json_parse.h"
#include "support/check.h"

// A member or an item.
typedef struct place {
    json_object *parent;
    const char *key; // NULL in an array
    size_t index;
    json_object *value;
} place;

static size_t draw(uint64_t *seed, size_t count) {
    return test_random(seed) % MAX(count, 1);
}

static size_t child_count(json_object *value) {
    if (json_object_is_type(value, json_type_object))
        return (size_t)json_object_object_length(value);
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static place any_child(json_object *parent, uint64_t *seed) {
    size_t index = draw(seed, child_count(parent));
    if (json_object_is_type(parent, json_type_array))
        return (place){parent, NULL, index, json_object_array_get_idx(parent, index)};
    struct json_object_iterator at = json_object_iter_begin(parent);
    for (size_t i = 0; i < index; i++)
        json_object_iter_next(&at);
    return (place){parent, json_object_iter_peek_name(&at), 0, json_object_iter_peek_value(&at)};
}

static bool goes_into(json_object *value, uint64_t *seed) {
    return child_count(value) > 0 && draw(seed, 5) > 0;
}

static place any_place(json_object *root, uint64_t *seed) {
    place at = any_child(root, seed);
    return goes_into(at.value, seed) ? any_place(at.value, seed) : at;
}

static json_object *copy_of(json_object *value) {
    json_object *copy = NULL;
    json_object_deep_copy(value, &copy, NULL);
    return copy;
}

static void replace(place at, json_object *value) {
    if (at.key)
        json_object_object_add(at.parent, at.key, value);
    else
        json_object_array_put_idx(at.parent, at.index, value);
}

static json_object *odd_value(uint64_t *seed) {
    static json_object *all;
    all = all ? all
              : json_parse_constant("[null, true, false, 0, 1, 2, -1, 20, 259, 0.5, -1e-40, 1e999, "
                                    "2147483647, -2147483649,"
                                    " 18446744073709551616, \"\", \" \", \"\\u0000\", "
                                    "\"\\u2028\\r\", \"</s>\", \"{}\", "
                                    "\"none\","
                                    " [], [[]], [null], [\"\"], {}, {\"\": {}}]");
    return copy_of(any_child(all, seed).value);
}

static json_object *changed_text(json_object *string, byte_mutator *mutate_bytes) {
    uint8_t bytes[1024];
    size_t length = MIN((size_t)json_object_get_string_len(string), sizeof bytes / 2);
    memcpy(bytes, json_object_get_string(string), length);
    length = mutate_bytes(bytes, length, sizeof bytes);
    return json_object_new_string_len((char *)bytes, (int)length);
}

static json_object *wrapped(json_object *value) {
    json_object *array = json_object_new_array();
    json_object_array_add(array, json_object_get(value));
    return array;
}

void json_mutate(json_object *root, byte_mutator *mutate_bytes, uint64_t *seed) {
    enum { REMOVE, REPEAT, WRAP, SWAP, ODD, CHANGES = 9 };
    if (child_count(root) == 0)
        return;
    place at = any_place(root, seed);
    size_t change = draw(seed, CHANGES);
    if (change == REMOVE && at.key)
        json_object_object_del(at.parent, at.key);
    else if (change == REMOVE)
        json_object_array_del_idx(at.parent, at.index, 1);
    else if (change == REPEAT && !at.key)
        json_object_array_add(at.parent, copy_of(at.value));
    else if (change == WRAP)
        replace(at, wrapped(at.value));
    else if (change == SWAP)
        replace(at, copy_of(any_place(root, seed).value));
    else if (change > ODD && json_object_is_type(at.value, json_type_string))
        replace(at, changed_text(at.value, mutate_bytes));
    else if (change > ODD && json_object_is_type(at.value, json_type_int))
        replace(at, json_object_new_int((int32_t)draw(seed, 2 << draw(seed, 11))));
    else
        replace(at, odd_value(seed));
}

void json_graft(json_object *root, json_object *donor, uint64_t *seed) {
    if (child_count(donor) == 0)
        return;
    place from = any_child(donor, seed);
    json_object *twin = from.key                ? json_object_object_get(root, from.key)
                        : child_count(root) > 0 ? any_child(root, seed).value
                                                : NULL;
    if (json_object_is_type(twin, json_object_get_type(from.value)) && goes_into(from.value, seed))
        json_graft(twin, from.value, seed);
    else if (from.key)
        json_object_object_add(root, from.key, copy_of(from.value));
    else
        json_object_array_add(root, copy_of(from.value));
}
