// The byte model as a Qwen3, which can fill in the middle, embed and rerank.
#pragma once

#include "brisk.h"

// Writes it as a GGUF file. The bytes 1 to 5 are the markers for filling in.
bool task_model_write(const char *path, brisk_task task);
