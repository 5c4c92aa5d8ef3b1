// Moving a set of stacks past a byte. Rules that were under way go first, and may return. Then
// each rule that is called is entered once, for all its callers together. It never returns in the
// same step, as its callers also go on without it if it can match nothing, so empty loops end.
#include "grammar/stacks.h"

// ---- Calls, in a heap with the highest rule on top; `node` holds the rule ----

static void push_call(stack_store *self, int32_t rule, stack_set callers) {
    frame call = {rule, 0, callers};
    stacks_add(self, &self->calls, call);
    if (self->fault)
        return;
    frame *heap = self->calls.items;
    size_t at = self->calls.count - 1;
    for (; at > 0 && heap[(at - 1) / 2].node < rule; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = call;
}

static frame pop_call(frame_list *calls) {
    frame *heap = calls->items;
    frame top = heap[0], last = heap[--calls->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < calls->count; at = child) {
        child += child + 1 < calls->count && heap[child + 1].node > heap[child].node;
        if (heap[child].node <= last.node)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

// A call that ends a rule leaves no frame, so right recursion runs in constant space.
static void call(stack_store *self, int32_t rule, frame resume) {
    if (resume.node == RETURN_NODE) {
        push_call(self, rule, resume.below);
        return;
    }
    size_t start = self->pending.count;
    stacks_add(self, &self->pending, resume);
    push_call(self, rule, stacks_make(self, start, false));
}

// ---- Following nodes up to those that read ----

static void go_to(stack_store *self, int32_t node, stack_set below) {
    stacks_add(self, &self->waiting, (frame){node, 0, below});
}

static bool is_new(stack_store *self, frame place) {
    uint64_t key = memo_key(place.node, place.below);
    if (memo_get(&self->seen, key) != MEMO_ABSENT)
        return false;
    if (!memo_put(&self->seen, key, 0))
        stacks_fail(self, STACKS_NO_MEMORY);
    return true;
}

static void visit(stack_store *self, frame place) {
    const grammar_node *node = &self->rules->nodes[place.node];
    if (node->kind == NODE_BYTE) {
        stacks_add(self, &self->pending, place);
        return;
    }
    if (node->kind == NODE_FORK || place.repeats >= node->least)
        go_to(self, node->next, place.below);
    if (node->kind == NODE_FORK) {
        go_to(self, node->other, place.below);
    } else if (node->kind == NODE_CALL) {
        call(self, node->other, (frame){node->next, 0, place.below});
    } else if (place.repeats < node->most) {
        place.repeats += node->most != UNBOUNDED || place.repeats < node->least;
        call(self, node->other, place);
    }
}

// Returns whether the outermost rule has ended.
static bool visit_waiting(stack_store *self, bool may_return) {
    bool ended = false;
    while (self->waiting.count > 0 && !self->fault) {
        frame place = self->waiting.items[--self->waiting.count];
        if (place.repeats == 0 && !is_new(self, place))
            continue;
        if (place.node != RETURN_NODE) {
            visit(self, place);
        } else if (may_return) {
            set_record callers = self->sets[place.below];
            ended |= callers.has_empty;
            for (uint32_t i = 0; i < callers.count; i++)
                stacks_add(self, &self->waiting, self->frames.items[callers.first + i]);
        }
    }
    return ended;
}

static void enter_highest_rule(stack_store *self) {
    int32_t rule = self->calls.items[0].node;
    size_t start = self->pending.count;
    while (self->calls.count > 0 && self->calls.items[0].node == rule)
        stacks_add(self, &self->pending, pop_call(&self->calls));
    go_to(self, self->rules->entries[rule], stacks_unite_below(self, start));
    visit_waiting(self, false);
}

static stack_set settle(stack_store *self) {
    memo_clear(&self->seen);
    bool ended = visit_waiting(self, true);
    while (self->calls.count > 0 && !self->fault)
        enter_highest_rule(self);
    return stacks_make(self, 0, ended);
}

stack_set stacks_start(stack_store *self) {
    go_to(self, START_NODE, EMPTY_STACK);
    return settle(self);
}

stack_set stacks_step(stack_store *self, stack_set set, uint8_t byte, byte_set *alike) {
    enum { TESTS_PER_WORK = 8 };
    set_record tops = self->sets[set];
    byte_set same = {{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    stacks_spend(self, tops.count / TESTS_PER_WORK);
    for (uint32_t i = 0; i < tops.count && !self->fault; i++) {
        frame top = self->frames.items[tops.first + i];
        const grammar_node *node = &self->rules->nodes[top.node];
        const byte_set *wanted = &self->rules->sets[node->other];
        bool matches = byte_set_has(wanted, byte);
        if (matches)
            go_to(self, node->next, top.below);
        for (size_t word = 0; word < COUNT_OF(same.words); word++)
            same.words[word] &= matches ? wanted->words[word] : ~wanted->words[word];
    }
    if (alike)
        *alike = same;
    return settle(self);
}
