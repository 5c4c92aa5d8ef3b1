// Writing the byte model.
#include "support/byte_model.h"

#include <stdio.h>
#include <stdlib.h>

#include "store/gguf_writer.h"
#include "support/check.h"

enum { POOL_WEIGHTS = 1 << 20 }; // larger tensors repeat themselves

static bool set_vocabulary(gguf_writer *writer, int size) {
    enum { NORMAL = 1, UNKNOWN = 2, CONTROL = 3, BYTE = 6 };
    static const char *const specials[] = {"<unk>", "<s>", "</s>"};
    char(*spellings)[16] = calloc(size, sizeof *spellings);
    text_view *tokens = calloc(size, sizeof *tokens);
    int32_t *types = calloc(size, sizeof *types);
    float *scores = calloc(size, sizeof *scores);
    bool ready = spellings && tokens && types && scores;
    for (int id = 0; ready && id < size; id++) {
        char *text = spellings[id];
        if (id < BYTE_MODEL_FIRST_BYTE)
            snprintf(text, sizeof *spellings, "%s", specials[id]);
        else if (id < BYTE_MODEL_SPACE)
            snprintf(text, sizeof *spellings, "<0x%02X>", id - BYTE_MODEL_FIRST_BYTE);
        else
            snprintf(text, sizeof *spellings, "\xE2\x96\x81%.0d", id - BYTE_MODEL_SPACE);
        tokens[id] = (text_view){text, strlen(text)};
        types[id] = id == 0                      ? UNKNOWN
                    : id < BYTE_MODEL_FIRST_BYTE ? CONTROL
                    : id < BYTE_MODEL_SPACE      ? BYTE
                                                 : NORMAL;
    }
    size_t count = ready ? (size_t)size : 0;
    gguf_writer_set_string(writer, "tokenizer.ggml.model", "llama");
    gguf_writer_set_array(writer, "tokenizer.ggml.tokens", META_STRING, tokens, count);
    gguf_writer_set_array(writer, "tokenizer.ggml.token_type", META_I32, types, count);
    gguf_writer_set_array(writer, "tokenizer.ggml.scores", META_F32, scores, count);
    gguf_writer_set_u32(writer, "tokenizer.ggml.bos_token_id", BYTE_MODEL_BOS);
    gguf_writer_set_u32(writer, "tokenizer.ggml.eos_token_id", BYTE_MODEL_EOS);
    gguf_writer_set_string(writer, "tokenizer.chat_template",
                           "{% for message in messages %}{{ message.content }}{% endfor %}");
    free(spellings);
    free(tokens);
    free(types);
    free(scores);
    return ready;
}

static void set_shape(gguf_writer *writer, const byte_model_shape *shape) {
    gguf_writer_set_string(writer, "general.architecture", "llama");
    gguf_writer_set_u32(writer, "llama.context_length", shape->context);
    gguf_writer_set_u32(writer, "llama.embedding_length", shape->width);
    gguf_writer_set_u32(writer, "llama.feed_forward_length", shape->hidden);
    gguf_writer_set_u32(writer, "llama.block_count", shape->layers);
    gguf_writer_set_u32(writer, "llama.attention.head_count", shape->heads);
    gguf_writer_set_u32(writer, "llama.attention.head_count_kv", shape->kv_heads);
    gguf_writer_set_f32(writer, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
}

// The tensors are gone through twice: to declare them, and to write them.
typedef struct tensor_pass {
    gguf_writer *writer;
    const byte_model_shape *shape;
    float *pool; // NULL while declaring; twice POOL_WEIGHTS, with the encoded ones last
    uint64_t seed;
    bool failed;
} tensor_pass;

static void write_weights(tensor_pass *pass, quant_type type, size_t count) {
    const quant_format *format = quant_format_of(type);
    size_t drawn = MIN(count, POOL_WEIGHTS);
    for (size_t i = 0; i < drawn; i++)
        pass->pool[i] = test_random_float(&pass->seed) * pass->shape->weight_limit;
    format->encode(pass->pool, drawn / format->block_values, pass->pool + POOL_WEIGHTS);
    for (size_t done = 0; !pass->failed && done < count; done += drawn)
        pass->failed = !gguf_writer_write(pass->writer, pass->pool + POOL_WEIGHTS,
                                          quant_size(type, MIN(drawn, count - done)), NULL);
}

// layer is -1 for a tensor outside the layers.
static void put(tensor_pass *pass, int layer, const char *role, quant_type type, int columns,
                int rows) {
    char name[48];
    if (layer < 0)
        snprintf(name, sizeof name, "%s.weight", role);
    else
        snprintf(name, sizeof name, "blk.%d.%s.weight", layer, role);
    if (pass->pool)
        write_weights(pass, type, (size_t)columns * (size_t)rows);
    else
        gguf_writer_add_tensor(
            pass->writer, &(tensor){name, type, type, rows > 1 ? 2 : 1, {columns, rows, 1, 1}});
}

static void put_tensors(tensor_pass *pass) {
    const byte_model_shape *shape = pass->shape;
    int width = shape->width, kv_width = width / shape->heads * shape->kv_heads;
    put(pass, -1, "token_embd", shape->type, width, shape->vocabulary);
    for (int layer = 0; layer < shape->layers; layer++) {
        quant_type sensitive = layer % 2 ? shape->type : shape->fine_type;
        put(pass, layer, "attn_norm", QUANT_F32, width, 1);
        put(pass, layer, "attn_q", shape->type, width, width);
        put(pass, layer, "attn_k", shape->type, width, kv_width);
        put(pass, layer, "attn_v", sensitive, width, kv_width);
        put(pass, layer, "attn_output", shape->type, width, width);
        put(pass, layer, "ffn_norm", QUANT_F32, width, 1);
        put(pass, layer, "ffn_gate", shape->type, width, shape->hidden);
        put(pass, layer, "ffn_up", shape->type, width, shape->hidden);
        put(pass, layer, "ffn_down", sensitive, shape->hidden, width);
    }
    put(pass, -1, "output_norm", QUANT_F32, width, 1);
    if (shape->untied)
        put(pass, -1, "output", shape->fine_type, width, shape->vocabulary);
}

bool byte_model_write_shaped(const char *path, const byte_model_shape *shape) {
    tensor_pass pass = {gguf_writer_open(path, NULL), shape, .seed = 1};
    if (!pass.writer)
        return false;
    set_shape(pass.writer, shape);
    put_tensors(&pass);
    pass.pool = malloc(sizeof *pass.pool * 2 * POOL_WEIGHTS);
    pass.failed = !pass.pool || !set_vocabulary(pass.writer, shape->vocabulary);
    if (!pass.failed)
        put_tensors(&pass);
    bool written = !pass.failed && gguf_writer_finish(pass.writer, NULL);
    gguf_writer_close(pass.writer);
    free(pass.pool);
    return written;
}

bool byte_model_write(const char *path) {
    return byte_model_write_shaped(path, &(byte_model_shape){.width = 64,
                                                             .hidden = 128,
                                                             .heads = 2,
                                                             .kv_heads = 1,
                                                             .layers = 1,
                                                             .vocabulary = BYTE_MODEL_VOCABULARY,
                                                             .context = BYTE_MODEL_CONTEXT,
                                                             .weight_limit = 0.6F});
}
