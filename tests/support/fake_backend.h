// A backend whose logits come from fake_kv's hashes or from a script, and that a test can steer.
#pragma once

#include <stdatomic.h>

#include "plan/backend.h"

// Opening the backend resets them.
typedef struct fake_controls {
    atomic_int rows;           // computed so far
    atomic_int steps_begun;    // counted before step_limit is looked at
    atomic_int step_limit;     // later steps wait until it is raised
    atomic_bool fails;         // steps do, without writing their pages
    atomic_bool gives_nan;     // as one logit
    atomic_bool takes_sigint;  // the thread that runs steps does not block it
    atomic_int pages_written;  // from host memory
    atomic_bool refuses_pages; // those writes fail
    // Set while no step runs: the token at position script_start + i is all but certain to be
    // script[i].
    const int32_t *script;
    int32_t script_start;
    int32_t script_length;
} fake_controls;

extern fake_controls fake;
extern const backend_class fake_backend;
