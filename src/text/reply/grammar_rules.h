// Writing the GBNF that holds a reply to its form.
#pragma once

#include "text/reply/form.h"

enum { RULE_NAME_SIZE = 64 };

// Fills in the form's grammar and `relaxed`, unless the rules leave the reply free.
bool write_reply_grammar(reply_form *form, const reply_rules *rules, brisk_error *error);

// The rule that XML arguments refer to for a string of any length, with its closing tag.
#define XML_STRING_RULE "xml-string"

// Defines `rule` as the tool's arguments in XML. `relaxed` is as in a schema_job.
bool write_xml_arguments(reply_form *form, const tool *called, const char *rule, buffer *relaxed,
                         brisk_error *error);
