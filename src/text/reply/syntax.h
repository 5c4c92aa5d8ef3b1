// How each family of models writes its tool calls and its reasoning.
#pragma once

#include "base/util.h"

// In every marker, the first character occurs only once, so a failed match never hides another.

typedef enum call_body {
    BODY_JSON,  // an object with the name and the arguments, or a list of those
    BODY_NAMED, // the name, more markers, and the arguments
    BODY_XML,   // a tag for the function and one for each argument
} call_body;

typedef struct call_syntax {
    const char *name;
    // What a template with this syntax makes of the probe's call, without white space.
    const char *signature;
    call_body body;
    const char *open;
    const char *close;  // or NULL
    bool may_omit_open; // at the start of the answer
    int gap;            // the most line breaks that the template puts between text and a call
    // In GBNF, what follows `open` is: first call (next call)* last,
    // where a call is: before_name NAME after_name ARGUMENTS after_arguments.
    struct {
        const char *first, *next, *last;
        const char *before_name, *after_name, *after_arguments;
    } gbnf;
} call_syntax;

#define MARK_CALL_ID "[CALL_ID]"
#define MARK_ARGUMENTS "[ARGS]"
#define TAG_FUNCTION "<function="
#define TAG_FUNCTION_END "</function>"
#define TAG_PARAMETER "<parameter="
#define TAG_PARAMETER_END "</parameter>"

// The call that signatures show.
#define PROBE_TOOL "find"
#define PROBE_ARGUMENT "probeAlpha"
#define PROBE_CALL_ID "call12345" // some templates insist on nine letters or digits

// For templates that have no syntax of their own, or one that is not read here.
extern const call_syntax generic_calls;
// The syntax whose signature is in the text, or the generic one.
const call_syntax *call_syntax_find(const char *squeezed);

typedef struct reasoning_syntax {
    const char *open;
    const char *close;
    bool is_padded; // templates put line breaks of their own around the markers
} reasoning_syntax;

// NULL if the template's source knows of none.
const reasoning_syntax *reasoning_syntax_find(const char *source);

static inline bool is_blank(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

typedef enum marker_match { MATCH_NONE, MATCH_START, MATCH_WHOLE } marker_match;

// Whether the text is the marker, or could become it. The marker may be NULL.
static inline marker_match match_marker(const char *text, size_t length, const char *marker) {
    if (!marker || length > strlen(marker) || memcmp(text, marker, length) != 0)
        return MATCH_NONE;
    return marker[length] ? MATCH_START : MATCH_WHOLE;
}
