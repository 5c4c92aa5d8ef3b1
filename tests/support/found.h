// Assertions on the doctor's findings.
#pragma once

#include "doctor/findings.h"

// That the list is exactly `expected`, as "severity:id severity:id", and that the worst one's
// message has `words`. Empties the list.
void assert_found(findings *list, const char *expected, const char *words);
