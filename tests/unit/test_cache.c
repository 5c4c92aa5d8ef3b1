// Reuse, copy on write and eviction, on pages of four tokens.
#include "cache/cache.h"
#include "cache/trails.h"
#include "support/check.h"

enum { PAGE = 4, LONGEST = 32 };

typedef struct line {
    int32_t tokens[LONGEST];
    kv_run runs[LONGEST / PAGE];
    page_table table;
    int32_t reused;
    page_copy copy;
    int32_t copy_count;
} line;

// Each letter is a token.
static int32_t spell(line *out, const char *letters) {
    *out = (line){.table.runs = out->runs};
    int32_t length = (int32_t)strlen(letters);
    for (int32_t i = 0; i < length; i++)
        out->tokens[i] = (unsigned char)letters[i];
    return length;
}

static void hold(cache *pool, line *out, const char *letters) {
    int32_t length = spell(out, letters);
    cache_reuse(pool, &out->table, out->tokens, length);
    out->reused = out->table.length;
    copy_list copies = {.items = &out->copy};
    cache_append(pool, &out->table, out->tokens, length, &copies);
    out->copy_count = copies.count;
}

static void store(cache *pool, const char *letters) {
    line passing;
    hold(pool, &passing, letters);
    assert_int_equal(passing.table.length, strlen(letters));
    cache_release(pool, &passing.table);
}

static int32_t cached(const cache *pool, const char *letters) {
    line probe;
    int32_t length = spell(&probe, letters);
    return cache_match(pool, &probe.table, probe.tokens, length);
}

static void reuse_is_exact_to_the_token(void **state) {
    (void)state;
    cache *pool = cache_new(16, PAGE);
    store(pool, "abcdefghij");
    store(pool, "abcdeXYZ12");
    store(pool, "abQ");
    assert_int_equal(cached(pool, "abcdefghijk"), 10);
    assert_int_equal(cached(pool, "abcdefg?"), 7);
    assert_int_equal(cached(pool, "abcdeXYZ1?"), 9);
    assert_int_equal(cached(pool, "abQR"), 3);
    assert_int_equal(cached(pool, "?bcdefgh"), 0);
    assert_int_equal(cached(pool, "efgh"), 0); // the same page's tokens, after another history
    assert_int_equal(cached(pool, "abcdeXYZij"), 8);
    cache_free(pool);
}

static void a_page_is_copied_only_when_it_goes_on_differently(void **state) {
    (void)state;
    cache *pool = cache_new(8, PAGE);
    line first, longer, other;
    hold(pool, &first, "abcdef");
    hold(pool, &longer, "abcdefg");
    assert_int_equal(longer.reused, 6);
    assert_int_equal(longer.copy_count, 0);
    assert_int_equal(cache_available_pages(pool), 6);

    hold(pool, &other, "abcdeX");
    assert_int_equal(other.copy_count, 1);
    assert_int_equal(other.copy.from, first.runs[1].page);
    assert_int_equal(other.copy.to, other.runs[1].page);
    assert_int_equal(other.runs[0].page, first.runs[0].page);
    assert_int_equal(cache_available_pages(pool), 5);
    cache_free(pool);
}

static void eviction_takes_the_tail_of_the_least_recently_used(void **state) {
    (void)state;
    cache *pool = cache_new(4, PAGE);
    store(pool, "abcdefgh");
    store(pool, "ABCDEFGH");
    store(pool, "abcdefgh");
    store(pool, "1234");
    assert_int_equal(cached(pool, "abcdefgh"), 8);
    assert_int_equal(cached(pool, "ABCDEFGH"), 4);
    cache_forget(pool);
    assert_int_equal(cached(pool, "abcdefgh"), 0);
    cache_free(pool);
}

static void a_full_pool_overwrites_only_a_page_that_nobody_else_holds(void **state) {
    (void)state;
    cache *pool = cache_new(2, PAGE);
    line first, second;
    hold(pool, &first, "abcdefgh");
    hold(pool, &second, "abcdeX");
    assert_int_equal(second.table.length, 5);
    cache_release(pool, &first.table);
    cache_release(pool, &second.table);
    store(pool, "abcdeXYZ");
    assert_int_equal(cached(pool, "abcdefgh"), 5);
    cache_free(pool);
}

static void duplicates_are_dropped_and_their_pages_used_before_fresh_ones(void **state) {
    (void)state;
    cache *pool = cache_new(64, PAGE);
    store(pool, "abcd");
    line again;
    int32_t length = spell(&again, "abcdef");
    cache_append(pool, &again.table, again.tokens, length, &(copy_list){0});
    int32_t duplicate = again.runs[0].page;
    cache_release(pool, &again.table);
    assert_int_equal(cached(pool, "abcdef"), 6);

    line next;
    hold(pool, &next, "x");
    assert_int_equal(next.runs[0].page, duplicate);
    cache_free(pool);
}

static void a_trail_loses_the_drafts_that_it_took_for_its_own(void **state) {
    (void)state;
    cache *pool = cache_new(8, PAGE);
    trails *history = trails_new(pool, LONGEST);
    line ending, guessing;
    hold(pool, &ending, "abcdefg");
    int32_t length = spell(&guessing, "abcdefg");
    cache_append(pool, &guessing.table, guessing.tokens, length, &(copy_list){0});
    page_table held = ending.table;
    cache_release(pool, &ending.table);
    trails_add(history, &held, ending.tokens);
    cache_take_back(pool, &guessing.table, 5);
    assert_int_equal(trails_find(history, 0, ending.tokens, length, 1).cut.length, PAGE);
    trails_free(history);
    cache_free(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reuse_is_exact_to_the_token),
        cmocka_unit_test(a_page_is_copied_only_when_it_goes_on_differently),
        cmocka_unit_test(eviction_takes_the_tail_of_the_least_recently_used),
        cmocka_unit_test(a_full_pool_overwrites_only_a_page_that_nobody_else_holds),
        cmocka_unit_test(duplicates_are_dropped_and_their_pages_used_before_fresh_ones),
        cmocka_unit_test(a_trail_loses_the_drafts_that_it_took_for_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
