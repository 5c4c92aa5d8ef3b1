// A model's files as one input of a fuzz target. Each file follows a line such as
// "==> config.json <==", and only the names that brisk reads are known.
//
// So that inputs can be small, a file of tensors whose line ends in "+" is only a header. A GGUF
// file is lengthened, and a safetensors file gets its length, any extents that it lacks, and data.
#pragma once

#include "base/util.h"

// Writes the files in fuzz_folder(), in place of the last bundle's.
void bundle_unpack(const uint8_t *data, size_t size);
// Of a file or a folder that the bundle has, or NULL. It lasts until the next bundle.
const char *bundle_path(const char *name);
