// LoRA adapters, from GGUF files and PEFT folders. The weights stay as they are: each adapter adds
// two small projections after those that it changes, which only its own rows go through.
#pragma once

#include "models/weights.h"
#include "plan/plan.h"

enum { MAX_ADAPTERS = 64 };

typedef struct adapter_source {
    const char *path;
    float scale; // 1 for the adapter as it was trained
} adapter_source;

typedef struct adapter_base {
    store *files;
    weight_list *weights; // comes to own the adapters' matrices
    plan *forward;
} adapter_base;

bool adapters_apply(const adapter_source *sources, int count, const adapter_base *base,
                    brisk_error *error);

// ---- For adapters.c ----

// matrix * x becomes matrix * x + out * (in * x). The rank is padded with zeros.
typedef struct adapter_change {
    int adapter;
    const tensor *matrix;
    const tensor *in;
    const tensor *out; // with the scale folded in
} adapter_change;

typedef struct adapter_changes {
    adapter_change *items;
    size_t count;
    size_t capacity;
} adapter_changes;

bool adapter_read(adapter_source source, int number, const adapter_base *base,
                  adapter_changes *changes, brisk_error *error);
