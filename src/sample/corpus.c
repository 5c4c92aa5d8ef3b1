// One table maps the hashes of short and of long runs to the position after their latest copy.
#include "sample/corpus.h"

#include <stdlib.h>

#include "base/mix.h"

enum { LONG_RUN = 4, ENTRIES_PER_TOKEN = 4, MIN_CAPACITY = 4 * CORPUS_MAX_MATCH };

typedef struct corpus_entry {
    uint32_t check; // the rest of the hash, which keeps keys apart
    uint32_t next;
} corpus_entry;

bool corpus_init(corpus *self, int32_t capacity) {
    *self = (corpus){.capacity = MIN_CAPACITY};
    while (self->capacity < (uint32_t)capacity + CORPUS_MAX_MATCH)
        self->capacity *= 2;
    self->tokens = calloc(self->capacity, sizeof *self->tokens);
    self->entries = calloc((size_t)self->capacity * ENTRIES_PER_TOKEN, sizeof *self->entries);
    return self->tokens && self->entries;
}

void corpus_free(corpus *self) {
    free(self->tokens);
    free(self->entries);
}

static int32_t token_at(const corpus *self, uint32_t position) {
    return self->tokens[position & (self->capacity - 1)];
}

static corpus_entry *entry_of(const corpus *self, uint64_t hash) {
    return &self->entries[hash & ((size_t)self->capacity * ENTRIES_PER_TOKEN - 1)];
}

// Whether the position, and the tokens that a match may look back over, are in the ring.
static bool holds(const corpus *self, uint32_t position) {
    return self->end - position - 1 < self->capacity - CORPUS_MAX_MATCH;
}

// A run is entered only once a token follows it, so a text never finds its own end.
void corpus_add(corpus *self, uint64_t key, int32_t token) {
    uint64_t hash = key;
    for (uint32_t back = 1; token >= 0 && back <= LONG_RUN; back++) {
        hash = mix_hash(hash, (uint64_t)token_at(self, self->end - back));
        if (back == CORPUS_MIN_MATCH || back == LONG_RUN)
            *entry_of(self, hash) = (corpus_entry){(uint32_t)(hash >> 32), self->end};
    }
    self->tokens[self->end++ & (self->capacity - 1)] = token;
}

void corpus_add_all(corpus *self, uint64_t key, const corpus *other) {
    for (uint32_t at = other->end - MIN(other->end, other->capacity); at != other->end; at++)
        corpus_add(self, key, token_at(other, at));
    corpus_add(self, key, CORPUS_BREAK);
}

corpus_match corpus_find(const corpus *self, uint64_t key, const int32_t *text, int32_t length) {
    corpus_match best = {0};
    uint64_t hash = key;
    for (int32_t back = 1; back <= MIN(LONG_RUN, length); back++) {
        hash = mix_hash(hash, (uint64_t)text[length - back]);
        if (back != CORPUS_MIN_MATCH && back != LONG_RUN)
            continue;
        corpus_entry found = *entry_of(self, hash);
        if (found.check == (uint32_t)(hash >> 32) && holds(self, found.next))
            best = (corpus_match){self, found.next, 0};
    }
    while (best.source && best.length < MIN(CORPUS_MAX_MATCH, length) &&
           token_at(self, best.next - 1 - best.length) == text[length - 1 - best.length])
        best.length++;
    return best.length >= CORPUS_MIN_MATCH ? best : (corpus_match){0};
}

int32_t corpus_token(corpus_match place, int32_t ahead) {
    uint32_t position = place.next + (uint32_t)ahead;
    return place.source && holds(place.source, position) ? token_at(place.source, position)
                                                         : CORPUS_BREAK;
}
