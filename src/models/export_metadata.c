#include "models/export_metadata.h"

#include <stdio.h>

enum { GGUF_QUANTIZATION_VERSION = 2 };

// Keys that share a prefix.
typedef struct section {
    gguf_writer *writer;
    const char *prefix;
    char key[128];
} section;

static const char *full_key(section *out, const char *key) {
    snprintf(out->key, sizeof out->key, "%s.%s", out->prefix, key);
    return out->key;
}

static void put_size(section *out, const char *key, int value) {
    gguf_writer_set_u32(out->writer, full_key(out, key), value);
}

static void put_number(section *out, const char *key, float value) {
    gguf_writer_set_f32(out->writer, full_key(out, key), value);
}

static void put_shape(section *out, const decoder_config *config) {
    put_size(out, "block_count", config->layers);
    put_size(out, "context_length", config->context);
    put_size(out, "embedding_length", config->width);
    put_size(out, "feed_forward_length", config->ffn_width);
    put_size(out, "vocab_size", config->vocabulary_size);
    put_size(out, "attention.head_count", config->heads);
    put_size(out, "attention.head_count_kv", config->kv_heads);
    put_size(out, "attention.key_length", config->head_size);
    put_size(out, "attention.value_length", config->head_size);
    put_number(out, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    if (!config->window)
        return;
    put_size(out, "attention.sliding_window", config->window);
    if (memchr(config->slides, false, config->layers))
        gguf_writer_set_array(out->writer, full_key(out, "attention.sliding_window_pattern"),
                              META_BOOL, config->slides, config->layers);
}

static void put_rope(section *out, const rope_config *rotation) {
    put_size(out, "rope.dimension_count", rotation->dims);
    put_number(out, "rope.freq_base", rotation->base);
    if (rotation->scaling == ROPE_UNSCALED)
        return;
    gguf_writer_set_string(out->writer, full_key(out, "rope.scaling.type"),
                           rotation->scaling == ROPE_YARN ? "yarn" : "linear");
    put_number(out, "rope.scaling.factor", rotation->factor);
    if (rotation->scaling != ROPE_YARN)
        return;
    put_size(out, "rope.scaling.original_context_length", rotation->yarn.original_context);
    put_number(out, "rope.scaling.yarn_beta_fast", rotation->yarn.beta_fast);
    put_number(out, "rope.scaling.yarn_beta_slow", rotation->yarn.beta_slow);
    float usual = rope_config_usual_magnitude(rotation);
    if (rotation->magnitude != usual)
        put_number(out, "rope.scaling.attn_factor", rotation->magnitude / usual);
}

static void put_advice(section *out, const char *key, float value) {
    if (value >= 0)
        put_number(out, key, value);
}

static void put_sampling(gguf_writer *writer, const sampling_defaults *sampling) {
    section out = {.writer = writer, .prefix = "general.sampling"};
    put_advice(&out, "temp", sampling->temperature);
    put_advice(&out, "top_p", sampling->top_p);
    put_advice(&out, "min_p", sampling->min_p);
    put_advice(&out, "penalty_repeat", sampling->repeat_penalty);
    if (sampling->top_k >= 0)
        gguf_writer_set_i32(writer, full_key(&out, "top_k"), sampling->top_k);
}

static bool translate_folder(const model *loaded, gguf_writer *writer, brisk_error *error) {
    const decoder_config *config = &loaded->config;
    if (config->rotation.scaling == ROPE_YARN && !config->rotation.yarn.truncate)
        return error_set(error, BRISK_BAD_MODEL,
                         "%s: GGUF has no key for YaRN with \"truncate\": false; run the folder "
                         "with --quant instead",
                         store_path(loaded->files));
    section out = {.writer = writer, .prefix = loaded->definition->architecture};
    put_shape(&out, config);
    put_rope(&out, &config->rotation);
    put_sampling(writer, &loaded->sampling);
    const char *template = chat_template_source(loaded->chat);
    if (template)
        gguf_writer_set_string(writer, "tokenizer.chat_template", template);
    return tokenizer_write_gguf(loaded->vocabulary, writer, config->vocabulary_size, error);
}

bool export_metadata(const model *loaded, const char *name, gguf_writer *writer,
                     brisk_error *error) {
    gguf_writer_set_string(writer, "general.architecture", loaded->definition->architecture);
    if (name)
        gguf_writer_set_string(writer, "general.name", name);
    for (size_t i = 0; i < store_meta_count(loaded->files); i++)
        gguf_writer_set(writer, store_meta_at(loaded->files, i));
    gguf_writer_set_u32(writer, "general.file_type", loaded->mix->gguf_file_type);
    gguf_writer_set_u32(writer, "general.quantization_version", GGUF_QUANTIZATION_VERSION);
    return store_format_of(loaded->files) == STORE_GGUF || translate_folder(loaded, writer, error);
}
