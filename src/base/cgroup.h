// The limits that Linux control groups, version 1 or 2, put on this process. A group's ancestors
// bind it too. root goes before every path: "" for this machine, or a fixture's folder.
#pragma once

#include "base/util.h"

// CPUs' worth of time; 0 for no limit.
double cgroup_cpu_quota(const char *root);
// How long quotas have held the group back so far, added up over its CPUs.
double cgroup_throttled_seconds(const char *root);
// Bytes left under the tightest limit, counting file cache as free; UINT64_MAX for no limit.
uint64_t cgroup_memory_room(const char *root);
