// The Jinja that chat templates use, behaving as in transformers' sandboxed environment.
// A parsed template is immutable, so any number of threads may render it, each in its own context.
//
// Left out: template inheritance and imports, recursive loops, the filters meant for web pages,
// and arithmetic past 64 bits. Generators can be iterated more than once.
#pragma once

#include <json-c/json_object.h>

#include "text/jinja/value.h"

typedef struct jinja_template jinja_template;

jinja_template *jinja_parse(const char *source, size_t length, brisk_error *error);
void jinja_free(jinja_template *parsed);

// ---- Inside context_try. The results live as long as the context. ----

const string *jinja_render(context *run, const jinja_template *parsed, const dict *variables);
// Marks all of it as content, and borrows its strings. NULL is JSON's null.
value jinja_value_from_json(context *run, json_object *json);
