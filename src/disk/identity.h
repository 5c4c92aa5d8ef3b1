// Everything but the tokens that decides a KV page's bytes, as one key.
#pragma once

#include "disk/shelf.h"
#include "plan/backend.h"
#include "store/store.h"

// Reads the files whole, except those whose digest the shelf remembers.
disk_key identity_key(shelf *memory, const store *files, const plan *forward, const backend *device,
                      const backend_config *config);
// Adds a vision tower, whose outputs the pages may have come from.
void identity_add_plan(disk_key *key, shelf *memory, const store *files, const plan *forward,
                       const backend *device);
