// A folder of records under a size cap, which several processes may share. Each record has a time
// of last use, and the least recently used go first. Nothing on a shelf is sure to stay there.
#pragma once

#include "disk/record.h"

typedef struct shelf shelf;

// Makes the shelf's own folder within `directory`.
shelf *shelf_open(const char *directory, uint64_t cap, brisk_error *error);
void shelf_close(shelf *self);

// The smallest cap that has room for a body of this size.
uint64_t shelf_least_cap(size_t size);

// Any thread may call these two. `used` is a file time.

// Whether there seems to be such a record. If so, it counts as used no earlier than that.
bool shelf_touch(const shelf *self, const disk_key *key, size_t size, int64_t used);
// A record that is damaged is removed.
bool shelf_get(const shelf *self, const disk_key *key, void *body, size_t size);

// One thread at a time calls these two. A full disk or a held lock may pass, so their failures are
// only logged, once for each run of them.

// Brings the shelf under its cap, and returns the bytes that it holds.
uint64_t shelf_trim(shelf *self);
// Adds or replaces a record, unless only those used later could make room for it.
void shelf_put(shelf *self, const disk_key *key, const void *body, size_t size, int64_t used);
