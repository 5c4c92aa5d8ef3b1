#include "grammar/draft.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/buffer.h"

int32_t draft_node(grammar_draft *self, node_kind kind, int32_t next, int32_t other) {
    grammar *made = &self->made;
    self->too_large |= made->node_count == GRAMMAR_MAX_NODES;
    self->failed |=
        self->too_large || !ARRAY_RESERVE(made->nodes, self->node_capacity, made->node_count + 1);
    if (self->failed)
        return RETURN_NODE;
    made->nodes[made->node_count] = (grammar_node){kind, next, other, 1, 1};
    return (int32_t)made->node_count++;
}

static int32_t add_set(grammar_draft *self, const byte_set *bytes) {
    grammar *made = &self->made;
    self->failed |= !ARRAY_RESERVE(made->sets, self->set_capacity, made->set_count + 1);
    if (self->failed)
        return 0;
    made->sets[made->set_count] = *bytes;
    return (int32_t)made->set_count++;
}

int32_t draft_set(grammar_draft *self, const byte_set *bytes) {
    uint64_t hash = XXH3_64bits(bytes, sizeof *bytes);
    int32_t set;
    for (; (set = memo_get(&self->sets_by_hash, hash)) != MEMO_ABSENT; hash++)
        if (memcmp(&self->made.sets[set], bytes, sizeof *bytes) == 0)
            return set;
    set = add_set(self, bytes);
    self->failed = self->failed || !memo_put(&self->sets_by_hash, hash, set);
    return set;
}

static int32_t add_rule(grammar_draft *self, draft_rule rule) {
    self->failed |= !ARRAY_RESERVE(self->rules, self->rule_capacity, self->made.rule_count + 1);
    if (self->failed)
        return 0;
    rule.entry = NO_NODE;
    self->rules[self->made.rule_count] = rule;
    return (int32_t)self->made.rule_count++;
}

int32_t draft_rule_named(grammar_draft *self, draft_rule wanted) {
    uint64_t hash = XXH3_64bits(wanted.name, wanted.name_length);
    int32_t rule;
    for (; (rule = memo_get(&self->rules_by_hash, hash)) != MEMO_ABSENT; hash++)
        if (self->rules[rule].name_length == wanted.name_length &&
            memcmp(self->rules[rule].name, wanted.name, wanted.name_length) == 0)
            return rule;
    rule = add_rule(self, wanted);
    self->failed = self->failed || !memo_put(&self->rules_by_hash, hash, rule);
    return rule;
}

// The first 256 sets are the single bytes.
bool draft_init(grammar_draft *self) {
    *self = (grammar_draft){0};
    draft_node(self, NODE_RETURN, RETURN_NODE, 0);
    int32_t root = draft_rule_named(self, (draft_rule){"root", 4, 1});
    draft_node(self, NODE_CALL, RETURN_NODE, root);
    for (int byte = 0; byte < 256; byte++) {
        byte_set single = {0};
        byte_set_add(&single, byte);
        add_set(self, &single);
    }
    return !self->failed;
}

void draft_free(grammar_draft *self) {
    free(self->made.nodes);
    free(self->made.sets);
    free(self->made.entries);
    free(self->rules);
    memo_free(&self->sets_by_hash);
    memo_free(&self->rules_by_hash);
}

// ---- Pieces ----

static void lead_to(grammar_draft *self, piece from, int32_t node) {
    self->made.nodes[from.last].next = node;
}

void draft_define(grammar_draft *self, int32_t rule, piece body) {
    lead_to(self, body, RETURN_NODE);
    self->rules[rule].entry = body.first;
}

static piece single(grammar_draft *self, node_kind kind, int32_t other) {
    int32_t node = draft_node(self, kind, NO_NODE, other);
    return (piece){node, node};
}

piece piece_empty(grammar_draft *self) {
    return single(self, NODE_JUMP, 0);
}

piece piece_byte(grammar_draft *self, uint8_t byte) {
    return single(self, NODE_BYTE, byte);
}

piece piece_call(grammar_draft *self, int32_t rule) {
    return single(self, NODE_CALL, rule);
}

piece piece_then(grammar_draft *self, piece before, piece after) {
    lead_to(self, before, after.first);
    return (piece){before.first, after.last};
}

piece piece_either(grammar_draft *self, piece one, piece other) {
    int32_t end = piece_empty(self).last;
    lead_to(self, one, end);
    lead_to(self, other, end);
    return (piece){draft_node(self, NODE_FORK, one.first, other.first), end};
}

piece piece_repeat(grammar_draft *self, piece body, int32_t least, int32_t most, int32_t in_rule) {
    if (least <= 1 && most == 1)
        return least == 1 ? body : piece_either(self, body, piece_empty(self));
    if (least <= 1 && most == UNBOUNDED) {
        piece again = single(self, NODE_FORK, body.first);
        piece once_or_more = piece_then(self, body, again);
        return least == 1 ? once_or_more : again;
    }
    int32_t rule = add_rule(self, self->rules[in_rule]);
    draft_define(self, rule, body);
    piece counted = single(self, NODE_REPEAT, rule);
    self->made.nodes[counted.first].least = least;
    self->made.nodes[counted.first].most = most;
    return counted;
}
