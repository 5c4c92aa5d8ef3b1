#include "grammar/schema/automaton.h"

#include "base/utf8.h"
#include "grammar/schema/claim.h"

enum { MAX_STATES = 20000 };

// Characters that no set in the pattern tells apart form one class.
typedef LIST_OF(code_set) class_list;
typedef LIST_OF(size_t) index_list;

typedef struct explorer {
    compiler *c;
    automaton *made;
    claim_pool *pool;
    class_list classes;
    LIST_OF(claim *) claims; // by state
    memo_table states;       // by claim
} explorer;

static code_set intersect(compiler *c, const code_set *a, const code_set *b) {
    code_set both = {0};
    compiler_spend(c, a->count + b->count);
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        code_span x = a->items[i], y = b->items[j];
        if (MAX(x.first, y.first) <= MIN(x.last, y.last))
            code_set_add(c, &both, MAX(x.first, y.first), MIN(x.last, y.last));
        i += x.last <= y.last;
        j += y.last <= x.last;
    }
    return both;
}

static void split_classes(compiler *c, class_list *classes, const code_set *by) {
    code_set others = code_set_invert(c, by);
    for (size_t i = classes->count; i-- > 0;) {
        code_set inside = intersect(c, &classes->items[i], by);
        if (!inside.count)
            continue;
        code_set outside = intersect(c, &classes->items[i], &others);
        classes->items[i] = inside;
        if (outside.count)
            LIST_PUSH(c, *classes, outside);
    }
}

static class_list find_classes(compiler *c, const pattern_tree *tree) {
    code_set characters = {0};
    code_set_add(c, &characters, 0, FIRST_SURROGATE - 1);
    code_set_add(c, &characters, LAST_SURROGATE + 1, LAST_CODE);
    class_list classes = {0};
    LIST_PUSH(c, classes, characters);
    for (size_t i = 0; i < tree->sets.count; i++)
        split_classes(c, &classes, tree->sets.items[i]);
    return classes;
}

static size_t add_state(explorer *e, claim *rest) {
    LIST_PUSH(e->c, e->claims, rest);
    LIST_PUSH(e->c, e->made->states, (automaton_state){.left = {UNBOUNDED, UNBOUNDED}});
    return e->claims.count - 1;
}

// Never the start, where alone ^ matches.
static size_t state_of(explorer *e, claim *rest) {
    void **slot = memo_slot(e->c, &e->states, &rest, sizeof(claim *));
    if (!*slot)
        *slot = compiler_copy(e->c, &(size_t){add_state(e, rest)}, sizeof(size_t));
    return *(size_t *)*slot;
}

static void add_edge(compiler *c, automaton_state *from, const code_set *codes, size_t target) {
    size_t i = 0;
    while (i < from->edges.count && from->edges.items[i].target != target)
        i++;
    compiler_spend(c, i / 8 + codes->count);
    if (i == from->edges.count)
        LIST_PUSH(c, from->edges, (automaton_edge){.target = target});
    code_set_add_all(c, &from->edges.items[i].codes, codes);
}

static void explore(explorer *e, size_t index) {
    claim *rest = e->claims.items[index];
    e->made->states.items[index].accepts = claim_holds_at_end(e->pool, rest, index == 0);
    for (size_t i = 0; i < e->classes.count; i++) {
        const code_set *codes = &e->classes.items[i];
        claim *after = claim_after(e->pool, rest, codes->items[0].first, index == 0);
        if (claim_is_false(after))
            continue;
        size_t target = state_of(e, after);
        add_edge(e->c, &e->made->states.items[index], codes, target);
    }
}

static index_list *find_sources(compiler *c, const automaton *self) {
    index_list *sources = compiler_allocate(c, self->states.count, sizeof *sources);
    for (size_t i = 0; i < self->states.count; i++)
        for (size_t j = 0; j < self->states.items[i].edges.count; j++)
            LIST_PUSH(c, sources[self->states.items[i].edges.items[j].target], i);
    return sources;
}

static void measure_shortest(compiler *c, automaton *self, const index_list *sources) {
    automaton_state *states = self->states.items;
    index_list queue = {0};
    for (size_t i = 0; i < self->states.count; i++)
        if (states[i].accepts) {
            states[i].left.min = 0;
            LIST_PUSH(c, queue, i);
        }
    for (size_t i = 0; i < queue.count; i++)
        for (size_t at = queue.items[i], j = 0; j < sources[at].count; j++) {
            size_t source = sources[at].items[j];
            if (states[source].left.min != UNBOUNDED)
                continue;
            states[source].left.min = states[at].left.min + 1;
            LIST_PUSH(c, queue, source);
        }
}

static void drop_dead_ends(automaton *self) {
    for (size_t i = 0; i < self->states.count; i++) {
        automaton_state *state = &self->states.items[i];
        size_t kept = 0;
        for (size_t j = 0; j < state->edges.count; j++)
            if (self->states.items[state->edges.items[j].target].left.min != UNBOUNDED) {
                code_set_tidy(&state->edges.items[j].codes);
                state->edges.items[kept++] = state->edges.items[j];
            }
        state->edges.count = kept;
    }
}

// A state is measured once all its targets are, so those that reach a cycle stay unbounded.
static void measure_longest(compiler *c, automaton *self, const index_list *sources) {
    automaton_state *states = self->states.items;
    size_t *measured = compiler_allocate(c, self->states.count, sizeof *measured);
    index_list queue = {0};
    for (size_t i = 0; i < self->states.count; i++)
        if (states[i].accepts && !states[i].edges.count) {
            states[i].left.max = 0;
            LIST_PUSH(c, queue, i);
        }
    for (size_t i = 0; i < queue.count; i++)
        for (size_t at = queue.items[i], j = 0; j < sources[at].count; j++) {
            size_t source = sources[at].items[j];
            if (++measured[source] < states[source].edges.count)
                continue;
            states[source].left.max = states[at].left.max + 1; // the queue is in order of length
            LIST_PUSH(c, queue, source);
        }
}

static const char *build_automaton(compiler *c, automaton *self) {
    pattern_tree tree = pattern_read(c, self->pattern);
    if (tree.problem)
        return tree.problem;
    self->is_anchored = pattern_is_anchored(tree.root);
    explorer e = {c, self, claim_pool_new(c), find_classes(c, &tree)};
    add_state(&e, claim_of_pattern(e.pool, tree.root));
    for (size_t i = 0; i < e.claims.count; i++) {
        explore(&e, i);
        if (e.claims.count > MAX_STATES || claim_pool_is_spent(e.pool))
            return "it needs too many states";
    }
    const index_list *sources = find_sources(c, self);
    measure_shortest(c, self, sources);
    drop_dead_ends(self);
    measure_longest(c, self, sources);
    return NULL;
}

const automaton *automaton_of(compiler *c, const char *pattern) {
    void **slot = memo_slot(c, &c->automata, pattern, strlen(pattern));
    if (!*slot) {
        automaton *self = *slot = compiler_copy(c, &(automaton){pattern}, sizeof *self);
        self->problem = build_automaton(c, self);
    }
    return *slot;
}

bool automaton_is_empty(const automaton *self) {
    return self->states.items[0].left.min == UNBOUNDED;
}

bool automaton_accepts(compiler *c, const automaton *self, const char *text, size_t length) {
    const automaton_state *state = self->states.items;
    for (size_t at = 0; at < length;) {
        int32_t code;
        at += utf8_decode(text + at, length - at, &code);
        size_t i = 0;
        while (i < state->edges.count && !code_set_has(&state->edges.items[i].codes, code))
            i++;
        compiler_spend(c, i + 1);
        if (i == state->edges.count)
            return false;
        state = &self->states.items[state->edges.items[i].target];
    }
    return state->accepts;
}
