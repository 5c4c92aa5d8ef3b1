// Taking a request's images: all are measured and held against the limits before any is decoded.
#include <stdlib.h>

#include "engine/prompt_pictures.h"

// These bound a request's memory and its time: a file of 8 KB can take a second to decode.
enum {
    MAX_TILES = 1024,
    MAX_TILE_PIXELS = MAX_TILES * 512 * 512,
    MAX_DECODED_PIXELS = 8 * IMAGE_MAX_PIXELS,
};

typedef struct arrival {
    picture_source source;
    picture_cost cost; // only the shape, unless it must be made
    size_t twin;       // the first image with the same file, which may be this one
} arrival;

typedef struct intake {
    picture_store *library;
    placed_picture *items;
    arrival *arrivals;
    int64_t tile_count;
    int64_t tile_pixels;
    int64_t decoded_pixels;
    size_t new_bytes;
} intake;

static bool blame(size_t number, brisk_error *error) {
    if (error && error->status == BRISK_INVALID_ARGUMENT)
        strcpy(error->field, "messages"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    return error_prefix(error, "image %zu", number + 1);
}

static size_t find_twin(const intake *self, size_t number) {
    const picture_source *own = &self->arrivals[number].source;
    size_t twin = own->afresh ? number : 0;
    while (memcmp(&self->arrivals[twin].source.name, &own->name, sizeof own->name) != 0)
        twin++;
    return twin;
}

// Holds the picture if the store has it.
static bool measure(intake *self, size_t number, brisk_error *error) {
    arrival *next = &self->arrivals[number];
    tiles *shape = &next->cost.shape;
    next->twin = find_twin(self, number);
    if (next->twin != number) {
        *shape = self->arrivals[next->twin].cost.shape;
        return true;
    }
    const picture *known = self->items[number].shown = picture_find(self->library, &next->source);
    if (known)
        *shape = (tiles){.count = known->cut.count, .size = known->cut.size};
    return known || picture_measure(self->library, next->source.file, &next->cost, error) ||
           blame(number, error);
}

static bool count(intake *self, size_t number, brisk_error *error) {
    const picture_cost *cost = &self->arrivals[number].cost;
    const tiles *shape = &cost->shape;
    self->tile_count += shape->count;
    self->tile_pixels += (int64_t)shape->count * shape->size.width * shape->size.height;
    self->decoded_pixels += cost->pixels;
    self->new_bytes += cost->held_bytes;
    const struct {
        int64_t used;
        int limit;
        const char *unit;
        const char *remedy;
    } limits[] = {
        {self->tile_count, MAX_TILES, "tiles", "send fewer"},
        {self->tile_pixels, MAX_TILE_PIXELS, "pixels at the model's scale", "send fewer"},
        {self->decoded_pixels, MAX_DECODED_PIXELS, "pixels", "scale them down"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (limits[i].used > limits[i].limit)
            return error_field(
                error, "messages",
                "the first %zu images come to more than %d %s, which is the limit; %s", number + 1,
                limits[i].limit, limits[i].unit, limits[i].remedy);
    return true;
}

static bool survey(intake *self, const brisk_chat *chat, uint64_t root, bool afresh,
                   brisk_error *error) {
    for (const chat_message *message = chat->messages; message < chat->messages + chat->count;
         message++) {
        for (size_t i = 0; i < message->image_count; i++) {
            const chat_image *given = &message->images[i];
            self->arrivals[given->number].source = picture_source_of(&given->file, root, afresh);
            if (!measure(self, given->number, error) || !count(self, given->number, error))
                return false;
        }
    }
    return true;
}

static bool make(intake *self, size_t number, brisk_error *error) {
    const arrival *next = &self->arrivals[number];
    picture **shown = &self->items[number].shown;
    if (next->twin != number)
        picture_hold(*shown = self->items[next->twin].shown);
    else if (!*shown)
        *shown = picture_make(self->library, &next->source, &next->cost, error);
    return *shown || blame(number, error);
}

static bool make_all(intake *self, size_t image_count, brisk_error *error) {
    if (!picture_store_reserve(self->library, self->new_bytes, error))
        return false;
    bool ok = true;
    for (size_t i = 0; i < image_count; i++) {
        ok = ok && make(self, i, error);
        picture_store_unreserve(self->library, self->arrivals[i].cost.held_bytes);
    }
    return ok;
}

bool prompt_pictures_take(prompt_pictures *self, picture_store *library, const brisk_chat *chat,
                          uint64_t root, bool afresh, brisk_error *error) {
    if (!chat || chat->image_count == 0)
        return true;
    if (!library)
        return error_field(
            error, "messages",
            "this model cannot see images; brisk runs the vision of " VISION_FAMILY_NAMES
            ", from a folder or from an mmproj file beside the model or named by --mmproj");
    if (chat->image_count > MAX_TILES)
        return error_field(error, "messages",
                           "%zu images are more than the limit of %d; send fewer",
                           chat->image_count, MAX_TILES);
    self->items = calloc(chat->image_count, sizeof *self->items);
    self->count = self->items ? chat->image_count : 0;
    intake taken = {library, self->items, calloc(chat->image_count, sizeof *taken.arrivals)};
    bool ok = taken.items && taken.arrivals ? survey(&taken, chat, root, afresh, error) &&
                                                  make_all(&taken, self->count, error)
                                            : error_no_memory(error);
    free(taken.arrivals);
    return ok;
}
