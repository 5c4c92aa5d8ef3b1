// Usage: hub MODEL [refresh|cancel]. Prints the model's path; progress and errors go to stderr.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/hub.h"

static bool show_progress(void *user, const char *file, uint64_t done, uint64_t total) {
    fprintf(stderr, "%s %" PRIu64 "/%" PRIu64 "\n", file, done, total);
    return strcmp(user, "cancel") != 0;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    char *mode = argc > 2 ? argv[2] : "";
    hub_options options = {
        .refresh = strcmp(mode, "refresh") == 0, .progress = show_progress, .progress_user = mode};
    brisk_error error;
    char *path = hub_resolve(argv[1], &options, &error);
    if (!path) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    puts(path);
    free(path);
    return 0;
}
