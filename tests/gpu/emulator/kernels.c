// The GPU's kernels, compiled for the host.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "backend/cuda/kernel/attention.cu"
#include "backend/cuda/kernel/experts.cu"
#include "backend/cuda/kernel/matrix.cu"
#include "backend/cuda/kernel/pick.cu"
#include "backend/cuda/kernel/recur.cu"
#include "backend/cuda/kernel/rows.cu"
// NOLINTEND(bugprone-suspicious-include)
