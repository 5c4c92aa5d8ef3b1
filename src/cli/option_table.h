// Every option of every command, with other servers' names for it and its variables.
#pragma once

#include "cli/option_values.h"

enum { MAX_OPTIONS = 256 };

// Ends with a row that is in no group.
extern const option option_table[];

// The first row of these groups that has the name, or NULL.
const option *option_find(unsigned groups, const char *name);
