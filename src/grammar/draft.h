// A grammar while it is being put together from pieces.
#pragma once

#include "grammar/memo.h"
#include "grammar/program.h"

enum { GRAMMAR_MAX_NODES = 1 << 21, LAST_CODE_POINT = 0x10FFFF };

typedef struct draft_rule {
    const char *name; // a repeated piece is a rule too, and borrows the name of the one it is in
    int name_length;
    int line;      // of its definition or, until then, its first use
    int32_t entry; // NO_NODE until it is defined
} draft_rule;

// After a failure the functions below do no harm, so one check at the end is enough.
typedef struct grammar_draft {
    grammar made;
    draft_rule *rules;
    size_t node_capacity;
    size_t set_capacity;
    size_t rule_capacity;
    memo sets_by_hash;
    memo rules_by_hash;
    bool too_large;
    bool failed;
} grammar_draft;

// Nodes with one way in and one way out, whose last does not yet have a `next`.
typedef struct piece {
    int32_t first;
    int32_t last;
} piece;

typedef struct code_range {
    int32_t first;
    int32_t last;
} code_range;

// Rule 0 is "root". False without memory.
bool draft_init(grammar_draft *self);
void draft_free(grammar_draft *self);

int32_t draft_node(grammar_draft *self, node_kind kind, int32_t next, int32_t other);
int32_t draft_set(grammar_draft *self, const byte_set *bytes);
// The number of the rule with this name, which is added if it is new.
int32_t draft_rule_named(grammar_draft *self, draft_rule wanted);
void draft_define(grammar_draft *self, int32_t rule, piece body);

piece piece_empty(grammar_draft *self);
piece piece_byte(grammar_draft *self, uint8_t byte);
piece piece_call(grammar_draft *self, int32_t rule);
piece piece_then(grammar_draft *self, piece before, piece after);
piece piece_either(grammar_draft *self, piece one, piece other);
piece piece_repeat(grammar_draft *self, piece body, int32_t least, int32_t most, int32_t in_rule);
// One character, as UTF-8. The ranges may overlap, and are reordered.
piece piece_class(grammar_draft *self, code_range *ranges, size_t count, bool negated);

// Checks and simplifies the draft, and makes a grammar of it.
grammar *draft_finish(grammar_draft *self, brisk_error *error);
