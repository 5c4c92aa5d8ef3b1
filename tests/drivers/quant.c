// Usage: quant decode|encode TYPE. Turns blocks on standard input into floats, or the reverse.
#include <stdio.h>

#include "quant/quant.h"

enum { VALUES = 4096 };

int main(int argc, char **argv) {
    quant_type type;
    if (argc != 3 || !quant_type_from_name(argv[2], &type))
        return 2;
    const quant_format *format = quant_format_of(type);
    static float values[VALUES];
    static uint8_t storage[VALUES * sizeof(float) + 1];
    uint8_t *blocks = storage + 1; // misaligned on purpose
    size_t most = VALUES / format->block_values, float_bytes = format->block_values * sizeof(float);
    if (strcmp(argv[1], "decode") == 0) {
        for (size_t count; (count = fread(blocks, format->block_bytes, most, stdin));) {
            quant_decode(type, blocks, count * format->block_values, values);
            fwrite(values, float_bytes, count, stdout);
        }
    } else {
        for (size_t count; (count = fread(values, float_bytes, most, stdin));) {
            format->encode(values, count, blocks);
            fwrite(blocks, format->block_bytes, count, stdout);
        }
    }
    return 0;
}
