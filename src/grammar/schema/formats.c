#include "grammar/schema/formats.h"

#include "grammar/schema/document.h"

#define HEX "[0-9a-fA-F]"

#define MULTIPLE_OF_4 "(0[48]|[2468][048]|[13579][26])"
#define LEAP_YEAR "(\\d\\d" MULTIPLE_OF_4 "|" MULTIPLE_OF_4 "00)"
#define MONTH_AND_DAY                                                                              \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "((?!0000)\\d{4}-" MONTH_AND_DAY "|" LEAP_YEAR "-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"

// RFC 3339 lets no unit be skipped between two that are given.
#define UNIT(letter) "\\d{1,6}" letter
#define UNITS(a, b, c)                                                                             \
    "(" UNIT(a) "(" UNIT(b) "(" UNIT(c) ")?)?|" UNIT(b) "(" UNIT(c) ")?|" UNIT(c) ")"
#define HOURS "T" UNITS("H", "M", "S")
#define DURATION "P(" UNITS("Y", "M", "D") "(" HOURS ")?|" HOURS "|" UNIT("W") ")"

#define UUID(version, variant)                                                                     \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define UUID_VERSION(version) UUID(version, "[89abAB]")

// The bounds on labels keep whole names within 253 characters.
#define LABEL(inner) "[a-zA-Z0-9]([a-zA-Z0-9-]{0," inner "}[a-zA-Z0-9])?"
#define HOSTNAME LABEL("61") "(\\." LABEL("28") "){0,6}"
#define WORD "[\\w%+'-]+"
#define EMAIL "(?=[^@]{1,64}@)" WORD "(\\." WORD ")*@(" LABEL("38") "\\.){1,4}[a-zA-Z]{2,24}"

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(more) GROUP "(:" GROUP "){" more "}"
#define GAP(before, after) "|" GROUPS(before) "::(" GROUPS("0," after) ")?"
#define IPV6                                                                                       \
    GROUPS("7")                                                                                    \
    "|::(" GROUPS("0,6") ")?" GAP("0", "5") GAP("1", "4") GAP("2", "3") GAP("3", "2")              \
        GAP("4", "1") GAP("5", "0") "|" GROUPS("6") "::|::([fF]{4}:)?" IPV4

#define URI_CHARACTER(more) "([\\w.~!$&'()*+,;=:@" more "-]|%" HEX HEX ")"
#define URI_TEXT URI_CHARACTER("/?") "*"
#define AUTHORITY "[a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*(:\\d{1,5})?"
#define URI                                                                                        \
    "[a-z][a-z0-9+.-]*:(//" AUTHORITY "|(//" AUTHORITY                                             \
    "[/?]|///|" URI_CHARACTER("") ")" URI_TEXT ")(#" URI_TEXT ")?"

// Other names are annotations, as the standard has it.
static const struct {
    const char *name;
    const char *pattern; // NULL for a standard format that is not supported
} formats[] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "T" TIME},
    {"duration", DURATION},
    {"uuid", UUID(HEX, HEX)},
    {"uuid1", UUID_VERSION("1")},
    {"uuid3", UUID_VERSION("3")},
    {"uuid4", UUID_VERSION("4")},
    {"uuid5", UUID_VERSION("5")},
    {"email", EMAIL},
    {"idn-email", EMAIL},
    {"hostname", HOSTNAME},
    {"idn-hostname", HOSTNAME},
    {"ipv4", IPV4},
    {"ipv6", IPV6},
    {"uri", URI},
    {"iri", URI},
    {"json-pointer", "(/([^~]|~[01])*)?"},
    {"uri-reference"},
    {"iri-reference"},
    {"uri-template"},
    {"relative-json-pointer"},
    {"regex"},
};

const automaton *automaton_for_pattern(compiler *c, const schema_node *node) {
    json_object *value = node_keyword(c, node, "pattern", json_type_string);
    const char *pattern = json_plain_text(value);
    if (value && !pattern)
        document_pass_over(c, node->json, "pattern", "a NUL in it must be written as \\0");
    return pattern ? node_pattern(c, node, "pattern", pattern) : NULL;
}

const automaton *automaton_for_format(compiler *c, const schema_node *node) {
    const char *name = json_plain_text(node_keyword(c, node, "format", json_type_string));
    for (size_t i = 0; name && i < COUNT_OF(formats); i++) {
        if (strcmp(name, formats[i].name) != 0)
            continue;
        if (formats[i].pattern)
            return node_pattern(c, node, "format",
                                compiler_format(c, "^(%s)$", formats[i].pattern));
        document_pass_over(c, node->json, "format", "this format is not supported");
    }
    return NULL;
}
