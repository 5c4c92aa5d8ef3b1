// What the fuzz targets share.
#pragma once

#include "base/error.h"

// Each target defines this, and returns 0. NOLINTNEXTLINE(readability-identifier-naming)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Aborts, which a fuzzer counts as a finding.
#define FUZZ_REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);
// Returns succeeded. A failure must have a status and a message.
bool fuzz_explained(bool succeeded, const brisk_error *error);

// A folder of this process's own, which is removed when it exits.
const char *fuzz_folder(void);
// Writes a file in that folder. The path is valid until the next call.
const char *fuzz_write(const char *name, const void *data, size_t size);
