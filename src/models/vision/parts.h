// What the files of this folder share. Failures go to source->error.
#pragma once

#include "models/settings.h"
#include "models/vision.h"

// config.c. Takes the source of a GGUF file, or that of a folder's config.json.
void vision_config_read(const model_settings *source, vision_config *out);

// weights.c
typedef enum vision_role {
    VISION_PATCHES,
    VISION_CLASS,
    VISION_POSITIONS,
    VISION_FIRST_NORM,
    VISION_LAST_NORM,
    VISION_ATTENTION_NORM,
    VISION_QUERY,
    VISION_KEY,
    VISION_VALUE,
    VISION_ATTENTION_OUTPUT,
    VISION_FFN_NORM,
    VISION_UP,
    VISION_DOWN,
    VISION_PROJECTOR_FIRST,
    VISION_PROJECTOR_SECOND,
    VISION_CONNECTOR,
    VISION_NEWLINE_ROW,
} vision_role;

typedef struct vision_weight {
    vision_role role;
    int layer;
    bool bias;
} vision_weight;

// NULL if the files lack it.
const tensor *vision_weight_find(const model_settings *source, vision_weight id);
// One that must be there, as a matrix of this shape once its leading dimensions are merged. With 0
// rows, any number will do.
const tensor *vision_weight_take(const model_settings *source, vision_weight id, int columns,
                                 int rows);

// tower.c. Fills in all of *eyes that follows its config.
void vision_tower_build(const model_settings *source, vision_model *eyes);
