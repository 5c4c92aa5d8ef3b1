// Runs the vision tower over pictures' tiles, a layer or a few at a time, so that the steps of
// other requests can come between. The step thread owns it.
#pragma once

#include "engine/picture_store.h"
#include "plan/backend.h"

typedef struct picture_encoder picture_encoder;

// Where and how a tower runs.
typedef struct tower_setup {
    const backend_class *class;
    backend_config config;
    backend_memory memory;
    size_t store_bytes; // for pictures that no request is using
} tower_setup;

// Puts the tower on the language model's device or, saying why, on the CPU. Takes what it needs
// from *available and from the free memory of language->gpu.
bool tower_fit(const vision_model *eyes, const backend_class *class, backend_config *language,
               uint64_t *available, tower_setup *out, brisk_error *error);

picture_encoder *picture_encoder_open(const vision_model *eyes, const tower_setup *setup,
                                      brisk_error *error);
void picture_encoder_close(picture_encoder *self);
const backend *picture_encoder_backend(const picture_encoder *self);

// The picture with a tile half done, which going on with another would waste; or NULL.
const picture *picture_encoder_current(const picture_encoder *self);
// Works on the picture for about so long, and no further than the end of a tile.
bool picture_encoder_run(picture_encoder *self, picture *shown, double seconds, brisk_error *error);
