// Working out which files a path stands for, and what a file is if it is not a model.
#pragma once

#include "base/file.h"
#include "store/store.h"

#define SAFETENSORS_SINGLE "model.safetensors"
#define SAFETENSORS_INDEX "model.safetensors.index.json"

// Adds one GGUF file, whose header tells whether it has siblings, or every safetensors file.
bool locate_model(const char *path, store_format *format, name_list *paths, brisk_error *error);
// Whether the name is that of a GGUF model, and not of a companion such as a vision projector.
bool is_gguf_model_name(const char *path);
// If the bytes are something often mistaken for a model file, says so in error and returns true.
bool explain_foreign_file(const void *bytes, size_t size, brisk_error *error);
