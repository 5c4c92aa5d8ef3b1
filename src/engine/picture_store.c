// A picture is looked for by its file's bytes, which needs no decoding, and then by its tiles'.
#include "engine/picture_store.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/mix.h"

typedef TAILQ_HEAD(picture_queue, picture) picture_queue;

struct picture_store {
    const vision_model *eyes;
    size_t budget;
    pthread_mutex_t lock;
    picture_queue pictures; // the least recently taken first
    size_t size;
};

picture_store *picture_store_new(const vision_model *eyes, size_t budget) {
    picture_store *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (picture_store){.eyes = eyes, .budget = budget};
    pthread_mutex_init(&self->lock, NULL);
    TAILQ_INIT(&self->pictures);
    return self;
}

static void picture_free(picture *shown) {
    free(shown->cut.pixels);
    free(shown->outputs);
    free(shown->rows);
    free(shown);
}

// The lock must be held. What is in use stays, even over the budget.
static void trim(picture_store *self, size_t budget) {
    for (picture *next, *old = TAILQ_FIRST(&self->pictures); old && self->size > budget;
         old = next) {
        next = TAILQ_NEXT(old, link);
        if (old->holders > 0)
            continue;
        TAILQ_REMOVE(&self->pictures, old, link);
        self->size -= old->size;
        picture_free(old);
    }
}

void picture_store_free(picture_store *self) {
    if (!self)
        return;
    trim(self, 0);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

const vision_model *picture_eyes(const picture *shown) {
    return shown->owner->eyes;
}

// ---- Making one ----

// The digest is a strong one so that nobody can work towards another's picture.
static bool digest_of(const void *header, size_t header_size, const void *bytes, size_t size,
                      picture_digest *out, brisk_error *error) {
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    bool done = state && EVP_DigestInit_ex(state, EVP_sha256(), NULL) &&
                EVP_DigestUpdate(state, header, header_size) &&
                EVP_DigestUpdate(state, bytes, size) &&
                EVP_DigestFinal_ex(state, (unsigned char *)out->words, NULL);
    EVP_MD_CTX_free(state);
    return done || error_no_memory(error);
}

static size_t pixels_size(const tiles *cut) {
    return cut->count * tile_bytes(cut);
}

// It covers all that the rows depend on besides the tower, since pages on disk are named by it.
static bool digest_content(const vision_model *eyes, picture *shown, image_size size, uint64_t root,
                           brisk_error *error) {
    const vision_config *config = &eyes->config;
    struct {
        uint64_t root;
        image_size tile_size;
        image_size size;
        float colours[2][IMAGE_CHANNELS];
    } header = {root, shown->cut.size,
                config->unpads ? size : (image_size){shown->cut.columns, shown->cut.rows}};
    memcpy(header.colours[0], config->tiling.mean, sizeof *header.colours);
    memcpy(header.colours[1], config->deviation, sizeof *header.colours);
    return digest_of(&header, sizeof header, shown->cut.pixels, pixels_size(&shown->cut),
                     &shown->content, error);
}

static bool lay_out_rows(const vision_model *eyes, picture *shown, image_size size,
                         brisk_error *error) {
    size_t width = (size_t)eyes->tower.vocabulary_size;
    image_size each = vision_tile_tokens(eyes, &shown->cut);
    size_t outputs_size =
        (size_t)shown->cut.count * each.width * each.height * width * sizeof(float);
    shown->size = outputs_size + pixels_size(&shown->cut);
    shown->token_count = vision_arrange(eyes, size, &shown->cut, NULL);
    shown->outputs = malloc(outputs_size);
    shown->rows = malloc(shown->token_count * sizeof *shown->rows);
    int32_t *sources = malloc(shown->token_count * sizeof *sources);
    bool allocated = shown->outputs && shown->rows && sources;
    if (allocated)
        vision_arrange(eyes, size, &shown->cut, sources);
    for (int32_t i = 0; allocated && i < shown->token_count; i++)
        shown->rows[i] =
            sources[i] == VISION_NEWLINE ? eyes->newline : shown->outputs + sources[i] * width;
    free(sources);
    return allocated || error_no_memory(error);
}

static picture *picture_new(picture_store *self, const buffer *file, uint64_t root,
                            int64_t *decoded_pixels, brisk_error *error) {
    picture *shown = calloc(1, sizeof *shown);
    if (!shown) {
        error_no_memory(error);
        return NULL;
    }
    shown->owner = self;
    image decoded = {0};
    bool made = image_decode(file->data, file->length, &decoded, error) &&
                tiles_cut(&self->eyes->config.tiling, &decoded, &shown->cut, error) &&
                digest_content(self->eyes, shown, decoded.size, root, error) &&
                lay_out_rows(self->eyes, shown, decoded.size, error);
    *decoded_pixels += (int64_t)decoded.size.width * decoded.size.height;
    free(decoded.pixels);
    if (made)
        return shown;
    picture_free(shown);
    return NULL;
}

// ---- Sharing ----

// The lock must be held. content may be NULL.
static picture *find(picture_store *self, const picture_digest *file,
                     const picture_digest *content) {
    picture *shown;
    TAILQ_FOREACH_REVERSE(shown, &self->pictures, picture_queue, link) {
        if (memcmp(&shown->file, file, sizeof *file) != 0 &&
            (!content || memcmp(&shown->content, content, sizeof *content) != 0))
            continue;
        TAILQ_REMOVE(&self->pictures, shown, link);
        TAILQ_INSERT_TAIL(&self->pictures, shown, link);
        shown->file = *file;
        shown->holders++;
        break;
    }
    return shown;
}

picture *picture_take(picture_store *self, const buffer *file, uint64_t root, bool afresh,
                      int64_t *decoded_pixels, brisk_error *error) {
    picture_digest name;
    if (!digest_of(&root, sizeof root, file->data, file->length, &name, error))
        return NULL;
    pthread_mutex_lock(&self->lock);
    picture *known = afresh ? NULL : find(self, &name, NULL);
    pthread_mutex_unlock(&self->lock);
    picture *made = known ? NULL : picture_new(self, file, root, decoded_pixels, error);
    if (!made)
        return known;

    pthread_mutex_lock(&self->lock);
    known = afresh ? NULL : find(self, &name, &made->content);
    if (!known) {
        made->file = name;
        made->holders = 1;
        TAILQ_INSERT_TAIL(&self->pictures, made, link);
        self->size += made->size;
        trim(self, self->budget);
    }
    pthread_mutex_unlock(&self->lock);
    if (known)
        picture_free(made);
    return known ? known : made;
}

void picture_hold(picture *shown) {
    pthread_mutex_lock(&shown->owner->lock);
    shown->holders++;
    pthread_mutex_unlock(&shown->owner->lock);
}

void picture_release(picture *shown) {
    if (!shown)
        return;
    picture_store *self = shown->owner;
    pthread_mutex_lock(&self->lock);
    shown->holders--;
    trim(self, self->budget);
    pthread_mutex_unlock(&self->lock);
}

void picture_finish_tile(picture *shown) {
    shown->encoded_tiles++;
    if (!picture_is_encoded(shown))
        return;
    picture_store *self = shown->owner;
    size_t freed = pixels_size(&shown->cut);
    free(shown->cut.pixels);
    shown->cut.pixels = NULL;
    pthread_mutex_lock(&self->lock);
    shown->size -= freed;
    self->size -= freed;
    pthread_mutex_unlock(&self->lock);
}

int32_t picture_token(const picture *shown, int32_t index) {
    uint64_t hash = mix_hash(shown->content.words[index % PICTURE_DIGEST_WORDS], (uint64_t)index);
    return -2 - (int32_t)(hash % (INT32_MAX - 1));
}
