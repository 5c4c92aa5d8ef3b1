// The fake backend. Only one can be open at a time.
#include "support/fake_backend.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/check.h"
#include "support/fake_kv.h"

enum { PAGE_BYTES = 1024 };

fake_controls fake;

static struct {
    backend base;
    int32_t vocabulary_size;
    fake_kv kv;
    uint64_t *hashes;
    float *logits;
} device;

static bool fake_estimate(const plan *forward, const backend_config *config, backend_memory *memory,
                          brisk_error *error) {
    (void)forward;
    (void)config;
    (void)error;
    *memory =
        (backend_memory){.weights = 4 << 20, .widening = 1 << 20, .page[PAGE_FULL] = PAGE_BYTES};
    return true;
}

static backend *fake_open(const plan *forward, const backend_config *config, brisk_error *error) {
    (void)error;
    fake = (fake_controls){.step_limit = INT_MAX};
    device.base = (backend){&fake_backend, "hashing", "there are no others"};
    device.vocabulary_size = forward->vocabulary_size;
    fake_kv_init(&device.kv, config->kv_pages, KV_PAGE_TOKENS);
    device.hashes = calloc(config->max_outputs, sizeof *device.hashes);
    device.logits = calloc(config->max_outputs, forward->vocabulary_size * sizeof *device.logits);
    return &device.base;
}

static void fake_close(backend *self) {
    (void)self;
    fake_kv_free(&device.kv);
    free(device.hashes);
    free(device.logits);
}

static void write_logits(int32_t output, int32_t position) {
    float *row = device.logits + output * device.vocabulary_size;
    for (int32_t token = 0; token < device.vocabulary_size; token++)
        row[token] = test_random_float(&device.hashes[output]) * 4;
    if (position >= fake.script_start && position < fake.script_start + fake.script_length)
        row[fake.script[position - fake.script_start]] = 100;
    if (fake.gives_nan)
        row[1] = NAN;
}

static bool fake_submit(backend *self, const batch *work, brisk_error *error) {
    (void)self;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    fake.takes_sigint = !sigismember(&blocked, SIGINT);
    for (int step = ++fake.steps_begun; step > fake.step_limit;)
        usleep(100);
    if (fake.fails || !fake_kv_run(&device.kv, work, device.hashes))
        return error_set(error, BRISK_INTERNAL_ERROR, "the fake device failed");
    fake.rows += work->row_count;
    int32_t output = 0;
    for (const batch_span *span = work->spans; output < work->output_count; span++)
        for (; output < work->output_count &&
               work->output_rows[output] < span->first_row + span->row_count;
             output++)
            write_logits(output, span->position + work->output_rows[output] - span->first_row + 1);
    return true;
}

static float *fake_wait(backend *self, brisk_error *error) {
    (void)self;
    (void)error;
    return device.logits;
}

static bool fake_read_page(backend *self, page_kind kind, int32_t page, int32_t slots, void *bytes,
                           brisk_error *error) {
    (void)kind;
    (void)self;
    (void)error;
    memset(bytes, 0, PAGE_BYTES);
    memcpy(bytes, device.kv.slots + page * KV_PAGE_TOKENS, slots * sizeof(uint64_t));
    return true;
}

static bool fake_write_page(backend *self, page_kind kind, int32_t page, const void *bytes,
                            brisk_error *error) {
    (void)kind;
    (void)self;
    if (fake.refuses_pages)
        return error_set(error, BRISK_INTERNAL_ERROR, "the fake device failed");
    memcpy(device.kv.slots + page * KV_PAGE_TOKENS, bytes, KV_PAGE_TOKENS * sizeof(uint64_t));
    fake.pages_written++;
    return true;
}

const backend_class fake_backend = {
    .device = "fake",
    .estimate = fake_estimate,
    .open = fake_open,
    .close = fake_close,
    .submit = fake_submit,
    .wait = fake_wait,
    .read_page = fake_read_page,
    .write_page = fake_write_page,
};
