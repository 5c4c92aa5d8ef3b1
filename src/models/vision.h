// A model's eyes: a tower that turns one tile of an image into rows of the language model's width,
// and the rules for cutting images into tiles and laying the rows out in a prompt. Immutable.
#pragma once

#include "image/tiling.h"
#include "plan/plan.h"
#include "store/store.h"
#include "text/tokenizer.h"

// SmolVLM puts it around each tile.
#define VISION_TILE_TOKEN "<fake_token_around_image>"

typedef enum vision_family { VISION_LLAVA, VISION_SMOLVLM } vision_family;

typedef struct vision_config {
    vision_family family;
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
} vision_config;

typedef struct vision_model {
    store *files;
    store *own_files; // the same if they are not the language model's, or else NULL
    vision_config config;
    plan tower;

    // The tower's batch is always the same but for its inputs. A class row, if any, comes first.
    int32_t row_count;
    int32_t *positions; // as tokens
    int32_t tile_tokens;
    int32_t *output_rows;

    // Made at load, with data that is owned.
    tensor patch_matrix;   // padded with columns of zeros, as a GPU needs
    tensor position_table; // with the class embedding added to its first row
    float *newline;        // or NULL
} vision_model;

// What a vision model must suit.
typedef struct vision_partner {
    store *files;
    const tokenizer *vocabulary;
    const plan *forward;
} vision_partner;

// wanted is an mmproj file, "none", or NULL for what the model's folder has. Sets *out to NULL if
// that is nothing.
bool vision_open(const vision_partner *partner, const char *wanted, vision_model **out,
                 brisk_error *error);
void vision_close(vision_model *eyes);
// Such as "LLaVA 1.6".
const char *vision_name(const vision_model *eyes);

// ---- layout.c ----

// Writes the tower's row_count input rows for a tile's pixels, side by side.
void vision_cut_patches(const vision_model *eyes, const uint8_t *pixels, float *rows);

enum { VISION_NEWLINE = -1 };

// For each of an image's tokens, writes its row among the tiles' outputs, or VISION_NEWLINE, and
// returns their number. sources may be NULL.
int32_t vision_arrange(const vision_model *eyes, image_size size, const tiles *cut,
                       int32_t *sources);
// Appends what stands for an image of so many tokens in a prompt.
void vision_write_image(const vision_model *eyes, const tiles *cut, int32_t token_count,
                        prompt *out);
