// GBNF for the tokens of JSON, and for the characters in its strings.
#pragma once

#include "grammar/schema/automaton.h"
#include "grammar/schema/words.h"

// What starts and ends a string.
const char *spell_quote(compiler *c);
const char *spell_null(compiler *c);
// White space is bounded, so that a model cannot stall in it.
const char *spell_space(compiler *c);
const char *spell_comma(compiler *c);
const char *spell_colon(compiler *c);
// Any one code point of a string, in any of its spellings.
const char *spell_any_character(compiler *c);
// With its quotes, and only the escapes that it must have. A string that holds the mark cannot be
// written: the word has no bytes, and the GBNF matches nothing.
word word_for_string(compiler *c, const char *text, size_t length);
const char *spell_string(compiler *c, const char *text, size_t length);
const char *spell_key(compiler *c, const char *text);
// A key in two parts, of which the first is the same for all.
const char *spell_key_start(compiler *c);
const char *spell_key_rest(compiler *c, const char *text);
// What the automaton accepts at these lengths, and then the ending. NULL if that takes too many
// rules.
const char *spell_automaton(compiler *c, const automaton *machine, count_range length,
                            const char *ending);
