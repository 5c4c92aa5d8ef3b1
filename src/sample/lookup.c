#include "sample/lookup.h"

enum { EARLIER_TOKENS = 250000, REPLY_TOKENS = 4000 };

static const struct {
    int32_t least_length;
    float prior;
} GRADES[LOOKUP_GRADES] = {
    {0, 0.15F}, {3, 0.3F}, {4, 0.45F}, {5, 0.55F}, {7, 0.7F}, {10, 0.8F}, {CORPUS_MAX_MATCH, 0.9F}};

bool lookup_memory_init(lookup_memory *self) {
    *self = (lookup_memory){0};
    return corpus_init(&self->replies, EARLIER_TOKENS);
}

void lookup_memory_free(lookup_memory *self) {
    corpus_free(&self->replies);
}

bool lookup_init(lookup *self, const corpus *prompt, int32_t most_tokens, uint64_t key,
                 bool reads_earlier) {
    *self = (lookup){.prompt = prompt, .key = key, .reads_earlier = reads_earlier};
    return corpus_init(&self->reply, MIN(most_tokens, REPLY_TOKENS));
}

void lookup_free(lookup *self) {
    corpus_free(&self->reply);
}

static int grade_of(int32_t length) {
    int grade = LOOKUP_GRADES - 1;
    while (length < GRADES[grade].least_length)
        grade--;
    return grade;
}

// Moves on if the guess was right, and otherwise gives the match up.
static void score_guess(lookup *self, lookup_memory *shared, int32_t token) {
    int32_t guess = lookup_token(self, 0);
    int grade = grade_of(self->best.length);
    if (guess >= 0) {
        odds_note(&self->seen.of[self->source][grade], guess == token, ODDS_SEQUENCE_MEMORY);
        odds_note(&shared->seen.of[self->source][grade], guess == token, ODDS_ENGINE_MEMORY);
    }
    self->best.next++;
    self->best.length = MIN(self->best.length + 1, CORPUS_MAX_MATCH);
    if (guess != token || lookup_token(self, 0) < 0)
        self->best = (corpus_match){0};
}

static void consider(lookup *self, int source, corpus_match found) {
    if (found.length <= self->best.length)
        return;
    self->best = found;
    self->source = source;
}

void lookup_advance(lookup *self, lookup_memory *shared, const int32_t *tokens, int32_t length) {
    corpus_add(&self->reply, 0, tokens[length - 1]);
    score_guess(self, shared, tokens[length - 1]);
    if (self->best.length == CORPUS_MAX_MATCH)
        return;
    consider(self, LOOKUP_REPLY, corpus_find(&self->reply, 0, tokens, length));
    consider(self, LOOKUP_PROMPT, corpus_find(self->prompt, 0, tokens, length));
    if (self->reads_earlier)
        consider(self, LOOKUP_EARLIER, corpus_find(&shared->replies, self->key, tokens, length));
}

void lookup_finish(const lookup *self, lookup_memory *shared) {
    corpus_add_all(&shared->replies, self->key, &self->reply);
}

int32_t lookup_token(const lookup *self, int32_t ahead) {
    return corpus_token(self->best, ahead);
}

float lookup_chance(const lookup *self, const lookup_memory *shared, int32_t ahead) {
    if (lookup_token(self, ahead) < 0)
        return 0;
    int grade = grade_of(self->best.length + ahead);
    float usual = odds_chance(shared->seen.of[self->source][grade], GRADES[grade].prior);
    return odds_chance(self->seen.of[self->source][grade], usual);
}
