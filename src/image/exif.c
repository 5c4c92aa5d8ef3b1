// Finding the orientation in an EXIF block, which is laid out as a TIFF file.
#include "image/decoder.h"

#define EXIF_LABEL "Exif\0"

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4 };

static uint32_t read_number(const uint8_t *at, int size, bool big_endian) {
    uint32_t value = 0;
    for (int i = 0; i < size; i++)
        value = value << 8 | at[big_endian ? i : size - 1 - i];
    return value;
}

static int read_orientation(const uint8_t *entry, bool big_endian) {
    int size = read_number(entry + 2, 2, big_endian) == LONG_TYPE ? 4 : 2;
    uint32_t value = read_number(entry + 8, size, big_endian);
    return value <= 8 ? (int)value : 0;
}

int exif_orientation(const uint8_t *block, size_t length) {
    if (length >= sizeof EXIF_LABEL && memcmp(block, EXIF_LABEL, sizeof EXIF_LABEL) == 0) {
        block += sizeof EXIF_LABEL;
        length -= sizeof EXIF_LABEL;
    }
    if (length < HEADER_BYTES || (memcmp(block, "MM", 2) != 0 && memcmp(block, "II", 2) != 0))
        return 0;
    bool big_endian = block[0] == 'M';
    size_t directory = read_number(block + 4, 4, big_endian);
    if (directory > length - 2)
        return 0;
    size_t count = read_number(block + directory, 2, big_endian);
    count = MIN(count, (length - directory - 2) / ENTRY_BYTES);
    for (const uint8_t *entry = block + directory + 2; count > 0; count--, entry += ENTRY_BYTES)
        if (read_number(entry, 2, big_endian) == ORIENTATION_TAG)
            return read_orientation(entry, big_endian);
    return 0;
}
