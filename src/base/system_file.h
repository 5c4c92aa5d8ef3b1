// Reading the small text files under /proc and /sys. The file is folder/name.
#pragma once

#include <stdio.h>

#include "base/util.h"

FILE *system_file_open(const char *folder, const char *name);
// What follows `key`, and any blanks, on the first line that starts with it; "" for the first line.
bool system_file_text(const char *folder, const char *name, const char *key, char *text,
                      size_t size);
// The same as a number. Leaves *out alone if there is none.
bool system_file_number(const char *folder, const char *name, const char *key, double *out);
