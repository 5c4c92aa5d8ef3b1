#include "base/sha256.h"

// The calls that OpenSSL 3 prefers, SHA256() among them, all allocate.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

void sha256_of(const void *head, size_t head_size, const void *body, size_t body_size,
               uint8_t out[SHA256_BYTES]) {
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, head, head_size);
    SHA256_Update(&state, body, body_size);
    SHA256_Final(out, &state);
}
