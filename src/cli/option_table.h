// Every option of every command, with other servers' names for it and its variables.
#pragma once

#include "cli/option_values.h"

enum { MAX_OPTIONS = 256 };

// Ends with a row that is in no group.
extern const option option_table[];

// The first row of these groups that has the name, or NULL.
const option *option_find(unsigned groups, const char *name);
// Whether a command of these groups shows it in its help.
bool option_is_listed(const option *entry, unsigned groups);

// The help shows a short name and its long one, and no other alias.
static inline int option_listed_names(const option *entry) {
    return entry->names[1] && entry->names[0][1] != '-' ? 2 : 1;
}
