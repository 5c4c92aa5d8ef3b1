#include "models/weight_names.h"

#include <stdio.h>

enum { MOST_FOLDER_NAMES = 4 };

// Each is a format that may take the expert.
static const struct {
    const char *gguf;
    const char *folder[MOST_FOLDER_NAMES];
} NAMES[] = {
    [WEIGHT_EMBEDDING] = {"token_embd.weight", {"embed_tokens.weight"}},
    [WEIGHT_OUTPUT_NORM] = {"output_norm.weight", {"norm.weight"}},
    [WEIGHT_OUTPUT] = {"output.weight", {"lm_head.weight"}},
    [WEIGHT_ROPE_DIVISORS] = {"rope_freqs.weight"},
    [WEIGHT_ROPE_LONG_DIVISORS] = {"rope_factors_long.weight"},
    [WEIGHT_ROPE_SHORT_DIVISORS] = {"rope_factors_short.weight"},
    [WEIGHT_LAYER_EMBEDDING] = {"per_layer_token_embd.weight", {"embed_tokens_per_layer.weight"}},
    [WEIGHT_LAYER_PROJECTION] = {"per_layer_model_proj.weight",
                                 {"per_layer_model_projection.weight"}},
    [WEIGHT_LAYER_PROJECTION_NORM] = {"per_layer_proj_norm.weight",
                                      {"per_layer_projection_norm.weight"}},
    [WEIGHT_ATTENTION_NORM] = {"attn_norm.weight", {"input_layernorm.weight"}},
    [WEIGHT_QUERY] = {"attn_q.weight", {"self_attn.q_proj.weight"}},
    [WEIGHT_KEY] = {"attn_k.weight", {"self_attn.k_proj.weight"}},
    [WEIGHT_VALUE] = {"attn_v.weight", {"self_attn.v_proj.weight"}},
    [WEIGHT_QUERY_KEY_VALUE] = {"attn_qkv.weight", {"self_attn.qkv_proj.weight"}},
    [WEIGHT_QUERY_NORM] = {"attn_q_norm.weight", {"self_attn.q_norm.weight"}},
    [WEIGHT_KEY_NORM] = {"attn_k_norm.weight", {"self_attn.k_norm.weight"}},
    [WEIGHT_SINKS] = {"attn_sinks.weight", {"self_attn.sinks"}},
    [WEIGHT_ATTENTION_OUTPUT] = {"attn_output.weight", {"self_attn.o_proj.weight"}},
    [WEIGHT_AFTER_ATTENTION_NORM] = {"post_attention_norm.weight",
                                     {"post_attention_layernorm.weight"}},
    [WEIGHT_RECUR_INPUT] = {"attn_qkv.weight", {"linear_attn.in_proj_qkv.weight"}},
    [WEIGHT_RECUR_GATE] = {"attn_gate.weight", {"linear_attn.in_proj_z.weight"}},
    [WEIGHT_RECUR_INPUT_GATE] = {"attn_qkv_gate.weight"},
    [WEIGHT_RECUR_STRENGTH] = {"ssm_beta.weight", {"linear_attn.in_proj_b.weight"}},
    [WEIGHT_RECUR_PACE] = {"ssm_alpha.weight", {"linear_attn.in_proj_a.weight"}},
    [WEIGHT_RECUR_STRENGTH_PACE] = {"ssm_beta_alpha.weight"},
    [WEIGHT_RECUR_CONVOLUTION] = {"ssm_conv1d.weight", {"linear_attn.conv1d.weight"}},
    [WEIGHT_RECUR_DECAY_RATES] = {"ssm_a", {"linear_attn.A_log"}},
    [WEIGHT_RECUR_DECAY_BIASES] = {"ssm_dt.bias", {"linear_attn.dt_bias"}},
    [WEIGHT_RECUR_NORM] = {"ssm_norm.weight", {"linear_attn.norm.weight"}},
    [WEIGHT_RECUR_OUTPUT] = {"ssm_out.weight", {"linear_attn.out_proj.weight"}},
    [WEIGHT_FFN_NORM] = {"ffn_norm.weight", {"post_attention_layernorm.weight"}},
    [WEIGHT_BEFORE_FFN_NORM] = {"ffn_norm.weight", {"pre_feedforward_layernorm.weight"}},
    [WEIGHT_GATE] = {"ffn_gate.weight", {"mlp.gate_proj.weight"}},
    [WEIGHT_UP] = {"ffn_up.weight", {"mlp.up_proj.weight"}},
    [WEIGHT_GATE_UP] = {"ffn_up.weight", {"mlp.gate_up_proj.weight"}},
    [WEIGHT_DOWN] = {"ffn_down.weight", {"mlp.down_proj.weight"}},
    [WEIGHT_AFTER_FFN_NORM] = {"post_ffw_norm.weight", {"post_feedforward_layernorm.weight"}},
    [WEIGHT_ROUTER] = {"ffn_gate_inp.weight",
                       {"mlp.gate.weight", "block_sparse_moe.gate.weight", "mlp.router.weight",
                        "router.proj.weight"}},
    [WEIGHT_ROUTER_NORM] = {"ffn_gate_inp.scale", {"router.scale"}},
    [WEIGHT_EXPERT_GATES] = {"ffn_gate_exps.weight"},
    [WEIGHT_EXPERT_UPS] = {"ffn_up_exps.weight"},
    [WEIGHT_EXPERT_GATES_UPS] = {"ffn_gate_up_exps.weight",
                                 {"mlp.experts.gate_up_proj", "experts.gate_up_proj"}},
    [WEIGHT_EXPERT_DOWNS] = {"ffn_down_exps.weight",
                             {"mlp.experts.down_proj", "experts.down_proj"}},
    [WEIGHT_EXPERT_SCALES] = {"ffn_down_exps.scale", {"router.per_expert_scale"}},
    [WEIGHT_ONE_GATE] = {"ffn_gate.%d.weight",
                         {"mlp.experts.%d.gate_proj.weight",
                          "block_sparse_moe.experts.%d.w1.weight"}},
    [WEIGHT_ONE_UP] = {"ffn_up.%d.weight",
                       {"mlp.experts.%d.up_proj.weight", "block_sparse_moe.experts.%d.w3.weight"}},
    [WEIGHT_ONE_DOWN] = {"ffn_down.%d.weight",
                         {"mlp.experts.%d.down_proj.weight",
                          "block_sparse_moe.experts.%d.w2.weight"}},
    [WEIGHT_SHARED_ROUTER] = {"ffn_gate_inp_shexp.weight", {"mlp.shared_expert_gate.weight"}},
    [WEIGHT_SHARED_GATE] = {"ffn_gate_shexp.weight", {"mlp.shared_expert.gate_proj.weight"}},
    [WEIGHT_SHARED_UP] = {"ffn_up_shexp.weight", {"mlp.shared_expert.up_proj.weight"}},
    [WEIGHT_SHARED_DOWN] = {"ffn_down_shexp.weight", {"mlp.shared_expert.down_proj.weight"}},
    [WEIGHT_BEFORE_EXPERTS_NORM] = {"pre_ffw_norm_2.weight",
                                    {"pre_feedforward_layernorm_2.weight"}},
    [WEIGHT_AFTER_EXPERTS_NORM] = {"post_ffw_norm_2.weight",
                                   {"post_feedforward_layernorm_2.weight"}},
    [WEIGHT_BESIDE_EXPERTS_NORM] = {"post_ffw_norm_1.weight",
                                    {"post_feedforward_layernorm_1.weight"}},
    [WEIGHT_LAYER_INPUT_GATE] = {"inp_gate.weight", {"per_layer_input_gate.weight"}},
    [WEIGHT_LAYER_INPUT_OUTPUT] = {"proj.weight", {"per_layer_projection.weight"}},
    [WEIGHT_LAYER_INPUT_NORM] = {"post_norm.weight", {"post_per_layer_input_norm.weight"}},
    [WEIGHT_LAYER_SCALE] = {"layer_output_scale.weight", {"layer_scalar"}},
};

// Where a folder may have the language model: alone, without its head, or inside a vision model.
static const struct {
    const char *body;
    const char *head;
} HOMES[] = {
    {"model.", ""},
    {"", ""},
    {"language_model.model.", "language_model."},
    {"model.language_model.", ""},
    {"model.text_model.", ""},
};

// What takes the place of ".weight", and what follows a name that does not end so.
static const struct {
    const char *gguf;
    const char *folder;
    const char *bare;
} ENDINGS[] = {
    [WEIGHT_MAIN] = {".weight", ".weight", ""},
    [WEIGHT_BIAS] = {".bias", ".bias", "_bias"},
    [WEIGHT_CODES] = {"_blocks", "_blocks", "_blocks"},
    [WEIGHT_EXPONENTS] = {"_scales", "_scales", "_scales"},
    [WEIGHT_ADAPTER_IN] = {".weight.lora_a", ".lora_A.weight", ".lora_A.weight"},
    [WEIGHT_ADAPTER_OUT] = {".weight.lora_b", ".lora_B.weight", ".lora_B.weight"},
};

static weight_name spell(weight_id id, bool gguf, const char *pattern, size_t home) {
    char stem[64], layer[24] = "";
    snprintf(stem, sizeof stem, pattern, id.expert);
    char *usual_ending = strstr(stem, ".weight");
    const char *ending = gguf ? ENDINGS[id.kind].gguf : ENDINGS[id.kind].folder;
    if (usual_ending)
        *usual_ending = '\0';
    else
        ending = ENDINGS[id.kind].bare;
    if (id.role >= WEIGHT_ATTENTION_NORM)
        snprintf(layer, sizeof layer, "%s.%d.", gguf ? "blk" : "layers", id.layer);
    const char *place = id.role == WEIGHT_OUTPUT ? HOMES[home].head : HOMES[home].body;
    const char *wrapper = id.kind >= WEIGHT_ADAPTER_IN ? "base_model.model." : "";
    weight_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s%s%s", gguf ? "" : wrapper, gguf ? "" : place,
             layer, stem, ending);
    return name;
}

weight_name weight_name_of(weight_id id, store_format format) {
    bool gguf = format == STORE_GGUF || !NAMES[id.role].folder[0];
    return spell(id, gguf, gguf ? NAMES[id.role].gguf : NAMES[id.role].folder[0], 0);
}

tensor *weight_find(store *files, weight_id id) {
    if (id.role == WEIGHT_UNNAMED)
        return NULL;
    bool gguf = store_format_of(files) == STORE_GGUF;
    for (size_t i = 0; i < (gguf ? 1 : MOST_FOLDER_NAMES * COUNT_OF(HOMES)); i++) {
        const char *pattern =
            gguf ? NAMES[id.role].gguf : NAMES[id.role].folder[i / COUNT_OF(HOMES)];
        if (!pattern)
            break;
        weight_name name = spell(id, gguf, pattern, i % COUNT_OF(HOMES));
        tensor *found = store_tensor(files, name.text);
        if (found)
            return found;
    }
    return NULL;
}

bool weight_is_of_tower(const char *name) {
    static const char *const PARTS[] = {"vision",     "visual.",       "_projector.",
                                        "connector.", "image_newline", "audio"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        found |= strstr(name, PARTS[i]) != NULL;
    return found;
}
