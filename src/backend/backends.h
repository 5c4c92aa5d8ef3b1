#pragma once

#include "plan/backend.h"

// Vectorised and threaded.
extern const backend_class cpu_backend;
// An NVIDIA GPU, with the CPU for any layers that do not fit.
extern const backend_class cuda_backend;
// Plain loops over decoded weights, for checking the others.
extern const backend_class ref_backend;
