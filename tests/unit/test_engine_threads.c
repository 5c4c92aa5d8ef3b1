// Streams used from many threads at once. These also run under ThreadSanitizer.
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/event_queue.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

#define ENGINE_TEST(name) cmocka_unit_test_setup_teardown(name, open_fake_engine, close_engine)

enum { CLIENTS = 16 };

typedef struct client {
    brisk_engine *engine;
    char prompt[256];
    brisk_request request;
    transcript result;
} client;

static client clients[CLIENTS];
static transcript got;

static void run_clients(brisk_engine *engine, void *(*run)(void *)) {
    pthread_t threads[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        client *self = &clients[i];
        self->engine = engine;
        snprintf(self->prompt, sizeof self->prompt, "%*d, and then %d", 20 + i / 4 * 45, i % 2, i);
        self->request = text_request(engine, self->prompt, 20 + i);
        self->request.choices = 1 + i % 3;
        assert_int_equal(pthread_create(&threads[i], NULL, run, self), 0);
    }
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
}

static void wait_for(const atomic_int *counter, int value) {
    while (*counter < value)
        usleep(100);
}

static void *read_whole_reply(void *argument) {
    client *self = argument;
    transcript_run(&self->result, self->engine, &self->request);
    return NULL;
}

static brisk_engine *open_real_engine(int32_t threads) {
    brisk_options options;
    brisk_options_init(&options, sizeof options);
    options.threads = threads;
    options.context_tokens = 256;
    brisk_engine *engine = brisk_engine_open(model_path, &options, &got.error);
    if (!engine)
        fail_msg("%s", got.error.message);
    return engine;
}

static void concurrent_streams_equal_each_alone_to_the_bit(void **state) {
    (void)state;
    brisk_engine *engine = open_real_engine(2);
    run_clients(engine, read_whole_reply);
    brisk_engine_close(engine);
    for (int i = 0; i < CLIENTS; i++) {
        engine = open_real_engine(1);
        transcript_run(&got, engine, &clients[i].request);
        brisk_engine_close(engine);
        assert_int_equal(got.choices[0].count, 20 + i);
        assert_memory_equal(got.choices, clients[i].result.choices, sizeof got.choices);
    }
}

static void cancelling_stops_within_one_step_and_keeps_the_pages(void **state) {
    static char long_text[1500];
    memset(long_text, 'a', sizeof long_text - 1);
    brisk_request request = text_request(*state, long_text, 1);
    fake.step_limit = 0;
    brisk_stream *running = brisk_submit(*state, &request, NULL);
    wait_for(&fake.steps_begun, 1);
    brisk_stream *queued = brisk_submit(*state, &request, NULL);
    assert_null(brisk_stream_next(running, 5));
    brisk_stream_cancel(running);
    brisk_stream_close(queued);
    fake.step_limit = INT_MAX;
    for (int repeat = 0; repeat < 2; repeat++)
        assert_int_equal(brisk_stream_next(running, -1)->error->status, BRISK_CANCELLED);
    brisk_stream_close(running);
    int rows = fake.rows;
    assert_int_equal(fake.steps_begun, 1);
    transcript_run(&got, *state, &request);
    assert_int_equal(got.usage.cached_tokens, rows);
    assert_false(fake.takes_sigint);
}

static void a_slow_reader_pauses_only_its_own_request(void **state) {
    brisk_request request = text_request(*state, "slow", 1000);
    request.choices = 2;
    brisk_stream *unread = brisk_submit(*state, &request, NULL);
    brisk_request other = text_request(*state, "quick", 1000);
    transcript_run(&got, *state, &other);
    assert_int_equal(got.choices[0].count, 1000);
    assert_in_range(fake.rows - 1000, EVENT_QUEUE_LIMIT, EVENT_QUEUE_LIMIT + 20);

    static transcript late;
    transcript_read(&late, unread);
    transcript_run(&got, *state, &request);
    assert_int_equal(late.choices[1].count, 1000);
    assert_memory_equal(late.choices, got.choices, sizeof got.choices);
}

static void count_call(void *user) {
    atomic_fetch_add((atomic_int *)user, 1);
}

static void notify_comes_once_for_each_empty_read(void **state) {
    atomic_int calls = 0;
    brisk_request request = text_request(*state, "hi", 100);
    fake.step_limit = 0;
    brisk_stream *stream = brisk_submit(*state, &request, NULL);
    brisk_stream_set_notify(stream, count_call, &calls);
    for (int round = 1; round <= 3; round++) {
        assert_null(brisk_stream_next(stream, 0));
        fake.step_limit += 5;
        wait_for(&fake.steps_begun, fake.step_limit + 1);
        assert_int_equal(calls, round);
        for (int i = 0; i < 5; i++)
            assert_non_null(brisk_stream_next(stream, 0));
    }
    assert_null(brisk_stream_next(stream, 0));
    brisk_stream_close(stream);
    fake.step_limit = INT_MAX;
    transcript_run(&got, *state, &request);
    assert_int_equal(calls, 3);
}

// Leaves streams at every stage: queued, running, paused and ended.
static void *abandon_streams(void *argument) {
    client *self = argument;
    for (int round = 0; round < 20; round++) {
        atomic_int calls = 0;
        self->request.max_tokens = round % 2 ? 600 : 3;
        brisk_stream *stream = brisk_submit(self->engine, &self->request, NULL);
        brisk_stream_set_notify(stream, count_call, &calls);
        for (int read = 0; read < round; read++)
            brisk_stream_next(stream, round % 3 - 1);
        brisk_stream_close(stream);
    }
    return NULL;
}

static void streams_can_be_closed_at_any_moment(void **state) {
    brisk_request request = text_request(*state, "steady", 1000);
    static transcript before;
    transcript_run(&before, *state, &request);
    brisk_stream *bystander = brisk_submit(*state, &request, NULL);
    run_clients(*state, abandon_streams);
    transcript_read(&got, bystander);
    assert_memory_equal(got.choices, before.choices, sizeof got.choices);
    // The engine closes with this one's cancellation still on its way.
    brisk_stream_close(brisk_submit(*state, &request, NULL));
}

// The sanitizers' run-time libraries have it, and call the hooks on every allocation.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): their name for it
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *))
    __attribute__((weak));

static atomic_int allocations;

static void on_malloc(const volatile void *memory, size_t size) {
    (void)memory;
    (void)size;
    allocations++;
}

static void on_free(const volatile void *memory) {
    (void)memory;
}

static void decoding_allocates_nothing(void **state) {
    if (!__sanitizer_install_malloc_and_free_hooks)
        skip();
    else
        __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
    brisk_request request = text_request(*state, "hi", 1000);
    request.choices = 2;
    request.top_logprobs = 5;
    request.frequency_penalty = 0.5F;
    request.stop = (const char *[]){"unlikely"};
    request.stop_count = 1;
    brisk_stream *stream = brisk_submit(*state, &request, NULL);
    int before = allocations;
    assert_true(before > 0);
    transcript_read(&got, stream);
    assert_int_equal(allocations, before + request.choices); // the trail that each leaves
    assert_int_equal(got.usage.generated_tokens, 2000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_streams_equal_each_alone_to_the_bit),
        ENGINE_TEST(cancelling_stops_within_one_step_and_keeps_the_pages),
        ENGINE_TEST(a_slow_reader_pauses_only_its_own_request),
        ENGINE_TEST(notify_comes_once_for_each_empty_read),
        ENGINE_TEST(streams_can_be_closed_at_any_moment),
        ENGINE_TEST(decoding_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
