// SHA-256 that allocates nothing, and so cannot fail.
#pragma once

#include "base/util.h"

enum { SHA256_BYTES = 32 };

// Of the head followed by the body. Either may be empty.
void sha256_of(const void *head, size_t head_size, const void *body, size_t body_size,
               uint8_t out[SHA256_BYTES]);
