// An engine's LoRA adapters, as requests know them. Immutable once the engine is open.
#pragma once

#include "models/adapters.h"
#include "store/hub.h"

// A zeroed list is empty. Adapter n of the plan is at n - 1.
typedef struct adapter_list {
    int count;
    char *names[MAX_ADAPTERS];
    char *paths[MAX_ADAPTERS];
    adapter_source sources[MAX_ADAPTERS];
    const char *usual; // the name of the one that a request starts with, or NULL
} adapter_list;

// Names the options' adapters, and downloads those on the hub. Free *out whatever the result.
bool adapter_list_resolve(adapter_list *out, const brisk_options *options, const char *model_name,
                          brisk_error *error);
void adapter_list_free(adapter_list *list);
// Its number, or 0.
int adapter_list_find(const adapter_list *list, const char *name);

// What a model or an adapter is called that was given as `given` and found at `path`: a hub name,
// or a path's last part, less its extension. The caller frees it.
char *name_from_source(const char *given, const char *path);
