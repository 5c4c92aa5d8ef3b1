// The thread that rings replies' bells. It also runs under ThreadSanitizer.
#include "base/net.h"
#include "server/waker.h"
#include "support/check.h"

enum { CALLS = 16, ROUNDS = 50, PATIENCE_MS = 120000 };

static void rings_every_bell_asked_for_and_none_forgotten(void **state) {
    (void)state;
    metrics *figures = metrics_new(NULL);
    waker *wakes = waker_start(figures, NULL);
    assert_non_null(wakes);
    wake_call calls[CALLS], forgotten = {.bell = net_bell_open(NULL)};
    for (int i = 0; i < CALLS; i++)
        calls[i] = (wake_call){.bell = net_bell_open(NULL)};
    for (int round = 0; round < ROUNDS; round++) {
        waker_ask(wakes, &forgotten);
        waker_ask(wakes, &forgotten);
        waker_forget(wakes, &forgotten);
        net_wait(-1, forgotten.bell, -1, 0); // it may have rung first
        net_wait(-1, -1, -1, round % 2);     // lets the waker fall asleep
        for (int i = 0; i < CALLS; i++)
            waker_ask(wakes, &calls[i]);
        for (int i = 0; i < CALLS; i++)
            assert_int_equal(net_wait(-1, calls[i].bell, -1, PATIENCE_MS), NET_BELL);
        assert_int_equal(net_wait(-1, forgotten.bell, -1, 0), NET_NOTHING);
    }
    waker_stop(wakes);
    metrics_free(figures);
    net_close(forgotten.bell);
    for (int i = 0; i < CALLS; i++)
        net_close(calls[i].bell);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_every_bell_asked_for_and_none_forgotten)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
