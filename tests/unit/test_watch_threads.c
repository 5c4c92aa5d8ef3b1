// The watch beside an engine whose steps a test holds back. The cause that it finds is the fake
// backend's kernels, which are not the best. It also runs under ThreadSanitizer.
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "doctor/watch.h"
#include "support/check.h"
#include "support/fake_backend.h"
#include "support/transcript.h"

enum { STEPS = 4, STEP_MICROSECONDS = 450000, PATIENCE_SECONDS = 120 };

static atomic_int warning_count;
static char warning[1024];
static transcript got;

static void keep_warning(void *user, brisk_log_level level, const char *line) {
    (void)user;
    if (level == BRISK_LOG_WARNING) {
        snprintf(warning, sizeof warning, "%s", line);
        warning_count++;
    }
}

static void warns_of_slow_steps_once_the_engine_is_idle(void **state) {
    brisk_engine *engine = *state;
    brisk_set_log(keep_warning, NULL);
    brisk_options options = {0};
    speed_watch *watch = watch_start(engine, &options);
    assert_non_null(watch);
    fake.step_limit = 0;
    brisk_request request = text_request(engine, "a", STEPS + 1);
    brisk_stream *stream = brisk_submit(engine, &request, NULL);
    for (int step = 0; step <= STEPS; step++) {
        usleep(STEP_MICROSECONDS);
        assert_int_equal(warning_count, 0); // a probe would have disturbed the request
        fake.step_limit++;
    }
    fake.step_limit = INT_MAX;
    transcript_read(&got, stream);
    watch_note_request(watch, &got.usage);
    for (double end = clock_seconds() + PATIENCE_SECONDS; !warning_count && clock_seconds() < end;)
        usleep(1000);
    watch_stop(watch);
    assert_int_equal(warning_count, 1);
    assert_contains(warning, "% of the prediction");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        warns_of_slow_steps_once_the_engine_is_idle, open_fake_engine, close_engine)};
    return cmocka_run_group_tests(tests, write_model, remove_model);
}
