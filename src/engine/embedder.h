// The thread that runs an embedding model, and the queue in which requests take turns on it.
#pragma once

#include "engine/embed_batch.h"

typedef struct embedder embedder;

// Opens the backend on a new thread, and waits for the result.
embedder *embedder_start(const embedding_model *source, const backend_class *class,
                         const backend_config *config, brisk_error *error);
// Every request must have been closed.
void embedder_stop(embedder *self);
const backend *embedder_backend(const embedder *self);
brisk_stats embedder_stats(embedder *self);
// The request must suit the model's task.
brisk_embedding *embedder_submit(embedder *self, const brisk_embed_request *request,
                                 brisk_error *error);
