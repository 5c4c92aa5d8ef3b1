// The limits that Linux control groups, version 1 or 2, put on this process. A group's ancestors
// bind it too. root goes before every path: "" for this machine, or a fixture's folder.
#pragma once

#include "base/util.h"

// CPUs' worth of time; 0 for no limit.
double cgroup_cpu_quota(const char *root);
// Bytes left under the tightest limit, counting file cache as free; UINT64_MAX for no limit.
uint64_t cgroup_memory_room(const char *root);

// Reads the number that follows `key` at the start of a line of folder/name; "" for the first.
bool system_file_number(const char *folder, const char *name, const char *key, double *out);
// Reads the first line of folder/name.
bool system_file_line(const char *folder, const char *name, char *line, int size);
