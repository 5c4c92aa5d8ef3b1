#include "server/keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/file.h"

typedef struct key_digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
} key_digest;

static const char BLANKS[] = " \t";

static bool digest_of(const char *key, size_t length, key_digest *out) {
    return SHA256((const unsigned char *)key, length, out->bytes) != NULL;
}

// HTTP drops the blanks around a header's value, so they cannot be part of a key.
static bool add(key_ring *ring, const char *key, size_t length, brisk_error *error) {
    for (; length > 0 && strchr(BLANKS, *key); length--)
        key++;
    while (length > 0 && strchr(BLANKS, key[length - 1]))
        length--;
    if (length == 0)
        return error_field(error, "", "an API key is blank");
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)key[i] < ' ')
            return error_field(error, "", "an API key has a control character in it");
    if (!ARRAY_RESERVE(ring->digests, ring->capacity, ring->count + 1) ||
        !digest_of(key, length, &ring->digests[ring->count]))
        return error_no_memory(error);
    ring->count++;
    return true;
}

bool keys_add(key_ring *ring, const char *key, brisk_error *error) {
    return add(ring, key, strlen(key), error);
}

static bool add_lines(key_ring *ring, const char *text, brisk_error *error) {
    size_t before = ring->count;
    for (int number = 1; *text; number++) {
        text += strspn(text, BLANKS);
        size_t length = strcspn(text, "\n");
        if (length > 0 && *text != '#' && !add(ring, text, length, error))
            return error_prefix(error, "line %d", number);
        text += length + (text[length] == '\n');
    }
    return ring->count > before ||
           error_field(error, "", "it holds no key; write one on each line");
}

bool keys_add_file(key_ring *ring, const char *path, brisk_error *error) {
    size_t length;
    char *text = file_read_text(path, &length, error);
    if (!text)
        return false;
    bool added = strlen(text) == length ? add_lines(ring, text, error)
                                        : error_field(error, "", "it is not a text file");
    OPENSSL_cleanse(text, length);
    free(text);
    return added || error_prefix(error, "%s", path);
}

void keys_free(key_ring *ring) {
    free(ring->digests);
    *ring = (key_ring){0};
}

// Digests are of one length, and every one is compared in full.
bool keys_have(const key_ring *ring, const char *given) {
    key_digest digest;
    if (!given || !digest_of(given, strlen(given), &digest))
        return false;
    bool found = false;
    for (size_t i = 0; i < ring->count; i++)
        found |= CRYPTO_memcmp(&digest, &ring->digests[i], sizeof digest) == 0;
    return found;
}
