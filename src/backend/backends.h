#pragma once

#include "plan/backend.h"

// Vectorised and threaded.
extern const backend_class cpu_backend;
// Plain loops over decoded weights, for checking the others.
extern const backend_class ref_backend;
