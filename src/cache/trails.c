// A search takes the start that a prompt shares with a trail, and then looks further along the
// trail for the prompt's next tokens. It is linear in the trails' tokens.
#include "cache/trails.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/buffer.h"

enum { LOST_TOKEN = -1 };

typedef struct trail {
    TAILQ_ENTRY(trail) link;
    int64_t checked_at; // on the cache's clock
    page_table table;
    int32_t *tokens;
    kv_run runs[]; // and then the tokens
} trail;

typedef TAILQ_HEAD(trail_queue, trail) trail_queue;

struct trails {
    const cache *pool;
    trail_queue newest_first;
    int64_t tokens_left; // of the budget
    int32_t *borders;    // of the pattern being searched for
    size_t border_capacity;
};

typedef struct occurrence {
    int32_t start;
    int32_t length;
} occurrence;

trails *trails_new(const cache *pool, int64_t token_budget) {
    trails *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (trails){.pool = pool, .tokens_left = token_budget};
    TAILQ_INIT(&self->newest_first);
    return self;
}

void trails_free(trails *self) {
    if (!self)
        return;
    for (trail *next, *old = TAILQ_FIRST(&self->newest_first); old; old = next) {
        next = TAILQ_NEXT(old, link);
        free(old);
    }
    free(self->borders);
    free(self);
}

void trails_add(trails *self, const page_table *table, const int32_t *tokens) {
    size_t run_bytes = table->run_count * sizeof *table->runs;
    trail *added = malloc(sizeof *added + run_bytes + table->length * sizeof *tokens);
    if (!added)
        return;
    *added = (trail){.checked_at = cache_clock(self->pool), .table = *table};
    added->table.runs = memcpy(added->runs, table->runs, run_bytes);
    added->tokens = memcpy(added->runs + table->run_count, tokens, table->length * sizeof *tokens);
    TAILQ_INSERT_HEAD(&self->newest_first, added, link);
    self->tokens_left -= table->length;

    trail *oldest = TAILQ_LAST(&self->newest_first, trail_queue);
    while (self->tokens_left < 0 && oldest != added) {
        trail *newer = TAILQ_PREV(oldest, trail_queue, link);
        self->tokens_left += oldest->table.length;
        TAILQ_REMOVE(&self->newest_first, oldest, link);
        free(oldest);
        oldest = newer;
    }
}

// ---- Searching ----

static void mark_lost_tokens(const trails *self, trail *path) {
    int32_t *tokens = path->tokens;
    for (const kv_run *run = path->runs; run < path->runs + path->table.run_count; run++) {
        if (cache_page_changed_at(self->pool, run->page) > path->checked_at)
            for (int32_t i = 0; i < run->length; i++)
                tokens[i] = LOST_TOKEN;
        tokens += run->length;
    }
    path->checked_at = cache_clock(self->pool);
}

// How much of the pattern's start is matched after one more token (Knuth, Morris and Pratt).
static int32_t extend(const int32_t *pattern, const int32_t *borders, int32_t matched,
                      int32_t token) {
    while (matched > 0 && pattern[matched] != token)
        matched = borders[matched - 1];
    return matched + (pattern[matched] == token);
}

// The longest start of the pattern that the text has anywhere.
static occurrence find_longest(int32_t *borders, const int32_t *pattern, int32_t pattern_length,
                               const int32_t *text, int32_t text_length) {
    occurrence best = {0};
    int32_t matched = 0;
    for (int32_t i = 0; i < text_length && best.length < pattern_length; i++) {
        matched = extend(pattern, borders, matched, text[i]);
        if (matched <= best.length)
            continue;
        // Borders are worked out only as far as the pattern has matched.
        borders[matched - 1] =
            matched > 1 ? extend(pattern, borders, borders[matched - 2], text[i]) : 0;
        best = (occurrence){i + 1 - matched, matched};
    }
    return best;
}

static table_cut best_cut(const trails *self, const trail *path, const int32_t *tokens,
                          int32_t length) {
    int32_t shared = 0;
    while (shared < MIN(length, path->table.length) && tokens[shared] == path->tokens[shared])
        shared++;
    // Models lean on their first token, so a cut that loses it is of no use.
    occurrence rest = {0};
    if (shared > 0)
        rest = find_longest(self->borders, tokens + shared, length - shared, path->tokens + shared,
                            path->table.length - shared);
    table_cut cut = {.from = shared, .count = rest.start, .length = shared + rest.length};
    // Turns begin alike, so the shared start may pass the last cut. Going back to that one, where
    // the tokens allow, keeps seams from piling up.
    int32_t seam = page_table_unmoved(&path->table);
    while (cut.count > 0 && cut.from > seam &&
           path->tokens[cut.from - 1] == path->tokens[cut.from - 1 + cut.count])
        cut.from--;
    return cut;
}

trail_match trails_find(trails *self, uint64_t root, const int32_t *tokens, int32_t length,
                        int32_t least) {
    trail_match best = {.cut.length = least - 1};
    if (length < least || !ARRAY_RESERVE(self->borders, self->border_capacity, (size_t)length))
        return best;
    trail *path;
    TAILQ_FOREACH (path, &self->newest_first, link) {
        if (path->table.root != root || path->table.length <= best.cut.length)
            continue;
        mark_lost_tokens(self, path);
        table_cut cut = best_cut(self, path, tokens, length);
        if (cut.length > best.cut.length)
            best = (trail_match){&path->table, cut};
    }
    return best;
}
