// The limits on images, within a request and across requests.
#include <png.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "engine/picture_gate.h"
#include "engine/prompt_pictures.h"
#include "support/check.h"

enum { SIDE = 32, PICTURE_BYTES = SIDE * SIDE * IMAGE_CHANNELS + sizeof(float), PLENTY = 1 << 30 };

static vision_model eyes;
static brisk_error error;

// A tower that makes one value of each tile.
static picture_store *open_store(tiling_kind kind, int side, picture_limits limits) {
    eyes = (vision_model){.config = {.tiling = {kind, FILTER_BILINEAR, side, 8 * side},
                                     .patch_size = side,
                                     .shuffle = 1},
                          .tower.vocabulary_size = 1};
    return picture_store_with(&eyes, limits);
}

// Squares of one grey each, from `first` on. Those that are cut short can be measured, but would
// fail to decode.
static brisk_chat *chat_of(int count, int first, int step, bool cut_short) {
    brisk_chat *chat = brisk_chat_new();
    brisk_chat_add(chat, "user", NULL, 0, NULL);
    for (int i = 0; i < count; i++) {
        uint8_t file[256], level = (uint8_t)(first + i * step);
        size_t size = sizeof file;
        png_image header = {.version = PNG_IMAGE_VERSION, .width = 1, .height = 1};
        png_image_write_to_memory(&header, file, &size, 0, &level, 0, NULL);
        brisk_chat_add_image(chat, file, size - (cut_short ? 20 : 0), NULL);
    }
    return chat;
}

static bool take(prompt_pictures *out, picture_store *library, brisk_chat *chat,
                 brisk_error *failure) {
    *out = (prompt_pictures){0};
    bool taken = prompt_pictures_take(out, library, chat, 0, false, failure);
    brisk_chat_free(chat);
    if (!taken)
        prompt_pictures_free(out);
    return taken;
}

static void a_request_is_refused_before_anything_is_decoded(void **state) {
    (void)state;
    static const struct {
        tiling_kind kind;
        int side, most;
        const char *refusal;
    } cases[] = {
        {TILING_SQUARE, 1, 1024, "1025 images are more than the limit of 1024"},
        {TILING_SPLIT, 1, 15, "the first 16 images come to more than 1024 tiles"},
        {TILING_SQUARE, 896, 334,
         "first 335 images come to more than 268435456 pixels at the model"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        picture_store *library = open_store(cases[i].kind, cases[i].side, (picture_limits){0});
        prompt_pictures taken;
        assert_false(take(&taken, library, chat_of(cases[i].most, 0, 1, true), &error));
        assert_contains(error.message, "image 1: the PNG file is cut short");
        assert_false(take(&taken, library, chat_of(cases[i].most + 1, 0, 1, true), &error));
        assert_contains(error.message, cases[i].refusal);
        assert_int_equal(error.status, BRISK_INVALID_ARGUMENT);
        assert_string_equal(error.field, "messages");
        picture_store_free(library);
    }
}

static void requests_together_hold_no_more_than_the_limit(void **state) {
    (void)state;
    picture_store *library =
        open_store(TILING_SQUARE, SIDE, (picture_limits){PICTURE_BYTES, 5 * PICTURE_BYTES, PLENTY});
    prompt_pictures first, second, third;
    assert_true(take(&first, library, chat_of(3, 0, 1, false), &error));
    assert_false(take(&second, library, chat_of(3, 10, 1, false), &error));
    assert_int_equal(error.status, BRISK_OUT_OF_MEMORY);
    assert_contains(error.message, "try again");

    // A failure gives back what it reserved, and an image that is held already costs nothing more.
    assert_false(take(&second, library, chat_of(2, 10, 1, true), &error));
    assert_int_equal(error.status, BRISK_INVALID_ARGUMENT);
    assert_true(take(&second, library, chat_of(5, 0, 1, false), &error));
    assert_true(take(&third, library, chat_of(50, 4, 0, false), &error));
    assert_ptr_equal(third.items[49].shown, second.items[4].shown);
    prompt_pictures_free(&first);
    prompt_pictures_free(&second);
    prompt_pictures_free(&third);

    // Alone, a request may pass it.
    assert_true(take(&first, library, chat_of(9, 20, 1, false), &error));
    prompt_pictures_free(&first);
    picture_store_free(library);
}

typedef struct visitor {
    picture_gate *gate;
    size_t bytes;
    pthread_t thread;
    atomic_size_t found_used; // 0 until it has entered
} visitor;

static void *visit(void *argument) {
    visitor *self = argument;
    picture_gate_enter(self->gate, self->bytes);
    pthread_mutex_lock(&self->gate->lock);
    self->found_used = self->gate->used;
    pthread_mutex_unlock(&self->gate->lock);
    picture_gate_leave(self->gate, self->bytes);
    return NULL;
}

static void a_huge_image_waits_to_be_alone_and_small_ones_pass_it(void **state) {
    (void)state;
    picture_gate gate;
    picture_gate_init(&gate, 10);
    picture_gate_enter(&gate, 6);
    visitor huge = {&gate, 50}, small = {&gate, 4};
    assert_true(thread_start(&huge.thread, "huge", visit, &huge, NULL));
    usleep(20000);
    assert_true(thread_start(&small.thread, "small", visit, &small, NULL));
    pthread_join(small.thread, NULL);
    assert_int_equal(small.found_used, 10);
    assert_int_equal(huge.found_used, 0);
    picture_gate_leave(&gate, 6);
    pthread_join(huge.thread, NULL);
    assert_int_equal(huge.found_used, 50);
    picture_gate_destroy(&gate);
}

static atomic_int served, failed_otherwise;

static void *send_requests(void *library) {
    for (int i = 0; i < 40; i++) {
        prompt_pictures taken;
        brisk_error failure;
        if (take(&taken, library, chat_of(3, served % 7, 1, false), &failure)) {
            served++;
            prompt_pictures_free(&taken);
        } else {
            failed_otherwise += failure.status != BRISK_OUT_OF_MEMORY;
        }
    }
    return NULL;
}

static void a_crowd_under_tight_limits_leaves_nothing_reserved(void **state) {
    (void)state;
    picture_store *library =
        open_store(TILING_SQUARE, SIDE, (picture_limits){0, 8 * PICTURE_BYTES});
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(thread_start(&threads[i], "client", send_requests, library, NULL));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_true(served > 0);
    assert_int_equal(failed_otherwise, 0);
    assert_true(picture_store_reserve(library, PLENTY, NULL)); // as only an empty store allows
    picture_store_free(library);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_refused_before_anything_is_decoded),
        cmocka_unit_test(requests_together_hold_no_more_than_the_limit),
        cmocka_unit_test(a_huge_image_waits_to_be_alone_and_small_ones_pass_it),
        cmocka_unit_test(a_crowd_under_tight_limits_leaves_nothing_reserved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
