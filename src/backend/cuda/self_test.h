// Runs each kernel that a plan needs on a small problem, and compares it with the CPU's.
#pragma once

#include "backend/cuda/card.h"
#include "plan/backend.h"

// The error names the kernel that disagrees.
bool self_test(card *gpu, const plan *model, const backend_config *config, brisk_error *error);
