// Finding a model on disk, or downloading it into the standard Hugging Face cache.
#pragma once

#include "base/error.h"

typedef struct hub_options {
    bool refresh;    // ask the hub for the newest revision even when a whole copy is cached
    bool is_adapter; // a PEFT adapter's files come before any model's
    brisk_progress_fn *progress;
    void *progress_user;
} hub_options;

// model is a path that exists or a name, [hf.co/]owner/repo[:quant], where quant picks among a
// repository's GGUF files. Returns a path for store_open, which the caller frees. options may be
// NULL.
char *hub_resolve(const char *model, const hub_options *options, brisk_error *error);

// A repository in the cache or, as a part of the one before, one of its GGUF models. Either name is
// one that hub_resolve and hub_remove take.
typedef void hub_download_fn(void *user, const char *name, uint64_t bytes, bool is_part);
bool hub_each_download(hub_download_fn *visit, void *user, brisk_error *error);
// Deletes every revision of a repository from the cache or, with :quant, of that GGUF model.
bool hub_remove(const char *name, uint64_t *freed, brisk_error *error);
