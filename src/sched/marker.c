#include "sched/marker.h"

static int32_t shared_start(const sequence *a, const sequence *b, int32_t most) {
    enum { STRIDE = 64 };
    int32_t count = 0;
    while (count + STRIDE <= most &&
           memcmp(a->tokens + count, b->tokens + count, STRIDE * sizeof *a->tokens) == 0)
        count += STRIDE;
    while (count < most && a->tokens[count] == b->tokens[count])
        count++;
    return count;
}

// Images can take minutes to encode, so one that has all its own does not wait for another's.
static bool is_worth_awaiting(const sequence *older, const sequence *line) {
    return older->state == SEQUENCE_RUNNING && !older->table.shifted &&
           (!sequence_is_unready(older) || sequence_is_unready(line));
}

static bool can_lead(const sequence *older, const sequence *line) {
    return is_worth_awaiting(older, line) && older->table.root == line->table.root &&
           older->marks.count < MAX_MARKS && older->table.length >= line->table.length;
}

// Only an older sequence leads, so that no two wait for each other.
static void choose_leader(const sequence_queue *running, sequence *line, int32_t least) {
    int32_t to_beat = line->table.length + least - 1;
    for (sequence *older = TAILQ_FIRST(running); older != line; older = TAILQ_NEXT(older, link)) {
        int32_t most = MIN(older->length, line->length - 1);
        if (most <= MAX(to_beat, older->table.length) || !can_lead(older, line))
            continue;
        int32_t shared = shared_start(older, line, most);
        if (shared > MAX(to_beat, older->table.length)) {
            line->leader = older;
            line->shared_length = to_beat = shared;
        }
    }
}

void marker_place(cache *pool, const sequence_queue *running, sequence *line, int32_t least) {
    line->leader = NULL;
    line->shared_length = 0;
    if (!cache_needs_marks(pool) || line->recompute || line->table.shifted)
        return;
    cache_refresh(pool, &line->table, &line->marks);
    choose_leader(running, line, least);
    if (line->leader) {
        marks_add(&line->leader->marks, line->shared_length);
        return;
    }
    int32_t parting = cache_match(pool, &line->table, line->tokens, line->length - 1);
    if (parting >= line->table.length + least)
        marks_add(&line->marks, parting);
}

bool marker_is_waiting(const sequence *line) {
    const sequence *leader = line->leader;
    return leader && is_worth_awaiting(leader, line) && leader->table.length < line->shared_length;
}

// A long reply must not leave its prompt's marks as the oldest things in the cache.
void marker_leave(cache *pool, const sequence_queue *running, sequence *line) {
    if (!cache_needs_marks(pool))
        return;
    cache_settle(pool, &line->table, &line->marks);
    cache_refresh(pool, &line->table, &line->marks);
    sequence *other;
    TAILQ_FOREACH (other, running, link)
        if (other->leader == line)
            other->leader = NULL;
}
