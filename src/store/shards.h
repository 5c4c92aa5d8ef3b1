// The names of a model's parts: PREFIX-00001-of-00003.EXTENSION.
#pragma once

#include "base/file.h"

typedef struct shard_name {
    size_t prefix_length;
    int number; // from 1
    int count;
} shard_name;

bool shard_name_parse(const char *path, shard_name *out);
// Whether both name the same file, or shards of the same set.
bool shards_match(const char *left, const char *right);
// Adds every name in the set that path belongs to, in order: just path, if it is not a shard.
bool shards_list(const char *path, name_list *paths, brisk_error *error);
// Fails with the names of the files that do not exist.
bool shards_check_present(const name_list *paths, brisk_error *error);
