// The images that requests have shown, by content, so that each is decoded and encoded once.
// Any thread may take and release them; only the step thread encodes.
#pragma once

#include <sys/queue.h>

#include "models/vision.h"

enum { PICTURE_DIGEST_WORDS = 4 };

typedef struct picture_digest {
    uint64_t words[PICTURE_DIGEST_WORDS];
} picture_digest;

typedef struct picture_store picture_store;

typedef struct picture {
    picture_store *owner;
    picture_digest content;
    int32_t token_count;
    const float **rows; // for each token
    float *outputs;     // of the tower, tile after tile

    // The step thread's, but for the tiles' counts. The pixels go once all are encoded.
    tiles cut;
    int32_t encoded_tiles;

    // Under the store's lock.
    TAILQ_ENTRY(picture) link;
    picture_digest file; // that it last came from
    int32_t holders;
    size_t size;
} picture;

picture_store *picture_store_new(const vision_model *eyes, size_t budget);
// Every picture must have been released.
void picture_store_free(picture_store *self);

// Requests share a picture only if their roots are equal. With `afresh`, it is not looked for.
// Adds the pixels that it had to decode to *decoded_pixels.
picture *picture_take(picture_store *self, const buffer *file, uint64_t root, bool afresh,
                      int64_t *decoded_pixels, brisk_error *error);
const vision_model *picture_eyes(const picture *shown);
// For one that is held already.
void picture_hold(picture *shown);
void picture_release(picture *shown);
// Notes that the outputs of the next tile have been written.
void picture_finish_tile(picture *shown);

static inline bool picture_is_encoded(const picture *shown) {
    return shown->encoded_tiles == shown->cut.count;
}

// What stands for one of its rows among tokens, and so in the cache: a hash, below -1.
int32_t picture_token(const picture *shown, int32_t index);
