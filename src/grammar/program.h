// What a grammar is compiled to: for each rule, a graph of nodes that read bytes and call rules.
#pragma once

#include "grammar/grammar.h"

enum { NO_NODE = -1, RETURN_NODE = 0, START_NODE = 1, UNBOUNDED = INT32_MAX };

typedef struct byte_set {
    uint64_t words[4];
} byte_set;

static inline bool byte_set_has(const byte_set *set, uint8_t byte) {
    return set->words[byte / 64] >> byte % 64 & 1;
}

static inline void byte_set_add(byte_set *set, uint8_t byte) {
    set->words[byte / 64] |= UINT64_C(1) << byte % 64;
}

// All but the first go on to `next`.
typedef enum node_kind {
    NODE_RETURN,
    NODE_JUMP,   // none can be reached in a finished grammar
    NODE_FORK,   // goes to the node `other` as well
    NODE_BYTE,   // first reads a byte of the set `other`
    NODE_CALL,   // first matches the rule `other`
    NODE_REPEAT, // the same, from `least` to `most` times
} node_kind;

typedef struct grammar_node {
    node_kind kind;
    int32_t next;
    int32_t other;
    int32_t least; // of a call too: 0 if the rule can match nothing
    int32_t most;
} grammar_node;

// A rule has a higher number than any that it can call before it has read a byte.
struct grammar {
    grammar_node *nodes;
    size_t node_count;
    byte_set *sets;
    size_t set_count;
    int32_t *entries; // the first node of each rule
    size_t rule_count;
};
