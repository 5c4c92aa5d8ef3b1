// Refusing grammars that cannot be followed, and pruning the ways that lead nowhere. Nothing here
// recurses, since rules may form chains of any length.
#include <stdlib.h>

#include "grammar/draft.h"

enum { UNSEEN = -1, ON_PATH = -2 }; // in place of a rule's rank

typedef struct analysis {
    grammar_draft *draft;
    grammar_node *nodes;
    int32_t count;
    // For each node, a list of those that lead to it. Node n is listed as 2n and 2n + 1.
    int32_t *first_user;
    int32_t *next_user;
    bool *completes;  // can reach its rule's end
    bool *skippable;  // can do so without reading
    bool *seen;       // while looking for the calls at the start of its rule
    int32_t *waiting; // nodes
    int32_t *path;    // rules to enter and, inverted, to leave
    int32_t *ranks;   // by rule
} analysis;

static bool calls(const grammar_node *node) {
    return node->kind == NODE_CALL || node->kind == NODE_REPEAT;
}

// Where it leads besides `next`.
static int32_t branch_of(const analysis *self, const grammar_node *node) {
    if (calls(node))
        return self->draft->rules[node->other].entry;
    return node->kind == NODE_FORK ? node->other : NO_NODE;
}

static void list_users(analysis *self) {
    for (int32_t node = 0; node < self->count; node++)
        self->first_user[node] = NO_NODE;
    for (int32_t use = 2 * START_NODE; use < 2 * self->count; use++) {
        const grammar_node *user = &self->nodes[use / 2];
        int32_t used = use % 2 ? branch_of(self, user) : user->next;
        if (used == NO_NODE)
            continue;
        self->next_user[use] = self->first_user[used];
        self->first_user[used] = use;
    }
}

static bool reaches_end(const analysis *self, const grammar_node *node, const bool *known,
                        bool may_read) {
    if (node->kind == NODE_FORK)
        return known[node->next] || known[node->other];
    if (node->kind == NODE_BYTE)
        return may_read && known[node->next] &&
               memcmp(&self->draft->made.sets[node->other], &(byte_set){0}, sizeof(byte_set)) != 0;
    return known[node->next] && (!calls(node) || node->least == 0 || known[branch_of(self, node)]);
}

static void find_ways_to_end(analysis *self, bool *known, bool may_read) {
    int32_t count = 0;
    known[RETURN_NODE] = true;
    self->waiting[count++] = RETURN_NODE;
    while (count > 0) {
        int32_t use = self->first_user[self->waiting[--count]];
        for (; use != NO_NODE; use = self->next_user[use]) {
            if (known[use / 2] || !reaches_end(self, &self->nodes[use / 2], known, may_read))
                continue;
            known[use / 2] = true;
            self->waiting[count++] = use / 2;
        }
    }
}

static void prune(analysis *self, grammar_node *node) {
    int32_t branch = branch_of(self, node);
    if (node->kind == NODE_FORK && !self->completes[node->next])
        *node = (grammar_node){NODE_JUMP, branch};
    else if (branch != NO_NODE && (!self->completes[branch] || node->most == 0))
        node->kind = NODE_JUMP;
    else if (calls(node) && self->skippable[branch])
        node->least = 0;
}

// ---- Left recursion ----

static void note_waiting(analysis *self, int32_t node, int32_t *count) {
    if (!self->seen[node] && self->completes[node])
        self->waiting[(*count)++] = node;
    self->seen[node] = true;
}

// Adds to the path the rules that this one can call before it has read anything.
static void push_first_calls(analysis *self, int32_t rule, int32_t *length) {
    int32_t count = 0;
    note_waiting(self, self->draft->rules[rule].entry, &count);
    while (count > 0) {
        const grammar_node *node = &self->nodes[self->waiting[--count]];
        if (calls(node))
            self->path[(*length)++] = node->other;
        if (node->kind == NODE_FORK)
            note_waiting(self, node->other, &count);
        if (calls(node) ? node->least == 0 : node->kind != NODE_BYTE)
            note_waiting(self, node->next, &count);
    }
}

static bool rank_rules(analysis *self, brisk_error *error) {
    int32_t length = 0, ranked = 0;
    for (int32_t rule = (int32_t)self->draft->made.rule_count - 1; rule >= 0; rule--) {
        self->ranks[rule] = UNSEEN;
        self->path[length++] = rule;
    }
    while (length > 0) {
        int32_t rule = self->path[--length];
        if (rule < 0) {
            self->ranks[~rule] = ranked++;
        } else if (self->ranks[rule] == UNSEEN) {
            self->ranks[rule] = ON_PATH;
            self->path[length++] = ~rule;
            push_first_calls(self, rule, &length);
        } else if (self->ranks[rule] == ON_PATH) {
            const draft_rule *culprit = &self->draft->rules[rule];
            return error_set(error, BRISK_INVALID_ARGUMENT,
                             "line %d: the rule %.*s is left-recursive: it can begin with itself; "
                             "write it with * or + instead",
                             culprit->line, culprit->name_length, culprit->name);
        }
    }
    return true;
}

// ---- The result ----

// Shortens the jumps that it passes, or long lists of alternatives would take quadratic time.
static int32_t past_jumps(analysis *self, int32_t start) {
    int32_t end = start;
    while (self->nodes[end].kind == NODE_JUMP && self->completes[end])
        end = self->nodes[end].next;
    while (start != end) {
        int32_t next = self->nodes[start].next;
        self->nodes[start].next = end;
        start = next;
    }
    return end;
}

static void link_nodes(analysis *self) {
    grammar *made = &self->draft->made;
    for (grammar_node *node = self->nodes; node < self->nodes + self->count; node++) {
        node->next = past_jumps(self, node->next);
        if (node->kind == NODE_FORK)
            node->other = past_jumps(self, node->other);
        else if (calls(node))
            node->other = self->ranks[node->other];
    }
    for (size_t rule = 0; rule < made->rule_count; rule++)
        made->entries[self->ranks[rule]] = past_jumps(self, self->draft->rules[rule].entry);
}

static bool analyse(analysis *self, brisk_error *error) {
    list_users(self);
    find_ways_to_end(self, self->completes, true);
    find_ways_to_end(self, self->skippable, false);
    if (!self->completes[START_NODE])
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "line %d: no text matches the rule root: each of its alternatives "
                         "recurses without end or needs a character from an empty class",
                         self->draft->rules[0].line);
    for (int32_t node = 0; node < self->count; node++)
        if (self->completes[node])
            prune(self, &self->nodes[node]);
    if (!rank_rules(self, error))
        return false;
    link_nodes(self);
    return true;
}

static bool check_defined(const grammar_draft *self, brisk_error *error) {
    for (const draft_rule *rule = self->rules; rule < self->rules + self->made.rule_count; rule++)
        if (rule->entry == NO_NODE)
            return error_set(error, BRISK_INVALID_ARGUMENT, "line %d: the rule %.*s is not defined",
                             rule->line, rule->name_length, rule->name);
    return true;
}

static bool analyse_draft(grammar_draft *self, brisk_error *error) {
    size_t nodes = self->made.node_count, rules = self->made.rule_count;
    int32_t *numbers = calloc(5 * nodes + 3 * rules, sizeof *numbers);
    bool *flags = calloc(3 * nodes, sizeof *flags);
    self->made.entries = calloc(rules, sizeof *self->made.entries);
    bool sound = numbers && flags && self->made.entries
                     ? analyse(&(analysis){.draft = self,
                                           .nodes = self->made.nodes,
                                           .count = (int32_t)nodes,
                                           .first_user = numbers,
                                           .next_user = numbers + nodes,
                                           .waiting = numbers + 3 * nodes,
                                           .ranks = numbers + 4 * nodes,
                                           .path = numbers + 4 * nodes + rules,
                                           .completes = flags,
                                           .skippable = flags + nodes,
                                           .seen = flags + 2 * nodes},
                               error)
                     : error_no_memory(error);
    free(numbers);
    free(flags);
    return sound;
}

// A copy at its exact size, since it may be kept for long. NULL without memory.
static void *copy_of(const void *items, size_t bytes) {
    void *copy = malloc(bytes);
    return copy ? memcpy(copy, items, bytes) : NULL;
}

grammar *draft_finish(grammar_draft *self, brisk_error *error) {
    if (!check_defined(self, error) || !analyse_draft(self, error))
        return NULL;
    const grammar *made = &self->made;
    grammar *rules = copy_of(made, sizeof *made);
    if (rules) {
        rules->nodes = copy_of(made->nodes, made->node_count * sizeof *made->nodes);
        rules->sets = copy_of(made->sets, made->set_count * sizeof *made->sets);
        rules->entries = copy_of(made->entries, made->rule_count * sizeof *made->entries);
        if (rules->nodes && rules->sets && rules->entries)
            return rules;
    }
    grammar_free(rules);
    error_no_memory(error);
    return NULL;
}

size_t grammar_bytes(const grammar *rules) {
    return rules->node_count * sizeof *rules->nodes + rules->set_count * sizeof *rules->sets +
           rules->rule_count * sizeof *rules->entries;
}

void grammar_free(grammar *rules) {
    if (!rules)
        return;
    free(rules->nodes);
    free(rules->sets);
    free(rules->entries);
    free(rules);
}
