// Ctrl-C as an event that a program takes when it is ready. The library never calls these.
#pragma once

#include "base/util.h"

// Catches SIGINT, and SIGTERM too if asked. Call it once.
void interrupt_catch(bool termination_too);
// Lets both signals end the process again.
void interrupt_release(void);
// Whether a signal came since the last call.
bool interrupt_take(void);

typedef enum interrupt_kind { INTERRUPT_KEYBOARD, INTERRUPT_TERMINATION } interrupt_kind;

interrupt_kind interrupt_wait(void);
