#include "support/task_model.h"

#include <stdio.h>

#include "store/gguf_writer.h"
#include "support/byte_model.h"

static void copy_settings(store *files, gguf_writer *writer) {
    static const char *const markers[] = {"pre", "suf", "mid", "rep", "sep"};
    char key[96];
    for (size_t i = 0; i < store_meta_count(files); i++) {
        meta_value value = *store_meta_at(files, i);
        if (strncmp(value.key, "llama.", strlen("llama.")) == 0) {
            snprintf(key, sizeof key, "qwen3%s", strchr(value.key, '.'));
            value.key = key;
        }
        gguf_writer_set(writer, &value);
    }
    gguf_writer_set_string(writer, "general.architecture", "qwen3");
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        snprintf(key, sizeof key, "tokenizer.ggml.fim_%s_token_id", markers[i]);
        gguf_writer_set_u32(writer, key, BYTE_MODEL_FIRST_BYTE + 1 + i);
    }
}

// The added tensors take their values from the start of the first, the token table.
static bool copy_tensors(store *files, gguf_writer *writer, bool ranks) {
    const tensor *table = store_tensor_at(files, 0);
    int64_t width = tensor_columns(table);
    const tensor added[] = {
        {"blk.0.attn_q_norm.weight", QUANT_F32, QUANT_F32, 1, {width / 2, 1, 1, 1}},
        {"blk.0.attn_k_norm.weight", QUANT_F32, QUANT_F32, 1, {width / 2, 1, 1, 1}},
        {"cls.output.weight", QUANT_F32, QUANT_F32, 2, {width, 2, 1, 1}},
    };
    size_t own = store_tensor_count(files), count = own + COUNT_OF(added) - !ranks;
    for (size_t i = 0; i < count; i++)
        gguf_writer_add_tensor(writer, i < own ? store_tensor_at(files, i) : &added[i - own]);
    for (size_t i = 0; i < count; i++) {
        const tensor *shape = i < own ? store_tensor_at(files, i) : &added[i - own];
        for (int64_t row = 0; row < tensor_row_count(shape); row++)
            if (!gguf_writer_write(writer, tensor_rows(i < own ? shape : table, row, 1, NULL),
                                   tensor_row_size(shape), NULL))
                return false;
    }
    return true;
}

bool task_model_write(const char *path, brisk_task task) {
    store *files = byte_model_write(path) ? store_open(path, NULL) : NULL;
    gguf_writer *writer = files ? gguf_writer_open(path, NULL) : NULL;
    if (writer)
        copy_settings(files, writer);
    bool written = writer && copy_tensors(files, writer, task == BRISK_TASK_RERANK) &&
                   gguf_writer_finish(writer, NULL);
    gguf_writer_close(writer);
    store_close(files);
    return written;
}
