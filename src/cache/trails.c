// A search takes the start that a prompt shares with a trail, and then looks further along the
// trail for the prompt's next tokens. Only a few trails are tried, so that its cost does not grow
// with their number: the newest, and those that last had the landmarks near the prompt's end. A
// landmark is a short run of tokens with a rare kind of hash, so equal texts have the same ones.
#include "cache/trails.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "base/mix.h"

enum { LOST_TOKEN = -1 };
enum { LANDMARK_TOKENS = 8, LANDMARK_SPACING = 8, MOST_SIGNPOSTS = 1 << 20 };
enum { NEWEST_TRIED = 16, MOST_TRIED = 32 };

typedef struct trail {
    TAILQ_ENTRY(trail) link;
    int64_t checked_at; // on the cache's clock
    page_table table;
    int32_t *tokens;
    uint32_t *signposts; // that it set
    int32_t signpost_count;
    kv_run runs[]; // and then the tokens and signposts
} trail;

typedef TAILQ_HEAD(trail_queue, trail) trail_queue;

struct trails {
    const cache *pool;
    trail_queue newest_first;
    int64_t tokens_left; // of the budget
    trail **signposts;   // by a landmark's hash, the last trail that had it
    size_t signpost_count;
    int32_t *borders; // of the pattern being searched for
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
    self->signpost_count = (size_t)MIN(token_budget / LANDMARK_SPACING + 1, MOST_SIGNPOSTS);
    self->signposts = calloc(self->signpost_count, sizeof(trail *));
    if (self->signposts)
        return self;
    free(self);
    return NULL;
}

void trails_free(trails *self) {
    if (!self)
        return;
    for (trail *next, *old = TAILQ_FIRST(&self->newest_first); old; old = next) {
        next = TAILQ_NEXT(old, link);
        free(old);
    }
    free(self->signposts);
    free(self->borders);
    free(self);
}

// Whether a landmark ends just before `end`, and if so which signpost is its.
static bool find_landmark(const trails *self, uint64_t root, const int32_t *end,
                          uint32_t *signpost) {
    uint64_t words[LANDMARK_TOKENS / 2], sum = root;
    memcpy(words, end - LANDMARK_TOKENS, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        sum = sum * 0x100000001B3 + words[i];
    uint64_t hash = mix_hash(0, sum);
    if (hash % LANDMARK_SPACING != 0)
        return false;
    *signpost = (uint32_t)(hash / LANDMARK_SPACING % self->signpost_count);
    return true;
}

static int32_t most_signposts(int32_t length) {
    return 2 * length / LANDMARK_SPACING;
}

static void set_signposts(trails *self, trail *path) {
    for (int32_t end = path->table.length;
         end >= LANDMARK_TOKENS && path->signpost_count < most_signposts(path->table.length);
         end--) {
        uint32_t *next = &path->signposts[path->signpost_count];
        if (find_landmark(self, path->table.root, path->tokens + end, next)) {
            self->signposts[*next] = path;
            path->signpost_count++;
        }
    }
}

static void forget(trails *self, trail *path) {
    for (int32_t i = 0; i < path->signpost_count; i++)
        if (self->signposts[path->signposts[i]] == path)
            self->signposts[path->signposts[i]] = NULL;
    self->tokens_left += path->table.length;
    TAILQ_REMOVE(&self->newest_first, path, link);
    free(path);
}

void trails_add(trails *self, const page_table *table, const int32_t *tokens) {
    size_t run_bytes = table->run_count * sizeof *table->runs;
    trail *added = malloc(sizeof *added + run_bytes + table->length * sizeof *tokens +
                          most_signposts(table->length) * sizeof *added->signposts);
    if (!added)
        return;
    *added = (trail){.checked_at = cache_clock(self->pool), .table = *table};
    added->table.runs = memcpy(added->runs, table->runs, run_bytes);
    added->tokens = memcpy(added->runs + table->run_count, tokens, table->length * sizeof *tokens);
    added->signposts = (uint32_t *)(added->tokens + table->length);
    set_signposts(self, added);
    TAILQ_INSERT_HEAD(&self->newest_first, added, link);
    self->tokens_left -= table->length;

    trail *oldest = TAILQ_LAST(&self->newest_first, trail_queue);
    while (self->tokens_left < 0 && oldest != added) {
        trail *newer = TAILQ_PREV(oldest, trail_queue, link);
        forget(self, oldest);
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

typedef struct shortlist {
    trail *paths[MOST_TRIED];
    int count;
} shortlist;

static void shortlist_add(shortlist *self, trail *path) {
    for (int i = 0; i < self->count; i++)
        if (self->paths[i] == path)
            return;
    self->paths[self->count++] = path;
}

static shortlist likely_trails(const trails *self, uint64_t root, const int32_t *tokens,
                               int32_t length) {
    shortlist likely = {0};
    for (trail *path = TAILQ_FIRST(&self->newest_first); path && likely.count < NEWEST_TRIED;
         path = TAILQ_NEXT(path, link))
        likely.paths[likely.count++] = path;
    for (int32_t end = length; end >= LANDMARK_TOKENS && likely.count < MOST_TRIED; end--) {
        uint32_t signpost;
        trail *path =
            find_landmark(self, root, tokens + end, &signpost) ? self->signposts[signpost] : NULL;
        if (path && path->table.root == root)
            shortlist_add(&likely, path);
    }
    return likely;
}

trail_match trails_find(trails *self, uint64_t root, const int32_t *tokens, int32_t length,
                        int32_t least) {
    trail_match best = {.cut.length = least - 1};
    if (length < least || !ARRAY_RESERVE(self->borders, self->border_capacity, (size_t)length))
        return best;
    shortlist likely = likely_trails(self, root, tokens, length);
    for (int i = 0; i < likely.count; i++) {
        trail *path = likely.paths[i];
        if (path->table.root != root || path->table.length <= best.cut.length)
            continue;
        mark_lost_tokens(self, path);
        table_cut cut = best_cut(self, path, tokens, length);
        if (cut.length > best.cut.length)
            best = (trail_match){&path->table, cut};
    }
    return best;
}
