#include "models/export_metadata.h"

enum { GGUF_QUANTIZATION_VERSION = 2 };

static void put_shape(key_writer *out, const model_family *family, const decoder_config *config) {
    keys_put_size(out, "block_count", config->layers);
    keys_put_size(out, "context_length", config->context);
    keys_put_size(out, "embedding_length", config->width);
    keys_put_size(out, "feed_forward_length", config->ffn_widths[0]);
    keys_put_size(out, "vocab_size", config->vocabulary_size);
    keys_put_size(out, "attention.head_count", config->heads);
    keys_put_size(out, "attention.head_count_kv", config->global.kv_heads);
    keys_put_size(out, "attention.key_length", config->global.size);
    keys_put_size(out, "attention.value_length", config->global.size);
    keys_put_number(out, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    if (!config->window)
        return;
    keys_put_size(out, "attention.sliding_window", config->window);
    if (family->habits.window_period || memchr(config->slides, false, config->layers))
        keys_put_list(out, "attention.sliding_window_pattern", META_BOOL, config->slides,
                      config->layers);
}

static void put_experts(key_writer *out, const experts_config *experts) {
    keys_put_size(out, "expert_count", experts->count);
    keys_put_size(out, "expert_used_count", experts->chosen);
    keys_put_size(out, "expert_feed_forward_length", experts->ffn_width);
    if (experts->shared_width)
        keys_put_size(out, "expert_shared_feed_forward_length", experts->shared_width);
    if (experts->weighs_all)
        gguf_writer_set_bool(out->writer, keys_full_name(out, "expert_weights_norm"), false);
}

static void put_rope(key_writer *out, const rope_config *rotation) {
    keys_put_size(out, "rope.dimension_count", rotation->dims);
    keys_put_number(out, "rope.freq_base", rotation->base);
    int32_t sections[ROPE_AXES + 1] = {0}; // the format has a fourth axis
    memcpy(sections, rotation->sections, sizeof rotation->sections);
    if (sections[0])
        keys_put_list(out, "rope.dimension_sections", META_I32, sections, COUNT_OF(sections));
    if (rotation->original_context)
        keys_put_size(out, "rope.scaling.original_context_length", rotation->original_context);
    float usual = rope_config_usual_magnitude(rotation);
    if (rotation->magnitude != usual)
        keys_put_number(out, "rope.scaling.attn_factor", rotation->magnitude / usual);
    if (rotation->scaling != ROPE_LINEAR && rotation->scaling != ROPE_YARN)
        return;
    gguf_writer_set_string(out->writer, keys_full_name(out, "rope.scaling.type"),
                           rotation->scaling == ROPE_YARN ? "yarn" : "linear");
    keys_put_number(out, "rope.scaling.factor", rotation->factor);
    if (rotation->scaling != ROPE_YARN)
        return;
    keys_put_number(out, "rope.scaling.yarn_beta_fast", rotation->yarn.beta_fast);
    keys_put_number(out, "rope.scaling.yarn_beta_slow", rotation->yarn.beta_slow);
    gguf_writer_set_bool(out->writer, keys_full_name(out, "rope.scaling.yarn_truncate"),
                         rotation->yarn.truncate);
}

static void put_advice(key_writer *out, const char *key, float value) {
    if (value >= 0)
        keys_put_number(out, key, value);
}

static void put_sampling(gguf_writer *writer, const sampling_defaults *sampling) {
    key_writer out = {.writer = writer, .prefix = "general.sampling"};
    put_advice(&out, "temp", sampling->temperature);
    put_advice(&out, "top_p", sampling->top_p);
    put_advice(&out, "min_p", sampling->min_p);
    put_advice(&out, "penalty_repeat", sampling->repeat_penalty);
    if (sampling->banned_count > 0)
        gguf_writer_set_array(writer, BANNED_TOKENS_KEY, META_I32, sampling->banned,
                              (size_t)sampling->banned_count);
    if (sampling->top_k >= 0)
        gguf_writer_set_i32(writer, keys_full_name(&out, "top_k"), sampling->top_k);
}

static bool translate_folder(const model *loaded, gguf_writer *writer, brisk_error *error) {
    const decoder_config *config = &loaded->config;
    const model_family *family = loaded->definition;
    key_writer out = {.writer = writer, .prefix = family->architecture};
    put_shape(&out, family, config);
    put_rope(&out, &config->global.rotation);
    if (config->experts.count > 0)
        put_experts(&out, &config->experts);
    if (family->write_keys)
        family->write_keys(&out, config);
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
