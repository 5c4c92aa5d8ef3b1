// A model's eyes: a tower that turns one tile of an image into rows of the language model's width,
// and the rules for cutting images into tiles and laying the rows out in a prompt. Immutable.
#pragma once

#include "image/tiling.h"
#include "plan/batch.h"
#include "plan/plan.h"
#include "store/store.h"
#include "text/tokenizer.h"

typedef enum vision_family {
    VISION_LLAVA,
    VISION_SMOLVLM,
    VISION_GEMMA,
    VISION_QWEN,
} vision_family;

#define VISION_FAMILY_NAMES "LLaVA, SmolVLM, Gemma 3, Qwen3-VL and Qwen3.5"

enum { VISION_MAX_TOKENS = 16384 };

enum { VISION_MAX_PATCH_SIZE = 64, VISION_MAX_TAPS = 8 };

typedef struct vision_config {
    vision_family family;
    int most_tokens; // that the operator allows an image of varying size, or 0
    tiling_rule tiling;
    float deviation[IMAGE_CHANNELS];
    bool unpads; // a grid's rows are stitched into one map, less the padding
    int patch_size;
    int shuffle; // so many patches a side become one token
    int width;
    int heads;
    int layers; // that run
    float epsilon;
    activation curve;
    activation projector_curve;

    // Qwen's.
    int table_side; // of the learned positions, which are stretched over each image
    int frames;     // of a video, that a folder's patch kernel spans
    double rope_base;
    // The layers whose results also go to the language model's first layers ("deepstack").
    int tap_count;
    int taps[VISION_MAX_TAPS];
} vision_config;

typedef struct vision_model {
    store *files;
    store *own_files; // the same if they are not the language model's, or else NULL
    vision_config config;
    plan tower;

    // Of the largest tile. Only Qwen's differ in size.
    int32_t most_rows;
    int32_t most_tokens;

    // Made at load, and kept as long as the files.
    const tensor *position_table; // floats, with any class embedding added to the first row
    const float *newline;         // or NULL
} vision_model;

// What a vision model must suit.
typedef struct vision_partner {
    store *files;
    const tokenizer *vocabulary;
    const plan *forward;
    int most_tokens; // as in vision_config
} vision_partner;

// wanted is an mmproj file, "none", or NULL for what the model's folder has. Sets *out to NULL if
// that is nothing.
bool vision_open(const vision_partner *partner, const char *wanted, vision_model **out,
                 brisk_error *error);
void vision_close(vision_model *eyes);
// Such as "LLaVA 1.6".
const char *vision_name(const vision_model *eyes);

// ---- inputs.c ----

// One tile as the tower takes it. The arrays are the caller's, with room for the largest.
typedef struct vision_tile {
    int32_t row_count;
    int32_t output_count;
    int32_t *tokens;
    float *inputs; // [row_count][the plan's input width]
    row_geometry *geometry;
    int32_t *output_rows;
} vision_tile;

// The floats in one of a plan's input rows.
int vision_input_width(const plan *reader);
// Across and down one tile.
image_size vision_tile_tokens(const vision_model *eyes, const tiles *cut);
void vision_read_tile(const vision_model *eyes, const tiles *cut, int index, vision_tile *out);

// ---- layout.c ----

enum { VISION_NEWLINE = -1 };

// For each of an image's tokens, writes its row among the tiles' outputs, or VISION_NEWLINE, and
// returns their number. sources may be NULL.
int32_t vision_arrange(const vision_model *eyes, image_size size, const tiles *cut,
                       int32_t *sources);
// What the model's own template writes for an image.
const char *vision_placeholder(const vision_model *eyes);
// Appends what stands for an image of so many tokens in a prompt.
void vision_write_image(const vision_model *eyes, const tiles *cut, int32_t token_count,
                        prompt *out);

// Whether the language model needs vision_token_geometry.
bool vision_has_geometry(const vision_model *eyes);
// Of an image's token or, past the last, of the text that follows. Earlier images' shifts add to
// it.
row_geometry vision_token_geometry(const vision_model *eyes, const tiles *cut, int32_t index);
