#include "support/system_files.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/check.h"

enum { PATH_SIZE = 256 };

char system_root[64];

int system_root_make(void **state) {
    (void)state;
    snprintf(system_root, sizeof system_root, "/tmp/brisk-machine-XXXXXX");
    return !mkdtemp(system_root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int system_root_remove(void **state) {
    (void)state;
    return nftw(system_root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_way(const char *name, char path[PATH_SIZE]) {
    snprintf(path, PATH_SIZE, "%s/%s", system_root, name);
    for (char *slash = path + strlen(system_root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
}

void system_put(const char *name, const char *content) {
    char path[PATH_SIZE];
    make_way(name, path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(content, file);
    fclose(file);
}

void system_link(const char *name, const char *target) {
    char path[PATH_SIZE];
    make_way(name, path);
    unlink(path);
    assert_int_equal(symlink(target, path), 0);
}
