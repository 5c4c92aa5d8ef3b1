// Writing a model as one GGUF file.
#pragma once

#include "models/model.h"

typedef struct export_options {
    const char *name; // general.name, if the model has none of its own; may be NULL
    int threads;
    brisk_progress_fn *progress; // in bytes of tensors; may be NULL
    void *progress_user;
} export_options;

// The model must have been opened with a mix. The file holds the very blocks that the plan reads.
bool model_export(const model *loaded, const char *path, const export_options *options,
                  brisk_error *error);
