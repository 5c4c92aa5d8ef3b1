// Cuts a template into tokens, applying Jinja's whitespace control with trim_blocks and
// lstrip_blocks on. Comments and raw blocks end here.
#pragma once

#include "text/jinja/value.h"

typedef enum lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT,
    LEXEME_OUTPUT_OPEN, // {{
    LEXEME_BLOCK_OPEN,  // {%
    LEXEME_TAG_CLOSE,   // }} or %}
    LEXEME_NAME,
    LEXEME_SYMBOL,
    LEXEME_LITERAL,
} lexeme_kind;

typedef struct lexeme {
    lexeme_kind kind;
    int line;
    string *spelling;
    value literal;
    struct lexeme *next; // the end leads to itself
} lexeme;

// The lexemes hold a copy of the source.
const lexeme *lexer_scan(context *run, const char *source, size_t length);
