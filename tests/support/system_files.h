// A folder that stands in for the root of /proc, /sys and /dev.
#pragma once

extern char system_root[];

// For cmocka's set-up and tear-down.
int system_root_make(void **state);
int system_root_remove(void **state);

// These make any folders on the way.
void system_put(const char *name, const char *content);
void system_link(const char *name, const char *target);
