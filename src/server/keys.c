#include "server/keys.h"

#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/sha256.h"

typedef struct key_digest {
    uint8_t bytes[SHA256_BYTES];
} key_digest;

static const char BLANKS[] = " \t";

static key_digest digest_of(const char *key, size_t length) {
    key_digest digest;
    sha256_of("", 0, key, length, digest.bytes);
    return digest;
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
    if (!ARRAY_RESERVE(ring->digests, ring->capacity, ring->count + 1))
        return error_no_memory(error);
    ring->digests[ring->count++] = digest_of(key, length);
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
    if (!given)
        return false;
    key_digest digest = digest_of(given, strlen(given));
    bool found = false;
    for (size_t i = 0; i < ring->count; i++)
        found |= CRYPTO_memcmp(&digest, &ring->digests[i], sizeof digest) == 0;
    return found;
}
