// Reading the regular expressions of ECMA-262, over code points.
#pragma once

#include "grammar/schema/code_set.h"

typedef enum pattern_kind {
    PATTERN_SET,
    PATTERN_SEQUENCE,
    PATTERN_CHOICE,
    PATTERN_REPEAT,
    PATTERN_START,
    PATTERN_END,
    PATTERN_AHEAD,
    PATTERN_NOT_AHEAD,
} pattern_kind;

typedef struct pattern_part {
    pattern_kind kind;
    const code_set *set;
    count_range times;
    LIST_OF(struct pattern_part *) parts;
} pattern_part;

typedef struct pattern_tree {
    pattern_part *root;
    LIST_OF(const code_set *) sets; // each distinct one, once
    const char *problem;            // NULL if the pattern could be read
} pattern_tree;

pattern_tree pattern_read(compiler *c, const char *text);
// Whether it plainly can match only at the start.
bool pattern_is_anchored(const pattern_part *part);
// Appends a pattern that matches just this text.
void pattern_write_literal(const char *text, buffer *out);
