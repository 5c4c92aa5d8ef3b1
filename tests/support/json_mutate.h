// Changing JSON by its structure, so that a fuzzer's inputs get past the parser.
#pragma once

#include <json-c/json_object.h>

#include "base/util.h"

// Changes up to `room` bytes in place, and returns their new length.
typedef size_t byte_mutator(uint8_t *data, size_t size, size_t room);

// Removes, repeats, wraps or replaces one value inside root, which is an object.
void json_mutate(json_object *root, byte_mutator *mutate_bytes, uint64_t *seed);
// Copies one of the donor's values into root, under the same key, at the same path if it can.
void json_graft(json_object *root, json_object *donor, uint64_t *seed);
