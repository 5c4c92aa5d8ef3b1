#include "store/shards.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"

static const char PATTERN[] = "-#####-of-#####";
enum { PATTERN_LENGTH = sizeof PATTERN - 1, NUMBER_AT = 1, COUNT_AT = 10, DIGITS = 5 };

bool shard_name_parse(const char *path, shard_name *out) {
    const char *extension = strrchr(path, '.');
    if (!extension || extension - path < PATTERN_LENGTH)
        return false;
    const char *tail = extension - PATTERN_LENGTH;
    for (int i = 0; i < PATTERN_LENGTH; i++)
        if (PATTERN[i] == '#' ? tail[i] < '0' || tail[i] > '9' : tail[i] != PATTERN[i])
            return false;
    *out = (shard_name){.prefix_length = tail - path,
                        .number = (int)strtol(tail + NUMBER_AT, NULL, 10),
                        .count = (int)strtol(tail + COUNT_AT, NULL, 10)};
    return out->number >= 1 && out->number <= out->count;
}

bool shards_match(const char *left, const char *right) {
    shard_name a, b;
    if (!shard_name_parse(left, &a) || !shard_name_parse(right, &b))
        return strcmp(left, right) == 0;
    return a.prefix_length == b.prefix_length && memcmp(left, right, a.prefix_length) == 0 &&
           strcmp(left + a.prefix_length + COUNT_AT, right + b.prefix_length + COUNT_AT) == 0;
}

bool shards_list(const char *path, name_list *paths, brisk_error *error) {
    shard_name shard;
    if (!shard_name_parse(path, &shard))
        return name_list_add(paths, path, error);
    for (int number = 1; number <= shard.count; number++) {
        if (!name_list_add(paths, path, error))
            return false;
        char digits[16];
        snprintf(digits, sizeof digits, "%05d", number);
        memcpy(paths->names[paths->count - 1] + shard.prefix_length + NUMBER_AT, digits, DIGITS);
    }
    return true;
}

bool shards_check_present(const name_list *paths, brisk_error *error) {
    enum { MOST_NAMED = 4 };
    buffer names = {0};
    size_t missing = 0;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->names[i];
        if (path_kind_of(path) == PATH_ABSENT && ++missing <= MOST_NAMED)
            buffer_printf(&names, "%s%s", missing > 1 ? ", " : "",
                          missing > 1 ? path_name(path) : path);
    }
    if (names.failed)
        error_no_memory(error);
    else if (missing)
        error_set(error, BRISK_BAD_MODEL,
                  "missing %zu of the model's %zu shards: %s%s; download every shard into the same "
                  "folder",
                  missing, paths->count, names.data, missing > MOST_NAMED ? ", ..." : "");
    buffer_free(&names);
    return missing == 0;
}
