// Values as text: Python's str, repr, json.dumps and string formatting.
// A string's own bytes keep their marks. Quotes, brackets and commas are marked as content, since
// the data decides where they fall.
#pragma once

#include "text/jinja/value.h"

string *print_str(context *run, value subject);
void print_repr(context *run, string *out, value subject);

typedef struct json_style {
    const string *indent; // NULL for one line
    const string *item_separator;
    const string *key_separator;
    bool sort_keys;
    bool ascii_only;
} json_style;

void print_json(context *run, string *out, value subject, const json_style *style);

// pattern % operand
string *print_percent(context *run, const string *pattern, value operand);
// pattern.format(*positional, **named)
string *print_braces(context *run, const string *pattern, const list *positional,
                     const dict *named);
