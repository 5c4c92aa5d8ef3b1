// The metadata of an exported model.
#pragma once

#include "models/model.h"
#include "store/gguf_writer.h"

// A GGUF file's is carried over. A folder's is translated from its configs and tokenizer.
bool export_metadata(const model *loaded, const char *name, gguf_writer *writer,
                     brisk_error *error);
