// Keeps KV pages on disk. It uses the pool as any sequence does, by tokens and between steps: it
// saves the exact pages that it finds there, and adds those that it loads for the scheduler to
// find. It holds no page across a step, and whatever goes wrong, the tokens are simply computed.
#pragma once

#include "disk/chain.h"
#include "plan/backend.h"
#include "store/store.h"

#define DISK_CACHE_DEFAULT_CAP ((int64_t)8 << 30)

typedef struct disk_cache disk_cache;

// All of it must last until disk_cache_stop.
typedef struct disk_cache_setup {
    const store *files;
    const plan *forward;
    const backend_config *config;
    backend *device;
    cache *pool;
    // The same for the vision tower, or NULL.
    const store *tower_files;
    const plan *tower;
    const backend *tower_device;
    // Called from other threads when disk_cache_work has more to do.
    void (*wake)(void *user);
    void *user;
} disk_cache_setup;

// Only makes and checks the folder, so that a bad one is reported before a model is loaded.
disk_cache *disk_cache_open(const char *directory, int64_t cap, brisk_error *error);
void disk_cache_close(disk_cache *self);
uint64_t disk_cache_bytes_at_start(const disk_cache *self);

// On any thread but the step thread, for a sequence that is not yet scheduled: finds how much of it
// is on disk, and has the sequence wait for that much. NULL if memory ran out.
disk_chain *disk_cache_look_up(const disk_cache *self, sequence *line);

// ---- For the step thread ----

bool disk_cache_start(disk_cache *self, const disk_cache_setup *setup, brisk_error *error);
// Saves all that is pending; every chain must have been left. Call it after a failed start too.
void disk_cache_stop(disk_cache *self);

// Takes over a chain, if it has not yet, to load and save its sequence's pages.
void disk_cache_follow(disk_cache *self, disk_chain *chain);
// Its sequence has ended and may be freed. What is left of it, reply included, is still saved.
void disk_cache_leave(disk_cache *self, disk_chain *chain);
// Moves pages in and out without waiting. True if no load can go on until `wake` is called.
bool disk_cache_work(disk_cache *self);
