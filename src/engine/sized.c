// Copying between versions of a public struct.
#include "engine/sized.h"

void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size) {
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, MIN(their_size, our_size));
    if (their_size >= sizeof their_size)
        memcpy(theirs, &their_size, sizeof their_size);
}

bool sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
                brisk_error *error) {
    enum { LARGEST_STRUCT = 4096 };
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    if (their_size < sizeof their_size || their_size > LARGEST_STRUCT)
        return error_field(error, "size", "the %s was not set up; call %s_init first", name, name);
    for (size_t i = our_size; i < their_size; i++)
        if (((const uint8_t *)theirs)[i] != 0)
            return error_field(error, "size",
                               "the %s sets a field that brisk %s does not have; update brisk",
                               name, BRISK_VERSION);
    memcpy(ours, theirs, MIN(their_size, our_size));
    return true;
}
