// How each family of models writes its tool calls and its reasoning.
#pragma once

#include "base/util.h"

// In every marker that is searched for, the first character occurs only once, so a failed match
// never hides another.

typedef enum call_body {
    BODY_JSON,    // an object with the name and the arguments, or a list of those
    BODY_NAMED,   // the name, more markers, and the arguments
    BODY_XML,     // a tag for the function and one for each argument
    BODY_MARKED,  // the name, and arguments with bare keys and marked strings
    BODY_HARMONY, // a message of its own, addressed to the function; see channels.h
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
    // `next` is NULL if a call ends the reply.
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
#define MARK_CALL "call:"
#define MARK_STRING "<|\"|>"

#define HARMONY_START "<|start|>"
#define HARMONY_CHANNEL "<|channel|>"
#define HARMONY_CONSTRAIN "<|constrain|>"
#define HARMONY_MESSAGE "<|message|>"
#define HARMONY_END "<|end|>"
#define HARMONY_RECIPIENT "to="
#define HARMONY_FUNCTIONS "functions."
#define HARMONY_SPEAKER "<|start|>assistant"
#define HARMONY_ANALYSIS HARMONY_CHANNEL "analysis" HARMONY_MESSAGE
#define HARMONY_FINAL HARMONY_CHANNEL "final" HARMONY_MESSAGE
// Stands for the reasoning when thinking is off. Templates leave an empty one out.
#define HARMONY_NO_THOUGHT " "
// In GBNF, how a header ends when JSON follows.
#define HARMONY_BEFORE_JSON                                                                        \
    "(\" json\" | \" \"? \"" HARMONY_CONSTRAIN "json\")? \"" HARMONY_MESSAGE "\""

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
    bool is_padded;    // templates put line breaks of their own around the markers
    const char *token; // that `open` starts with, if it is more than one
} reasoning_syntax;

extern const reasoning_syntax harmony_reasoning;
// NULL if the template, with this source and these calls, knows of none.
const reasoning_syntax *reasoning_syntax_find(const char *source, const call_syntax *calls);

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
