// A write that fails leaves the destination as it was, and nothing beside it.
#include "support/check.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file_write.h"
#include "store/gguf_writer.h"

static void check_failure(quant_type type, size_t bytes, const char *message) {
    char folder[] = "/tmp/brisk-writer-XXXXXX";
    assert_non_null(mkdtemp(folder));
    char *path = path_join(folder, "model.gguf");
    assert_true(file_replace(path, "old", 3, NULL));

    brisk_error error;
    assert_null(gguf_writer_open(folder, &error));
    gguf_writer *writer = gguf_writer_open(path, &error);
    assert_non_null(writer);
    gguf_writer_add_tensor(writer,
                           &(tensor){.name = "a", .type = type, .dim_count = 1, .dims = {4}});
    assert_false(gguf_writer_write(writer, (uint8_t[32]){0}, bytes, &error) &&
                 gguf_writer_finish(writer, &error));
    assert_contains(error.message, message);
    gguf_writer_close(writer);

    char *kept = file_read(path, NULL, NULL);
    assert_string_equal(kept, "old");
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
    free(kept);
    free(path);
}

static void failures_lose_nothing(void **state) {
    (void)state;
    check_failure(QUANT_F32, 15, "short of bytes");
    check_failure(QUANT_F32, 17, "more bytes");
    check_failure(QUANT_Q8_0, 0, "not whole Q8_0 blocks");
}

static void a_full_disk_is_named(void **state) {
    (void)state;
    if (path_kind_of("/dev/full") != PATH_OTHER)
        skip();
    output_file file;
    brisk_error error;
    assert_true(output_open(&file, "/dev/full", &error));
    assert_false(output_write(&file, "x", 1, &error));
    assert_contains(error.message, "the disk is full");
    output_close(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(failures_lose_nothing),
                                       cmocka_unit_test(a_full_disk_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
