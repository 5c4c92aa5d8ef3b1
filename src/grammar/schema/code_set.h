// Sets of code points.
#pragma once

#include "grammar/schema/compiler.h"

enum { LAST_CODE = 0x10FFFF, FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF };

typedef struct code_span {
    int32_t first, last;
} code_span;

typedef LIST_OF(code_span) code_set;

// Adding leaves a set untidy. All else wants it tidy: in order, with gaps between its spans.
void code_set_add(compiler *c, code_set *set, int32_t first, int32_t last);
void code_set_add_all(compiler *c, code_set *set, const code_set *more);
void code_set_tidy(code_set *set);

code_set code_set_invert(compiler *c, const code_set *set);
bool code_set_has(const code_set *set, int32_t code);
// What \d, \s or \w stands for in ECMA-262, or with '.' the dot.
code_set code_set_of_shorthand(compiler *c, char letter);
// A general category such as "Lu" or "Letter". Empty for any other name. Do not add to it.
code_set code_set_of_category(compiler *c, const char *name);
