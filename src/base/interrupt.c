// Signals counted on a semaphore, which a handler may post to.
#include "base/interrupt.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

static sem_t caught;
static atomic_int last_signal;

static void on_signal(int number) {
    int saved = errno;
    atomic_store(&last_signal, number);
    sem_post(&caught);
    errno = saved;
}

static void set_handler(int number, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void interrupt_catch(bool termination_too) {
    sem_init(&caught, 0, 0);
    set_handler(SIGINT, on_signal);
    if (termination_too)
        set_handler(SIGTERM, on_signal);
}

void interrupt_release(void) {
    set_handler(SIGINT, SIG_DFL);
    set_handler(SIGTERM, SIG_DFL);
}

bool interrupt_take(void) {
    bool any = false;
    while (sem_trywait(&caught) == 0)
        any = true;
    return any;
}

interrupt_kind interrupt_wait(void) {
    while (sem_wait(&caught) != 0 && errno == EINTR)
        continue;
    return atomic_load(&last_signal) == SIGTERM ? INTERRUPT_TERMINATION : INTERRUPT_KEYBOARD;
}
