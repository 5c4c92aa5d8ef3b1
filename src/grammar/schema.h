// From a JSON Schema to GBNF rules whose every sentence is a valid instance.
#pragma once

#include <json-c/json_object.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct schema_job {
    json_object *schema;
    json_object *root; // that "#" refers to; NULL for the schema itself
    // The rule to define. The names of any others that it needs start with this one's, so rules for
    // several schemas can share a grammar.
    const char *rule;
    // Otherwise a keyword that cannot be enforced is passed over, and named in `relaxed`.
    bool strict;
    buffer *relaxed; // gets such as "uniqueItems at #/properties/tags", with commas; may be NULL
    size_t *work;    // counts that of all the schemas of one grammar, to limit it; may be NULL
    // NULL for JSON. Otherwise values are written as Gemma 4 writes them: strings stand between two
    // of these with nothing escaped, keys are bare and sorted, and there is no white space.
    const char *string_mark;
} schema_job;

// Appends the rules. A value has no white space around it. Errors are BRISK_INVALID_ARGUMENT, and
// give the keyword and its path.
bool schema_write_rules(const schema_job *job, buffer *out, brisk_error *error);
// Appends a GBNF literal for these bytes.
void gbnf_write_literal(const char *text, size_t length, buffer *out);
