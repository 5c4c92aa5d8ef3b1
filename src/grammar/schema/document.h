// Where each part of a schema lies: its path for messages, and what its references lead to.
#pragma once

#include "grammar/schema/compiler.h"

// Must come before a reference in the part, or under it, is resolved.
void document_visit(compiler *c, json_object *part);
// Such as "#/properties/tags".
const char *document_path(compiler *c, json_object *part);
// NULL if the reference leads nowhere in the document. Nothing is ever fetched.
json_object *document_resolve(compiler *c, json_object *from, const char *reference);
// For a keyword that cannot be enforced: fails if the job is strict, and otherwise names it once.
void document_pass_over(compiler *c, json_object *part, const char *keyword, const char *reason);
// Passes over a keyword whose value is not of the right kind.
void document_malformed(compiler *c, json_object *part, const char *keyword);

// 0 for anything but an array.
static inline size_t json_item_count(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

// NULL for anything but a string without a NUL.
static inline const char *json_plain_text(json_object *value) {
    if (!json_object_is_type(value, json_type_string))
        return NULL;
    const char *text = json_object_get_string(value);
    return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}
