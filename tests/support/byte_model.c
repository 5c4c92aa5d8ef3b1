// Writing the byte model.
#include "support/byte_model.h"

#include <stdio.h>

#include "store/gguf_writer.h"
#include "support/check.h"

enum { WIDTH = 64, HIDDEN = 128, KV_WIDTH = 32 };

static void set_vocabulary(gguf_writer *writer) {
    enum { NORMAL = 1, UNKNOWN = 2, CONTROL = 3, BYTE = 6 };
    char spellings[256][8];
    text_view tokens[BYTE_MODEL_VOCABULARY] = {{"<unk>", 5}, {"<s>", 3}, {"</s>", 4}};
    int32_t types[BYTE_MODEL_VOCABULARY] = {UNKNOWN, CONTROL, CONTROL};
    float scores[BYTE_MODEL_VOCABULARY] = {0};
    for (int byte = 0; byte < 256; byte++) {
        snprintf(spellings[byte], sizeof spellings[byte], "<0x%02X>", byte);
        tokens[BYTE_MODEL_FIRST_BYTE + byte] = (text_view){spellings[byte], 6};
        types[BYTE_MODEL_FIRST_BYTE + byte] = BYTE;
    }
    tokens[BYTE_MODEL_SPACE] = (text_view){"\xE2\x96\x81", 3};
    types[BYTE_MODEL_SPACE] = NORMAL;
    gguf_writer_set_string(writer, "tokenizer.ggml.model", "llama");
    gguf_writer_set_array(writer, "tokenizer.ggml.tokens", META_STRING, tokens, COUNT_OF(tokens));
    gguf_writer_set_array(writer, "tokenizer.ggml.token_type", META_I32, types, COUNT_OF(types));
    gguf_writer_set_array(writer, "tokenizer.ggml.scores", META_F32, scores, COUNT_OF(scores));
    gguf_writer_set_u32(writer, "tokenizer.ggml.bos_token_id", BYTE_MODEL_BOS);
    gguf_writer_set_u32(writer, "tokenizer.ggml.eos_token_id", BYTE_MODEL_EOS);
    gguf_writer_set_string(writer, "tokenizer.chat_template",
                           "{% for message in messages %}{{ message.content }}{% endfor %}");
}

static void set_shape(gguf_writer *writer) {
    gguf_writer_set_string(writer, "general.architecture", "llama");
    gguf_writer_set_u32(writer, "llama.context_length", BYTE_MODEL_CONTEXT);
    gguf_writer_set_u32(writer, "llama.embedding_length", WIDTH);
    gguf_writer_set_u32(writer, "llama.feed_forward_length", HIDDEN);
    gguf_writer_set_u32(writer, "llama.block_count", 1);
    gguf_writer_set_u32(writer, "llama.attention.head_count", WIDTH / KV_WIDTH);
    gguf_writer_set_u32(writer, "llama.attention.head_count_kv", 1);
    gguf_writer_set_f32(writer, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
}

bool byte_model_write(const char *path) {
    static const struct {
        const char *name;
        int columns;
        int rows;
    } shapes[] = {
        {"token_embd.weight", WIDTH, BYTE_MODEL_VOCABULARY},
        {"blk.0.attn_norm.weight", WIDTH, 1},
        {"blk.0.attn_q.weight", WIDTH, WIDTH},
        {"blk.0.attn_k.weight", WIDTH, KV_WIDTH},
        {"blk.0.attn_v.weight", WIDTH, KV_WIDTH},
        {"blk.0.attn_output.weight", WIDTH, WIDTH},
        {"blk.0.ffn_norm.weight", WIDTH, 1},
        {"blk.0.ffn_gate.weight", WIDTH, HIDDEN},
        {"blk.0.ffn_up.weight", WIDTH, HIDDEN},
        {"blk.0.ffn_down.weight", HIDDEN, WIDTH},
        {"output_norm.weight", WIDTH, 1},
    };
    gguf_writer *writer = gguf_writer_open(path, NULL);
    if (!writer)
        return false;
    set_shape(writer);
    set_vocabulary(writer);
    int weight_count = 0;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        gguf_writer_add_tensor(writer,
                               &(tensor){.name = shapes[i].name,
                                         .type = QUANT_F32,
                                         .dim_count = shapes[i].rows > 1 ? 2 : 1,
                                         .dims = {shapes[i].columns, shapes[i].rows, 1, 1}});
        weight_count += shapes[i].columns * shapes[i].rows;
    }
    uint64_t seed = 1;
    bool written = true;
    for (int i = 0; written && i < weight_count; i++) {
        float weight = test_random_float(&seed) * 0.6F;
        written = gguf_writer_write(writer, &weight, sizeof weight, NULL);
    }
    written = written && gguf_writer_finish(writer, NULL);
    gguf_writer_close(writer);
    return written;
}
