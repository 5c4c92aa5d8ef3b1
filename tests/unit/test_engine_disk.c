// The disk cache under an engine on the fake backend, whose output shows any wrong page.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file_private.h"
#include "engine/engine.h"
#include "support/byte_model.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

#define DISK_TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

enum { PAGE = KV_PAGE_TOKENS, BLOCK = 4096, LONGEST = BYTE_MODEL_CONTEXT };

static char directory[1100], folder[1200];
static brisk_options options;
static brisk_engine *engine;
static transcript got, cold;
static int32_t tokens[LONGEST];

static void restart(void) {
    brisk_engine_close(engine);
    engine = engine_open_on(&fake_backend, model_path, &options, NULL);
    assert_non_null(engine);
}

// Returns how many pages there were.
static int for_each_page(void (*visit)(const char *path)) {
    name_list names = {0};
    assert_true(folder_list(folder, &names, NULL));
    int count = 0;
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_join(folder, names.names[i]);
        bool is_page = path_has_suffix(path, ".kv") && path_file_size(path) > 512;
        count += is_page;
        if (is_page && visit)
            visit(path);
        free(path);
    }
    name_list_free(&names);
    return count;
}

static int start(void **state) {
    (void)state;
    snprintf(directory, sizeof directory, "%s.cache", model_path);
    snprintf(folder, sizeof folder, "%s/brisk-kv", directory);
    brisk_options_init(&options, sizeof options);
    options.cache_dir = directory;
    restart();
    return 0;
}

static int stop(void **state) {
    (void)state;
    brisk_engine_close(engine);
    engine = NULL;
    brisk_set_log(NULL, NULL);
    name_list names = {0};
    folder_list(folder, &names, NULL);
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_join(folder, names.names[i]);
        remove(path);
        free(path);
    }
    name_list_free(&names);
    return rmdir(folder) || rmdir(directory);
}

// Its prompt is in `tokens` until the next call. Those with one seed start alike.
static brisk_request request_for(uint64_t seed, int32_t length) {
    for (int32_t i = 0; i < length; i++)
        tokens[i] = BYTE_MODEL_FIRST_BYTE + (int32_t)(test_random(&seed) % 256);
    brisk_request request = text_request(engine, "", 4);
    request.text = NULL;
    request.tokens = tokens;
    request.token_count = length;
    return request;
}

static int32_t reused_by(brisk_request request) {
    transcript_run(&got, engine, &request);
    assert_string_equal(got.error.message, "");
    return got.usage.cached_tokens;
}

static void assert_as_cold(void) {
    assert_memory_equal(got.choices, cold.choices, sizeof got.choices);
}

static void a_restart_computes_little_more_than_the_last_token(void **state) {
    (void)state;
    static const struct {
        int32_t length, reused;
    } cases[] = {
        {PAGE - 1, 0},
        {PAGE, PAGE - 1},
        {PAGE + 15, PAGE},
        {PAGE + 16, PAGE + 15},
        {3 * PAGE - 1, 3 * PAGE - 2},
        {30 * PAGE + 9, 30 * PAGE}, // more pages than can be on their way at once
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        brisk_request request = request_for(i, cases[i].length);
        assert_int_equal(reused_by(request), 0);
        cold = got;
        restart();
        assert_int_equal(reused_by(request), cases[i].reused);
        assert_int_equal(fake.rows, cases[i].length - cases[i].reused + request.max_tokens - 1);
        assert_as_cold();
        restart();
    }
}

static void a_partial_page_serves_the_prompts_that_go_on_from_it(void **state) {
    (void)state;
    reused_by(request_for(1, 2 * PAGE + 40));
    static const int32_t lengths[] = {2 * PAGE + 39, 2 * PAGE + 41, 5 * PAGE};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        restart();
        brisk_request request = request_for(1, lengths[i]);
        assert_int_equal(reused_by(request), i == 0 ? 2 * PAGE : 2 * PAGE + 40);
        cold = got;
        request.recompute = true;
        reused_by(request);
        assert_as_cold();
    }
}

static void a_reply_is_saved_with_its_prompt(void **state) {
    (void)state;
    brisk_request request = request_for(1, 100);
    request.max_tokens = 170;
    reused_by(request);
    memcpy(tokens + 100, got.choices[0].tokens, 170 * sizeof *tokens);
    request.token_count = 270;
    restart();
    assert_int_equal(reused_by(request), 4 * PAGE);
    cold = got;
    request.recompute = true;
    reused_by(request);
    assert_as_cold();
}

static void salts_keep_apart_and_recompute_reads_nothing(void **state) {
    (void)state;
    brisk_request request = request_for(1, 200);
    request.cache_salt = "one";
    reused_by(request);
    restart();
    request.recompute = true;
    assert_int_equal(reused_by(request), 0);
    assert_int_equal(fake.pages_written, 0);
    restart();
    request.recompute = false;
    const char *salts[] = {NULL, "two", "one"};
    for (size_t i = 0; i < COUNT_OF(salts); i++) {
        request.cache_salt = salts[i];
        assert_int_equal(reused_by(request), i == 2 ? 3 * PAGE : 0);
    }
}

static void shifted_pages_stay_in_memory(void **state) {
    (void)state;
    options.context_tokens = 8 * PAGE;
    restart();
    brisk_request request = request_for(1, 5 * PAGE + 10);
    request.slide = true;
    request.max_tokens = 6 * PAGE;
    reused_by(request);
    assert_true(got.usage.shifted_tokens > 0);

    request = request_for(2, 6 * PAGE + 10);
    request.slide = true;
    reused_by(request);
    memmove(tokens + 1, tokens + 101, (request.token_count - 101) * sizeof *tokens);
    request.token_count -= 100;
    reused_by(request);
    assert_true(got.usage.moved_tokens > 4 * PAGE);
    restart();
    assert_int_equal(for_each_page(NULL), 5 + 6);
    assert_int_equal(reused_by(request), 0);
}

static void concurrent_requests_read_a_prefix_once(void **state) {
    (void)state;
    brisk_request request = request_for(1, 25 * PAGE + 1);
    reused_by(request);
    cold = got;
    restart();
    brisk_stream *streams[6];
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        streams[i] = brisk_submit(engine, &request, NULL);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        transcript_read(&got, streams[i]);
        assert_int_equal(got.usage.cached_tokens, 25 * PAGE);
        assert_as_cold();
    }
    assert_int_equal(fake.pages_written, 25);
}

static void the_least_recently_used_ends_go_first(void **state) {
    (void)state;
    options.cache_dir_bytes = (int64_t)14 * BLOCK; // the ledger, the model's digest and 12 pages
    for (int i = 0; i < 4; i++) {
        restart();
        reused_by(request_for(i % 2 ? 1 + i : 1, 5 * PAGE + 1)); // 1, 2, 1 again, and 4
    }
    restart();
    assert_int_equal(reused_by(request_for(1, 5 * PAGE + 1)), 5 * PAGE);
    assert_int_equal(reused_by(request_for(4, 5 * PAGE + 1)), 5 * PAGE);
    assert_in_range(reused_by(request_for(2, 5 * PAGE + 1)), PAGE, 3 * PAGE);

    // One that is longer than the cap keeps its start.
    restart();
    reused_by(request_for(5, 30 * PAGE));
    restart();
    assert_in_range(reused_by(request_for(5, 30 * PAGE)), 11 * PAGE, 13 * PAGE);
}

static void spoil(const char *path) {
    private_file file;
    assert_true(private_file_open(&file, path, true, NULL));
    assert_true(private_file_write(&file, 100, "spoilt", 6, NULL));
    private_file_close(&file);
}

static atomic_bool reader_held, reader_freed;

static void hold_reader(void *user, brisk_log_level level, const char *line) {
    (void)user;
    (void)level;
    if (!strstr(line, "damaged"))
        return;
    reader_held = true;
    while (!reader_freed)
        usleep(100);
}

static void a_slow_read_holds_up_only_those_who_need_it(void **state) {
    (void)state;
    reused_by(request_for(1, 300));
    cold = got;
    brisk_engine_close(engine);
    engine = NULL;
    for_each_page(spoil);
    brisk_set_log(hold_reader, NULL);
    restart();
    brisk_request request = request_for(1, 300);
    brisk_stream *quitter = brisk_submit(engine, &request, NULL);
    brisk_stream *patient = brisk_submit(engine, &request, NULL);
    while (!reader_held)
        usleep(100);
    assert_int_equal(reused_by(request_for(2, 300)), 0);
    brisk_stream_cancel(quitter);
    transcript_read(&got, quitter);
    assert_int_equal(got.error.status, BRISK_CANCELLED);
    assert_null(brisk_stream_next(patient, 0));
    reader_freed = true;
    transcript_read(&got, patient);
    assert_as_cold();
}

static void a_slow_write_holds_up_nobody_and_closing_waits_for_it(void **state) {
    (void)state;
    char *path = path_join(folder, "ledger");
    private_file ledger;
    assert_true(private_file_open(&ledger, path, true, NULL));
    assert_true(private_file_lock(&ledger, 0, NULL));
    brisk_request request = request_for(1, 30 * PAGE + 1);
    reused_by(request);
    assert_int_equal(for_each_page(NULL), 0);
    private_file_close(&ledger);
    free(path);
    restart();
    assert_int_equal(reused_by(request), 30 * PAGE);
}

static void a_page_that_the_device_refuses_is_computed(void **state) {
    (void)state;
    brisk_request request = request_for(1, 300);
    reused_by(request);
    cold = got;
    restart();
    fake.refuses_pages = true;
    assert_int_equal(reused_by(request), 0);
    assert_as_cold();
}

static uint64_t reply_digest(void) {
    uint64_t digest = 0;
    for (int32_t i = 0; i < got.choices[0].count; i++)
        digest = digest * 1009 + (uint64_t)got.choices[0].tokens[i];
    return digest;
}

// More is asked for than the pool or the disk can hold, and a quarter of the requests are
// cancelled.
static void a_crowd_in_a_small_pool_gets_what_each_gets_alone(void **state) {
    (void)state;
    enum { PROMPTS = 200, CROWD = 300, LENGTH = 4 * PAGE - 8 };
    options.context_tokens = 4 * PAGE;
    options.cache_dir_bytes = (int64_t)500 * BLOCK;
    restart();
    uint64_t alone[PROMPTS];
    for (int i = 0; i < PROMPTS; i++) {
        reused_by(request_for(i, LENGTH));
        alone[i] = reply_digest();
    }
    restart();
    uint64_t seed = 1;
    brisk_stream *streams[CROWD];
    uint32_t prompts[CROWD];
    for (int i = 0; i < CROWD; i++) {
        prompts[i] = test_random(&seed) % PROMPTS;
        brisk_request request = request_for(prompts[i], LENGTH);
        streams[i] = brisk_submit(engine, &request, NULL);
        if (i % 4 == 3)
            brisk_stream_cancel(streams[i - 3]);
    }
    for (int i = 0; i < CROWD; i++) {
        transcript_read(&got, streams[i]);
        assert_true(i % 4 == 0 || reply_digest() == alone[prompts[i]]);
    }
    assert_true(fake.pages_written > 0);
    for (brisk_stats stats = {.pages_in_use = 1}; stats.pages_in_use > 0; usleep(100))
        brisk_engine_stats(engine, &stats, sizeof stats);
    restart();
    assert_in_range(for_each_page(NULL), 400, 499);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_restart_computes_little_more_than_the_last_token),
        DISK_TEST(a_partial_page_serves_the_prompts_that_go_on_from_it),
        DISK_TEST(a_reply_is_saved_with_its_prompt),
        DISK_TEST(salts_keep_apart_and_recompute_reads_nothing),
        DISK_TEST(shifted_pages_stay_in_memory),
        DISK_TEST(concurrent_requests_read_a_prefix_once),
        DISK_TEST(the_least_recently_used_ends_go_first),
        DISK_TEST(a_slow_read_holds_up_only_those_who_need_it),
        DISK_TEST(a_slow_write_holds_up_nobody_and_closing_waits_for_it),
        DISK_TEST(a_page_that_the_device_refuses_is_computed),
        DISK_TEST(a_crowd_in_a_small_pool_gets_what_each_gets_alone),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
