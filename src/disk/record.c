#include "disk/record.h"

#include <assert.h>
#include <xxhash.h>

#include "base/sha256.h"

typedef struct record_header {
    char format[8]; // its last byte is the version
    disk_key key;
    uint64_t size;
    XXH128_canonical_t checksum; // of the body
} record_header;

static_assert(sizeof(record_header) == RECORD_HEADER_SIZE, "headers are compared as bytes");

disk_key disk_key_after(const disk_key *before, const void *bytes, size_t size) {
    disk_key content, after;
    sha256_of(NULL, 0, bytes, size, content.bytes);
    sha256_of(before, sizeof *before, &content, sizeof content, after.bytes);
    return after;
}

static record_header header_for(const disk_key *key, const void *body, size_t size) {
    record_header header = {{'B', 'R', 'I', 'S', 'K', 'K', 'V', '1'}, *key, size, {{0}}};
    XXH128_canonicalFromHash(&header.checksum, XXH3_128bits(body, size));
    return header;
}

bool record_write(const private_file *file, const disk_key *key, const void *body, size_t size,
                  brisk_error *error) {
    record_header header = header_for(key, body, size);
    return private_file_write(file, 0, &header, sizeof header, error) &&
           private_file_write(file, sizeof header, body, size, error);
}

bool record_read(const private_file *file, const disk_key *key, void *body, size_t size) {
    record_header found;
    if (!private_file_read(file, 0, &found, sizeof found) ||
        !private_file_read(file, sizeof found, body, size))
        return false;
    record_header expected = header_for(key, body, size);
    return memcmp(&found, &expected, sizeof found) == 0;
}
