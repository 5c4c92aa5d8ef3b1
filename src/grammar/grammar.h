// Grammars over bytes, read from GBNF, and following one through a text.
#pragma once

#include "base/error.h"

enum { GRAMMAR_MAX_BYTES = 8 << 20 }; // of GBNF

// What following one text may cost, its masks included. A unit of work is about one move in the
// grammar. A matcher starts with the most in hand, and each advance earns a token's share back.
enum { GRAMMAR_MAX_WORK = 4000000, GRAMMAR_TOKEN_WORK = 100000, MATCHER_MAX_BYTES = 8 << 20 };

// Immutable, so any number of threads may share one.
typedef struct grammar grammar;
// A place in a grammar, for one thread at a time.
typedef struct matcher matcher;

// Its start is the rule "root". Errors are BRISK_INVALID_ARGUMENT, and give the line.
grammar *grammar_parse(const char *text, size_t length, brisk_error *error);
void grammar_free(grammar *rules);
// The memory that it holds.
size_t grammar_bytes(const grammar *rules);

// The grammar must outlive it. NULL without memory.
matcher *matcher_new(const grammar *rules);
void matcher_free(matcher *self);
// Moves past the bytes if the grammar can go on with them, and otherwise stays where it is.
bool matcher_advance(matcher *self, const char *bytes, size_t length);
// The same answer, without moving.
bool matcher_allows(matcher *self, const char *bytes, size_t length);
// Whether the text so far is a whole sentence of the grammar.
bool matcher_can_end(const matcher *self);
// False once a text has been too deeply nested or too costly to follow, or memory has run out.
// From then on, the matcher allows nothing.
bool matcher_check(const matcher *self, brisk_error *error);
