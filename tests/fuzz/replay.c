// Stands in for libFuzzer: gives each file that is named to the target.
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

static void replay(const char *path) {
    printf("%s\n", path);
    fflush(stdout);
    FILE *in = fopen(path, "rb");
    FUZZ_REQUIRE(in && fseek(in, 0, SEEK_END) == 0);
    size_t size = (size_t)ftell(in);
    uint8_t *data = malloc(size ? size : 1); // with no slack to hide an overrun
    FUZZ_REQUIRE(data && fseek(in, 0, SEEK_SET) == 0 && fread(data, 1, size, in) == size);
    fclose(in);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++)
        replay(arguments[i]);
    return 0;
}
