// The pool runs every task once, gives each running task a thread of its own, and finishes a loop
// without threads that are busy elsewhere or asleep.
#include <stdatomic.h>
#include <time.h>

#include "base/pool.h"
#include "support/check.h"

enum { MAX_TASKS = 200, THREADS = 8 };

// The plain fields let the thread sanitizer check that the pool orders its loops.
typedef struct tally {
    int round;
    int rounds_seen[MAX_TASKS];
    int runs[THREADS];
} tally;

static void count_task(void *context, int task, int thread) {
    tally *counts = context;
    counts->rounds_seen[task] += counts->round;
    counts->runs[thread]++;
}

static void pause_milliseconds(long milliseconds) {
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
}

static void every_task_runs_once(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int threads = 1; threads <= THREADS; threads *= 2) {
        pool *workers = pool_new(threads, NULL);
        assert_non_null(workers);
        for (int round = 1; round <= 2000; round++) {
            int tasks = (int)(test_random(&seed) % (round % 2 ? 5 : MAX_TASKS)), total = 0;
            tally counts = {.round = round};
            if (round % 500 == 0)
                pause_milliseconds(3); // lets the workers fall asleep
            pool_run(workers, tasks, count_task, &counts);
            for (int task = 0; task < MAX_TASKS; task++)
                assert_int_equal(counts.rounds_seen[task], task < tasks ? round : 0);
            for (int thread = 0; thread < threads; thread++)
                total += counts.runs[thread];
            assert_int_equal(total, tasks);
        }
        pool_free(workers);
    }
}

// Task 0 ends only once every other has, including those first dealt to its own thread.
static void stall_first_task(void *context, int task, int thread) {
    (void)thread;
    atomic_int *others_done = context;
    if (task > 0)
        atomic_fetch_add(others_done, 1);
    while (task == 0 && atomic_load(others_done) < MAX_TASKS - 1)
        pause_milliseconds(1);
}

static void a_stalled_thread_loses_its_tasks(void **state) {
    (void)state;
    pool *workers = pool_new(2, NULL);
    assert_non_null(workers);
    pause_milliseconds(3);
    atomic_int others_done = 0;
    pool_run(workers, MAX_TASKS, stall_first_task, &others_done);
    assert_int_equal(atomic_load(&others_done), MAX_TASKS - 1);
    pool_free(workers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(a_stalled_thread_loses_its_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
