// brisk_embed from many threads at once. These also run under ThreadSanitizer.
#include <pthread.h>
#include <stdatomic.h>

#include "base/util.h"
#include "brisk.h"
#include "support/check.h"
#include "support/transcript.h"

enum { CLIENTS = 6, TEXTS = 3, ROUNDS = 4, DIMENSIONS = 8, LONGEST = 600 };

static brisk_engine *engine;
static char letters[LONGEST];
static const char *const texts[TEXTS] = {letters, letters, letters};
static const size_t lengths[TEXTS] = {5, LONGEST, 70};
static float wanted[TEXTS][DIMENSIONS];
static atomic_int notices, mismatches;

static int open_embedder(void **state) {
    brisk_options options = {sizeof options, .threads = 1, .pooling = "mean"};
    engine = write_model(state) == 0 ? brisk_engine_open(model_path, &options, NULL) : NULL;
    for (int i = 0; i < LONGEST; i++)
        letters[i] = (char)('a' + i * i % 26);
    return engine == NULL;
}

static int close_embedder(void **state) {
    brisk_engine_close(engine);
    return remove_model(state);
}

static brisk_embed_request usual_request(void) {
    brisk_embed_request request;
    brisk_embed_request_init(&request, sizeof request);
    request.count = TEXTS;
    request.texts = texts;
    request.lengths = lengths;
    request.dimensions = DIMENSIONS;
    return request;
}

static void count_notice(void *user) {
    (void)user;
    notices++;
}

// Every other request is left at once, or a little later.
static void *run_client(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        brisk_embed_request request = usual_request();
        request.notify = round % 2 ? count_notice : NULL;
        brisk_embedding *running = brisk_embed(engine, &request, NULL);
        const brisk_embed_result *result = brisk_embedding_wait(running, round % 2 ? -1 : round);
        for (int i = 0; result && i < TEXTS * DIMENSIONS; i++)
            mismatches += result->values[i] != wanted[i / DIMENSIONS][i % DIMENSIONS];
        brisk_embedding_close(running);
    }
    return unused;
}

static void test_those_that_leave_disturb_no_other(void **state) {
    (void)state;
    brisk_embed_request request = usual_request();
    brisk_embedding *alone = brisk_embed(engine, &request, NULL);
    const brisk_embed_result *result = brisk_embedding_wait(alone, -1);
    assert_null(result->error);
    assert_int_equal(result->count * (size_t)result->dimensions, TEXTS * DIMENSIONS);
    memcpy(wanted, result->values, sizeof wanted);
    assert_memory_not_equal(wanted[0], wanted[1], sizeof wanted[0]);
    brisk_embedding_close(alone);

    pthread_t threads[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_client, NULL), 0);
    for (int i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(mismatches, 0);
    assert_int_equal(notices, CLIENTS * ROUNDS / 2);
}

static void test_other_tasks_are_refused(void **state) {
    (void)state;
    brisk_error error;
    assert_int_equal(brisk_engine_info(engine)->task, BRISK_TASK_EMBED);
    brisk_request generation;
    brisk_request_init(engine, &generation, sizeof generation);
    assert_null(brisk_submit(engine, &generation, &error));
    assert_contains(error.message, "only makes embeddings");
    assert_null(brisk_chat_template(engine));
    brisk_embed_request request = usual_request();
    request.query = "a";
    assert_null(brisk_embed(engine, &request, &error));
    assert_contains(error.message, "to rerank");
    request = usual_request();
    request.texts = NULL;
    assert_null(brisk_embed(engine, &request, &error));
    assert_contains(error.message, "input[0] has no text");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_those_that_leave_disturb_no_other),
        cmocka_unit_test(test_other_tasks_are_refused),
    };
    return cmocka_run_group_tests(tests, open_embedder, close_embedder);
}
