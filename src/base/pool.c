#include "base/pool.h"

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

// A waiter spins, then offers its core to other threads, then sleeps. The second stage is long
// enough to span the sampling between two steps.
enum { SPINS = 64, CACHE_LINE = 128 };
static const double SECONDS_BEFORE_SLEEP = 500e-6;

// A counter that only grows, and that threads can wait on.
typedef struct counter {
    alignas(CACHE_LINE) atomic_uint_fast64_t value;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t grown;
} counter;

typedef struct worker {
    alignas(CACHE_LINE) atomic_uint_fast64_t tasks; // next in the low half, end in the high half
    pool *owner;
    pthread_t thread;
} worker;

struct pool {
    counter loops_started;
    counter tasks_done;
    // Read only while holding a task, which keeps the loop that set them from ending.
    pool_task *run;
    void *context;
    atomic_bool closing;
    int thread_count;
    int threads_started;
    worker workers[]; // the first is the caller of pool_run
};

static void spin_once(void) {
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void counter_add(counter *count, uint64_t amount) {
    atomic_fetch_add(&count->value, amount);
    if (atomic_load(&count->sleepers) > 0) {
        pthread_mutex_lock(&count->lock);
        pthread_mutex_unlock(&count->lock);
        pthread_cond_broadcast(&count->grown);
    }
}

static void counter_await(counter *count, uint64_t target) {
    for (int i = 0; i < SPINS; i++) {
        if (atomic_load(&count->value) >= target)
            return;
        spin_once();
    }
    for (double end = clock_seconds() + SECONDS_BEFORE_SLEEP; clock_seconds() < end;) {
        if (atomic_load(&count->value) >= target)
            return;
        sched_yield();
    }
    pthread_mutex_lock(&count->lock);
    atomic_fetch_add(&count->sleepers, 1);
    while (atomic_load(&count->value) < target)
        pthread_cond_wait(&count->grown, &count->lock);
    atomic_fetch_sub(&count->sleepers, 1);
    pthread_mutex_unlock(&count->lock);
}

// Returns -1 when there is none left.
static int take_task(worker *from, bool last) {
    uint_fast64_t tasks = atomic_load(&from->tasks);
    for (;;) {
        uint32_t next = (uint32_t)tasks, end = (uint32_t)(tasks >> 32);
        if (next == end)
            return -1;
        uint64_t rest = last ? tasks - (UINT64_C(1) << 32) : tasks + 1;
        if (atomic_compare_exchange_weak(&from->tasks, &tasks, rest))
            return (int)(last ? end - 1 : next);
    }
}

static void run_tasks(pool *workers, int thread) {
    uint64_t done = 0;
    for (int i = 0; i < workers->thread_count; i++) {
        worker *from = &workers->workers[(thread + i) % workers->thread_count];
        for (int task; (task = take_task(from, i > 0)) >= 0; done++)
            workers->run(workers->context, task, thread);
    }
    if (done > 0)
        counter_add(&workers->tasks_done, done);
}

static void *work(void *argument) {
    worker *self = argument;
    pool *workers = self->owner;
    for (uint64_t seen = 0;;) {
        counter_await(&workers->loops_started, seen + 1);
        seen = atomic_load(&workers->loops_started.value);
        if (atomic_load(&workers->closing))
            return NULL;
        run_tasks(workers, (int)(self - workers->workers));
    }
}

void pool_run(pool *workers, int task_count, pool_task *run, void *context) {
    if (task_count <= 1 || workers->thread_count == 1) {
        for (int task = 0; task < task_count; task++)
            run(context, task, 0);
        return;
    }
    workers->run = run;
    workers->context = context;
    uint64_t target = atomic_load(&workers->tasks_done.value) + (uint64_t)task_count;
    uint64_t threads = (uint64_t)workers->thread_count;
    for (uint64_t i = 0; i < threads; i++) {
        uint64_t first = DIV_UP(task_count * i, threads);
        uint64_t end = DIV_UP(task_count * (i + 1), threads);
        atomic_store_explicit(&workers->workers[i].tasks, end << 32 | first, memory_order_release);
    }
    counter_add(&workers->loops_started, 1);
    run_tasks(workers, 0);
    counter_await(&workers->tasks_done, target);
}

pool *pool_new(int threads, brisk_error *error) {
    size_t size = sizeof(pool) + (size_t)threads * sizeof(worker);
    pool *workers = aligned_alloc(CACHE_LINE, size);
    if (!workers) {
        error_no_memory(error);
        return NULL;
    }
    memset(workers, 0, size);
    workers->thread_count = threads;
    counter *counters[] = {&workers->loops_started, &workers->tasks_done};
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        pthread_mutex_init(&counters[i]->lock, NULL);
        pthread_cond_init(&counters[i]->grown, NULL);
    }
    for (int i = 1; i < threads; i++, workers->threads_started++) {
        worker *next = &workers->workers[i];
        next->owner = workers;
        if (!thread_start(&next->thread, "brisk-compute", work, next, error)) {
            pool_free(workers);
            return NULL;
        }
    }
    return workers;
}

void pool_free(pool *workers) {
    if (!workers)
        return;
    atomic_store(&workers->closing, true);
    counter_add(&workers->loops_started, 1);
    for (int i = 1; i <= workers->threads_started; i++)
        pthread_join(workers->workers[i].thread, NULL);
    counter *counters[] = {&workers->loops_started, &workers->tasks_done};
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        pthread_mutex_destroy(&counters[i]->lock);
        pthread_cond_destroy(&counters[i]->grown);
    }
    free(workers);
}
