// A picture is looked for by its file's bytes, which needs no decoding, and then by its tiles'.
#include "engine/picture_store.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/machine.h"
#include "base/mix.h"
#include "base/sha256.h"
#include "engine/picture_gate.h"

// The shares are of the memory that is left once the model is loaded.
enum { HELD_SHARE = 4, WORKING_SHARE = 8, MAX_WORKING_BYTES = 1 << 30 };

typedef TAILQ_HEAD(picture_queue, picture) picture_queue;

struct picture_store {
    const vision_model *eyes;
    size_t budget; // beyond which pictures that no request holds are freed
    size_t most_held;
    picture_gate decoding;
    pthread_mutex_t lock;
    picture_queue pictures; // the least recently taken first
    size_t size;
    size_t reserved;
};

picture_store *picture_store_with(const vision_model *eyes, picture_limits limits) {
    picture_store *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (picture_store){.eyes = eyes, .budget = limits.kept, .most_held = limits.held};
    picture_gate_init(&self->decoding, limits.working);
    pthread_mutex_init(&self->lock, NULL);
    TAILQ_INIT(&self->pictures);
    return self;
}

picture_store *picture_store_new(const vision_model *eyes, size_t budget) {
    uint64_t available = machine_available_memory();
    return picture_store_with(eyes,
                              (picture_limits){budget, MAX(available / HELD_SHARE, budget),
                                               MIN(available / WORKING_SHARE, MAX_WORKING_BYTES)});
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
    picture_gate_destroy(&self->decoding);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

const vision_model *picture_eyes(const picture *shown) {
    return shown->owner->eyes;
}

// ---- Memory ----

static size_t pixels_size(const tiles *cut) {
    return cut->count * tile_bytes(cut);
}

static size_t outputs_size(const vision_model *eyes, const tiles *cut) {
    image_size each = vision_tile_tokens(eyes, cut);
    return (size_t)cut->count * each.width * each.height * eyes->tower.vocabulary_size *
           sizeof(float);
}

bool picture_measure(const picture_store *self, const buffer *file, picture_cost *out,
                     brisk_error *error) {
    const tiling_rule *rule = &self->eyes->config.tiling;
    image_header header;
    if (!image_measure(file->data, file->length, &header, error) ||
        !tiles_measure(rule, header.size, &out->shape, error))
        return false;
    out->pixels = tiles_source_pixels(rule, header.size);
    out->held_bytes = pixels_size(&out->shape) + outputs_size(self->eyes, &out->shape);
    size_t cutting = header.result_bytes + tiles_working_bytes(rule, header.size, &out->shape);
    out->working_bytes = MAX(header.working_bytes, cutting);
    return true;
}

// Waiting could last as long as another request's reader likes. While the store is within its
// budget any request passes, so that the limit never refuses one for good.
bool picture_store_reserve(picture_store *self, size_t bytes, brisk_error *error) {
    pthread_mutex_lock(&self->lock);
    size_t used = self->size + self->reserved;
    bool fits = bytes == 0 || used <= self->budget || used + bytes <= self->most_held;
    self->reserved += fits ? bytes : 0;
    pthread_mutex_unlock(&self->lock);
    return fits || error_set(error, BRISK_OUT_OF_MEMORY,
                             "the images need %zu MiB, and those of the requests under way hold "
                             "%zu of the %zu MiB that all may; try again when some have finished",
                             DIV_UP(bytes, 1 << 20), used >> 20, self->most_held >> 20);
}

void picture_store_unreserve(picture_store *self, size_t bytes) {
    pthread_mutex_lock(&self->lock);
    self->reserved -= bytes;
    pthread_mutex_unlock(&self->lock);
}

// ---- Making one ----

// It covers all that the rows depend on besides the tower, since pages on disk are named by it.
static void digest_content(const vision_model *eyes, picture *shown, image_size size,
                           uint64_t root) {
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
    sha256_of(&header, sizeof header, shown->cut.pixels, pixels_size(&shown->cut),
              (uint8_t *)shown->content.words);
}

static bool lay_out_rows(const vision_model *eyes, picture *shown, image_size size,
                         brisk_error *error) {
    size_t width = (size_t)eyes->tower.vocabulary_size;
    shown->size = outputs_size(eyes, &shown->cut) + pixels_size(&shown->cut);
    shown->token_count = vision_arrange(eyes, size, &shown->cut, NULL);
    shown->outputs = malloc(outputs_size(eyes, &shown->cut));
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

static picture *picture_new(picture_store *self, const picture_source *source, brisk_error *error) {
    picture *shown = calloc(1, sizeof *shown);
    if (!shown) {
        error_no_memory(error);
        return NULL;
    }
    shown->owner = self;
    image decoded = {0};
    bool made = image_decode(source->file->data, source->file->length, &decoded, error) &&
                tiles_cut(&self->eyes->config.tiling, &decoded, &shown->cut, error) &&
                lay_out_rows(self->eyes, shown, decoded.size, error);
    free(decoded.pixels);
    if (made) {
        digest_content(self->eyes, shown, decoded.size, source->root);
        return shown;
    }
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

picture_source picture_source_of(const buffer *file, uint64_t root, bool afresh) {
    picture_source source = {file, root, afresh};
    sha256_of(&root, sizeof root, file->data, file->length, (uint8_t *)source.name.words);
    return source;
}

picture *picture_find(picture_store *self, const picture_source *source) {
    pthread_mutex_lock(&self->lock);
    picture *known = source->afresh ? NULL : find(self, &source->name, NULL);
    pthread_mutex_unlock(&self->lock);
    return known;
}

// Returns the store's own picture of the same content, if it has one.
static picture *share(picture_store *self, const picture_source *source, picture *made) {
    pthread_mutex_lock(&self->lock);
    picture *known = source->afresh ? NULL : find(self, &source->name, &made->content);
    if (!known) {
        made->file = source->name;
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

picture *picture_make(picture_store *self, const picture_source *source, const picture_cost *cost,
                      brisk_error *error) {
    picture_gate_enter(&self->decoding, cost->working_bytes);
    picture *shown = picture_find(self, source); // another may have made it in the meantime
    if (!shown && (shown = picture_new(self, source, error)))
        shown = share(self, source, shown);
    picture_gate_leave(&self->decoding, cost->working_bytes);
    return shown;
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
