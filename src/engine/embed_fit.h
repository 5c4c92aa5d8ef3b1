// The sizes of an embedding model's batches, and fitting them into memory.
#pragma once

#include "engine/fit.h"
#include "models/embedding.h"

// Sets the sizes in config. All layers share one device.
bool embed_fit(const embedding_model *source, const fit_request *request, backend_config *config,
               fit_result *result, brisk_error *error);
// In a batch.
int32_t embed_most_texts(const embedding_model *source, const backend_config *config);
// The first of the pool, which are kept for a text that is longer than a batch.
int32_t embed_long_pages(const backend_config *config);
