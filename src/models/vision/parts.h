// What the files of this folder share. Failures go to source->error.
#pragma once

#include "models/settings.h"
#include "models/vision.h"

// config.c. Takes the source of a GGUF file, or that of a folder's config.json.
void vision_config_read(const model_settings *source, vision_config *out);
// The same source, for the settings in an object of its JSON or under another GGUF prefix.
model_settings vision_section(const model_settings *source, const char *prefix,
                              const char *json_key);
// A list's numbers in order, those of a list of pairs too. NaN past its end.
double vision_number_at(const model_settings *source, setting name, size_t index);

// preprocessing.c. Fills in the rest of the tiling rule and the colours, from the same source.
void vision_preprocessing_read(const model_settings *source, vision_config *out);

// layout.c. A token that the family's language models have and others lack, or NULL.
const char *vision_telling_token(vision_family family);

// weights.c
typedef enum vision_role {
    VISION_PATCHES,
    VISION_LATER_PATCHES, // the kernel of a video's second frame, which GGUF keeps apart
    VISION_CLASS,
    VISION_POSITIONS,
    VISION_FIRST_NORM,
    VISION_LAST_NORM,
    VISION_ATTENTION_NORM,
    VISION_QUERY,
    VISION_KEY,
    VISION_VALUE,
    VISION_QUERY_KEY_VALUE,
    VISION_ATTENTION_OUTPUT,
    VISION_FFN_NORM,
    VISION_UP,
    VISION_DOWN,
    VISION_PROJECTOR_FIRST,
    VISION_PROJECTOR_SECOND,
    VISION_TAP_NORM,
    VISION_TAP_FIRST,
    VISION_TAP_SECOND,
    VISION_CONNECTOR,
    VISION_POOLED_NORM,
    VISION_POOLED_PROJECTION,
    VISION_NEWLINE_ROW,
} vision_role;

typedef struct vision_weight {
    vision_role role;
    int layer;
    bool bias;
} vision_weight;

enum { VISION_MAX_ROWS = 1 << 20 };

// NULL if the files lack it.
const tensor *vision_weight_find(const model_settings *source, vision_weight id);
// One that must be there, as a matrix of this shape once its leading dimensions are merged. With 0
// rows, any number will do.
const tensor *vision_weight_take(const model_settings *source, vision_weight id, int columns,
                                 int rows);

// clip.c and qwen.c. Each fills in all of *eyes that follows its config.
void vision_build_clip(const model_settings *source, vision_model *eyes);
void vision_build_qwen(const model_settings *source, vision_model *eyes);
