#include "grammar/mask_walk.h"

enum { LARGE_SUBTREE = 128 }; // in nodes: worth trying to settle at once

typedef struct trie_walk {
    dfa *machine;
    const token_index *index;
    unsigned later_kinds;
    uint64_t *mask;
} trie_walk;

// Those of the node and its descendants that have at most so many characters.
static void allow_subtree(const trie_walk *walk, const trie_node *node, int characters) {
    const token_index *index = walk->index;
    const uint64_t *fitting = index->no_longer_than[MIN(characters, PLAIN_MAX_CHARACTERS)];
    uint32_t end = index->nodes[node->end].first_token;
    for (uint32_t i = node->first_token; i < end; i++)
        if (token_set_has(fitting, index->tokens[i]))
            token_set_add(walk->mask, index->tokens[i]);
}

// The path to the parent leads to `state`, and has so many characters.
static void walk_children(const trie_walk *walk, uint32_t parent, state_id state, int characters) {
    const trie_node *nodes = walk->index->nodes;
    for (uint32_t at = parent + 1, end = nodes[parent].end; at < end; at = nodes[at].end) {
        const trie_node *node = &nodes[at];
        state_id next = dfa_next(walk->machine, state, node->byte);
        if (next == DEAD_STATE)
            continue;
        bool may_settle = node->end - at >= LARGE_SUBTREE && node->byte < 0x80 && walk->later_kinds;
        int reach =
            may_settle ? dfa_plain_reach(walk->machine, next, walk->later_kinds) : NO_PLAIN_REACH;
        if (reach != NO_PLAIN_REACH) {
            allow_subtree(walk, node, characters + 1 + reach);
            continue;
        }
        for (uint32_t i = node->first_token; i < node[1].first_token; i++)
            token_set_add(walk->mask, walk->index->tokens[i]);
        if (node->end > at + 1)
            walk_children(walk, at, next, characters + ((node->byte & 0xC0) != 0x80));
    }
}

static void allow_group(dfa *machine, const token_index *index, const token_group *group,
                        state_id state, uint64_t *restrict mask) {
    int reach = group->kinds ? dfa_plain_reach(machine, state, group->kinds) : NO_PLAIN_REACH;
    if (reach > 0)
        for (size_t word = 0; word < index->words; word++)
            mask[word] |= group->members[word] & index->no_longer_than[reach][word];
    else if (reach == NO_PLAIN_REACH)
        walk_children(&(trie_walk){machine, index, group->later_kinds, mask}, group->root, state,
                      0);
}

void mask_walk(dfa *machine, const token_index *index, state_id state, uint64_t *mask) {
    memset(mask, 0, index->words * sizeof *mask);
    for (int group = 0; group < TOKEN_GROUPS && !machine->store.fault; group++)
        allow_group(machine, index, &index->groups[group], state, mask);
}
