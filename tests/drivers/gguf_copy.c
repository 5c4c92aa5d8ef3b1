// Usage: gguf_copy FROM TO. Copies a model through the writer, adding a key of each kind.
#include <stdio.h>

#include "store/gguf_writer.h"

static bool copy(store *files, gguf_writer *writer, brisk_error *error) {
    for (size_t i = 0; i < store_meta_count(files); i++)
        gguf_writer_set(writer, store_meta_at(files, i));
    gguf_writer_set_string(writer, "general.architecture", "replaced");
    gguf_writer_set_u32(writer, "u32", 7);
    gguf_writer_set_i32(writer, "i32", -7);
    gguf_writer_set_f32(writer, "f32", 0.5F);
    gguf_writer_set_bool(writer, "bool", true);
    gguf_writer_set_array(writer, "words", META_STRING, (text_view[]){{"a", 1}, {"", 0}, {"bc", 2}},
                          3);
    gguf_writer_set_array(writer, "numbers", META_I16, (int16_t[]){1, -2}, 2);
    for (size_t i = 0; i < store_tensor_count(files); i++)
        gguf_writer_add_tensor(writer, store_tensor_at(files, i));
    for (size_t i = 0; i < store_tensor_count(files); i++) {
        const tensor *source = store_tensor_at(files, i);
        for (int64_t row = 0; row < tensor_row_count(source); row++)
            if (!gguf_writer_write(writer, tensor_rows(source, row, 1, NULL),
                                   tensor_row_size(source), error))
                return false;
    }
    return gguf_writer_finish(writer, error);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    brisk_error error;
    store *files = store_open(argv[1], &error);
    gguf_writer *writer = files ? gguf_writer_open(argv[2], &error) : NULL;
    bool ok = writer && copy(files, writer, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    gguf_writer_close(writer);
    store_close(files);
    return !ok;
}
