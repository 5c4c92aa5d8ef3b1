// GBNF, and then a walk through it with masks, which must agree with the matcher about each token.
// A second walk, whose cache holds nothing, must meet the same masks.
#include <xxhash.h>

#include "base/mix.h"
#include "fuzz.h"
#include "grammar/masks.h"

enum { TOKENS = 448, FIRST_WORD = 256, FIRST_PLAIN_WORD = 320, MAX_BYTES = 100, STEPS = 10 };

static char spellings[TOKENS][MAX_BYTES];
static size_t lengths[TOKENS];

static const char *read_token(const void *user, int32_t token, size_t *length) {
    (void)user;
    *length = lengths[token];
    return spellings[token];
}

// The plain words begin alike, which makes a subtree that is large enough to be settled at once.
static void spell_word(int32_t token) {
    static const char *const parts[] = {"a",  "b", "c",  " ", "B", "é", "語", "😀",
                                        "1",  ",", "\"", "(", ")", "{", "}",  "\\",
                                        "\n", ":", "[",  "]", "-", ".", "0",  "\xE8"};
    bool is_plain = token >= FIRST_PLAIN_WORD;
    uint64_t count = 2 + mix_hash(1, token) % (token % 8 ? 4 : 22);
    char *end = stpcpy(spellings[token], is_plain ? "a" : "");
    for (uint64_t i = 0; i < count; i++)
        end = stpcpy(end, parts[mix_hash(token, i) % (is_plain ? 3 : COUNT_OF(parts))]);
    lengths[token] = end - spellings[token];
}

static const token_index *vocabulary(void) {
    static token_index *index;
    if (index)
        return index;
    for (int32_t token = 0; token < FIRST_WORD; token++)
        spellings[token][lengths[token]++] = (char)token;
    for (int32_t token = FIRST_WORD; token < TOKENS; token++)
        spell_word(token);
    index = token_index_new(TOKENS, read_token, NULL);
    FUZZ_REQUIRE(index);
    return index;
}

typedef struct walker {
    mask_cache *masks;
    matcher *place;
} walker;

static size_t dropped(int32_t token, bool drops_space) {
    return drops_space && spellings[token][0] == ' ';
}

// The judge is a matcher of its own, which may run out of work.
static void check_mask(const uint64_t *mask, matcher *judge, bool drops_space) {
    for (int32_t token = 0; token < TOKENS; token++) {
        size_t skipped = dropped(token, drops_space);
        bool fits = matcher_allows(judge, spellings[token] + skipped, lengths[token] - skipped);
        FUZZ_REQUIRE(fits == token_set_has(mask, token) || !matcher_check(judge, NULL));
    }
}

// -1 if there is none.
static int32_t pick(const uint64_t *mask, uint64_t seed) {
    int32_t chosen = -1;
    for (int32_t token = 0, allowed = 0; token < TOKENS; token++)
        if (token_set_has(mask, token) && mix_hash(seed, token) % ++allowed == 0)
            chosen = token;
    return chosen;
}

static void walk(walker warm, walker cold, matcher *judge, uint64_t seed) {
    for (int step = 0; step < STEPS; step++) {
        bool drops_space = step == 0 && seed % 2;
        brisk_error error = {0};
        const uint64_t *mask = mask_cache_get(warm.masks, warm.place, drops_space, &error);
        if (!fuzz_explained(mask, &error))
            return;
        const uint64_t *again = mask_cache_get(cold.masks, cold.place, drops_space, NULL);
        FUZZ_REQUIRE(!again || memcmp(mask, again, TOKENS / 8) == 0);
        check_mask(mask, judge, drops_space);
        int32_t token = pick(mask, mix_hash(seed, step));
        FUZZ_REQUIRE(token >= 0 || matcher_can_end(warm.place)); // there are no dead ends
        if (token < 0)
            return;
        size_t skipped = dropped(token, drops_space);
        matcher *all[] = {warm.place, cold.place, judge};
        for (size_t i = 0; i < COUNT_OF(all); i++)
            FUZZ_REQUIRE(
                matcher_advance(all[i], spellings[token] + skipped, lengths[token] - skipped) ||
                !matcher_check(all[i], NULL));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    brisk_error error = {0};
    grammar *rules = grammar_parse((const char *)data, size, &error);
    if (!fuzz_explained(rules, &error))
        return 0;
    walker warm = {mask_cache_new(rules, vocabulary(), 1 << 24), matcher_new(rules)};
    walker cold = {mask_cache_new(rules, vocabulary(), 0), matcher_new(rules)};
    matcher *judge = matcher_new(rules);
    FUZZ_REQUIRE(warm.masks && warm.place && cold.masks && cold.place && judge);
    walk(warm, cold, judge, XXH3_64bits(data, size));
    matcher_free(judge);
    matcher_free(warm.place);
    matcher_free(cold.place);
    mask_cache_free(warm.masks);
    mask_cache_free(cold.masks);
    grammar_free(rules);
    return 0;
}
