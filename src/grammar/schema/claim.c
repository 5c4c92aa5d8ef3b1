#include "grammar/schema/claim.h"

#include <stdlib.h>

enum { MAX_POOL_STEPS = 8 * 1000 * 1000, MAX_CLAIMS = 100 * 1000, MAX_CLAIM_DEPTH = 2000 };
enum { END_OF_TEXT = -1 };

typedef enum claim_kind {
    NEVER,
    ALWAYS,
    AT_END,
    AT_START,
    NEXT_IN,
    LOOP,
    NOT,
    ALL,
    ANY
} claim_kind;

struct claim {
    claim_kind kind;
    uint32_t id;
    const code_set *set;
    claim *inner; // for a LOOP, set last, since it leads back to the loop
    claim **members;
    size_t member_count;
    size_t reading; // the one that `after` is the answer to
    claim *after;
};

struct claim_pool {
    compiler *c;
    claim *never, *always, *at_end;
    memo_table singles, groups[2];
    LIST_OF(claim *) stack; // the members of the groups being formed
    uint32_t count;
    size_t steps, depth, reading;
    int32_t code;
    bool at_start;
};

// What follows a part of a pattern, by whether anything has been read since the innermost repeat
// came round. A round that reads nothing gets NEVER, so no claim is its own member.
typedef struct sequel {
    claim *moved, *stayed;
} sequel;

bool claim_pool_is_spent(const claim_pool *pool) {
    return pool->steps > MAX_POOL_STEPS || pool->count > MAX_CLAIMS;
}

static bool spend(claim_pool *pool, size_t steps) {
    compiler_spend(pool->c, steps);
    pool->steps += pool->depth > MAX_CLAIM_DEPTH ? MAX_POOL_STEPS : steps;
    return !claim_pool_is_spent(pool);
}

static claim *new_claim(claim_pool *pool, claim value) {
    value.id = pool->count++;
    return compiler_copy(pool->c, &value, sizeof value);
}

claim_pool *claim_pool_new(compiler *c) {
    claim_pool *pool = compiler_copy(c, &(claim_pool){c}, sizeof *pool);
    pool->never = new_claim(pool, (claim){NEVER});
    pool->always = new_claim(pool, (claim){ALWAYS});
    pool->at_end = new_claim(pool, (claim){AT_END});
    return pool;
}

static claim *wrap(claim_pool *pool, claim_kind kind, const code_set *set, claim *inner) {
    if (inner == pool->never)
        return kind == NOT ? pool->always : inner;
    if (kind == NOT && inner == pool->always)
        return pool->never;
    uintptr_t key[] = {kind, (uintptr_t)set, inner->id};
    void **slot = memo_slot(pool->c, &pool->singles, key, sizeof key);
    if (!*slot)
        *slot = new_claim(pool, (claim){kind, .set = set, .inner = inner});
    return *slot;
}

static void push_member(claim_pool *pool, claim_kind kind, claim *member) {
    if (member->kind == kind)
        for (size_t i = 0; i < member->member_count; i++)
            LIST_PUSH(pool->c, pool->stack, member->members[i]);
    else if (member != (kind == ALL ? pool->always : pool->never))
        LIST_PUSH(pool->c, pool->stack, member);
}

static int compare_claims(const void *a, const void *b) {
    return (int)(*(claim *const *)a)->id - (int)(*(claim *const *)b)->id;
}

static size_t sort_distinct(claim **members, size_t count) {
    qsort(members, count, sizeof(claim *), compare_claims);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (members[i] != members[kept - 1])
            members[kept++] = members[i];
    return kept;
}

// Forms a group of the members pushed since `base`.
static claim *pop_group(claim_pool *pool, claim_kind kind, size_t base) {
    size_t count = pool->stack.count - base;
    pool->stack.count = base;
    if (count == 0 || !spend(pool, 2 * count))
        return kind == ALL ? pool->always : pool->never;
    claim **members = pool->stack.items + base;
    count = sort_distinct(members, count);
    // NEVER and ALWAYS sort first, and one that was pushed decides the group.
    if (count == 1 || members[0]->kind <= ALWAYS)
        return members[0];
    size_t size = count * sizeof(claim *);
    void **slot = memo_slot(pool->c, &pool->groups[kind == ALL], members, size);
    if (!*slot)
        *slot = new_claim(pool, (claim){kind, .members = compiler_copy(pool->c, members, size),
                                        .member_count = count});
    return *slot;
}

static claim *join(claim_pool *pool, claim_kind kind, claim *a, claim *b) {
    size_t base = pool->stack.count;
    push_member(pool, kind, a);
    push_member(pool, kind, b);
    return pop_group(pool, kind, base);
}

static claim *build(claim_pool *pool, const pattern_part *part, sequel next);

static sequel prepend(claim_pool *pool, const pattern_part *part, sequel next) {
    claim *moved = build(pool, part, (sequel){next.moved, next.moved});
    return (sequel){moved, next.stayed == next.moved ? moved : build(pool, part, next)};
}

static sequel prepend_optional_rounds(claim_pool *pool, const pattern_part *body, int64_t rounds,
                                      sequel next) {
    claim *entry = next.moved, *round = pool->never;
    if (rounds == UNBOUNDED) {
        entry = new_claim(pool, (claim){LOOP});
        round = build(pool, body, (sequel){entry, pool->never});
        entry->inner = join(pool, ANY, next.moved, round);
    } else {
        for (int64_t i = 0; i < rounds && spend(pool, 1); i++) {
            round = build(pool, body, (sequel){entry, pool->never});
            entry = join(pool, ANY, next.moved, round);
        }
    }
    return (sequel){entry, next.stayed == next.moved ? entry : join(pool, ANY, next.stayed, round)};
}

static claim *build_repeat(claim_pool *pool, const pattern_part *part, sequel next) {
    const pattern_part *body = part->parts.items[0];
    count_range times = part->times;
    int64_t optional = times.max == UNBOUNDED ? UNBOUNDED : times.max - times.min;
    next = prepend_optional_rounds(pool, body, optional, next);
    for (int64_t i = 0; i < times.min && spend(pool, 1); i++)
        next = prepend(pool, body, next);
    return next.stayed;
}

static claim *build_choice(claim_pool *pool, const pattern_part *part, sequel next) {
    size_t base = pool->stack.count;
    for (size_t i = 0; i < part->parts.count; i++)
        push_member(pool, ANY, build(pool, part->parts.items[i], next));
    return pop_group(pool, ANY, base);
}

static claim *build_lookahead(claim_pool *pool, const pattern_part *part, sequel next) {
    claim *seen = build(pool, part->parts.items[0], (sequel){pool->always, pool->always});
    if (part->kind == PATTERN_NOT_AHEAD)
        seen = wrap(pool, NOT, NULL, seen);
    return join(pool, ALL, seen, next.stayed);
}

static claim *build(claim_pool *pool, const pattern_part *part, sequel next) {
    if (!spend(pool, 1))
        return pool->never;
    switch (part->kind) {
    case PATTERN_SET:
        return wrap(pool, NEXT_IN, part->set, next.moved);
    case PATTERN_SEQUENCE:
        for (size_t i = part->parts.count; i-- > 1;)
            next = prepend(pool, part->parts.items[i], next);
        return part->parts.count ? build(pool, part->parts.items[0], next) : next.stayed;
    case PATTERN_CHOICE:
        return build_choice(pool, part, next);
    case PATTERN_REPEAT:
        return build_repeat(pool, part, next);
    case PATTERN_START:
        return wrap(pool, AT_START, NULL, next.stayed);
    case PATTERN_END:
        return join(pool, ALL, pool->at_end, next.stayed);
    default:
        return build_lookahead(pool, part, next);
    }
}

claim *claim_of_pattern(claim_pool *pool, const pattern_part *pattern) {
    claim *here = build(pool, pattern, (sequel){pool->always, pool->always});
    if (pattern_is_anchored(pattern))
        return here;
    claim *somewhere = new_claim(pool, (claim){LOOP});
    code_set nothing = {0}, anything = code_set_invert(pool->c, &nothing);
    const code_set *kept = compiler_copy(pool->c, &anything, sizeof anything);
    somewhere->inner = join(pool, ANY, here, wrap(pool, NEXT_IN, kept, somewhere));
    return somewhere;
}

static claim *advance(claim_pool *pool, claim *self);

static claim *advance_group(claim_pool *pool, const claim *self) {
    size_t base = pool->stack.count;
    for (size_t i = 0; i < self->member_count; i++)
        push_member(pool, self->kind, advance(pool, self->members[i]));
    return pop_group(pool, self->kind, base);
}

static claim *advance_afresh(claim_pool *pool, claim *self) {
    switch (self->kind) {
    case AT_END:
        return pool->code == END_OF_TEXT ? pool->always : pool->never;
    case AT_START:
        return pool->at_start ? advance(pool, self->inner) : pool->never;
    case NEXT_IN:
        return code_set_has(self->set, pool->code) ? self->inner : pool->never;
    case LOOP:
        return advance(pool, self->inner);
    case NOT:
        return wrap(pool, NOT, NULL, advance(pool, self->inner));
    case ALL:
    case ANY:
        return advance_group(pool, self);
    default:
        return self;
    }
}

static claim *advance(claim_pool *pool, claim *self) {
    if (!spend(pool, 1))
        return pool->never;
    if (self->reading != pool->reading) {
        pool->depth++;
        self->after = advance_afresh(pool, self);
        self->reading = pool->reading;
        pool->depth--;
    }
    return self->after;
}

claim *claim_after(claim_pool *pool, claim *before, int32_t code, bool at_start) {
    pool->reading++;
    pool->code = code;
    pool->at_start = at_start;
    return advance(pool, before);
}

bool claim_holds_at_end(claim_pool *pool, claim *self, bool at_start) {
    return claim_after(pool, self, END_OF_TEXT, at_start) == pool->always;
}

bool claim_is_false(const claim *self) {
    return self->kind == NEVER;
}
