// The images that requests have shown, by content, so that each is decoded and encoded once.
// Any thread may take and release them; only the step thread encodes.
#pragma once

#include <sys/queue.h>

#include "models/vision.h"

enum { PICTURE_DIGEST_WORDS = 4 };

// A SHA-256, so that nobody can work towards another's picture.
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

// In bytes, for all requests together.
typedef struct picture_limits {
    size_t kept;    // for later requests
    size_t held;    // in tiles and rows
    size_t working; // while decoding and scaling
} picture_limits;

picture_store *picture_store_with(const vision_model *eyes, picture_limits limits);
// The same, keeping `budget`, and with the other limits set by the memory that is available.
picture_store *picture_store_new(const vision_model *eyes, size_t budget);
// Every picture must have been released.
void picture_store_free(picture_store *self);

typedef struct picture_source {
    const buffer *file;
    uint64_t root; // requests share a picture only if theirs are equal
    bool afresh;   // it is not looked for
    picture_digest name;
} picture_source;

// What making a picture would take.
typedef struct picture_cost {
    tiles shape;
    int64_t pixels; // to decode
    size_t held_bytes;
    size_t working_bytes;
} picture_cost;

picture_source picture_source_of(const buffer *file, uint64_t root, bool afresh);
// Holds the picture, if the file is known.
picture *picture_find(picture_store *self, const picture_source *source);
// From the file's header alone.
bool picture_measure(const picture_store *self, const buffer *file, picture_cost *out,
                     brisk_error *error);
// For the held_bytes of pictures that are yet to be made. Fails as BRISK_OUT_OF_MEMORY.
bool picture_store_reserve(picture_store *self, size_t bytes, brisk_error *error);
void picture_store_unreserve(picture_store *self, size_t bytes);
// Waits for its working_bytes, and holds the picture.
picture *picture_make(picture_store *self, const picture_source *source, const picture_cost *cost,
                      brisk_error *error);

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
