// Whether a plan keeps the promises of plan/plan.h. Backends trust them, and work in mapped memory,
// where a sanitizer sees no overrun.
#pragma once

#include "plan/plan.h"

// The first broken promise, or NULL.
const char *plan_fault(const plan *checked);
