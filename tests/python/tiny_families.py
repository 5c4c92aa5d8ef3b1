"""Tiny seeded models of the families that are not Llama with another name.

The configs and weights are what tiny_models.write_folder takes; family_gguf.py writes them as GGUF.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tiny_models
from tiny_models import TOKENS, Config, Weights, head_size

Shapes = Iterator[tuple[str, tuple[int, ...]]]
WINDOWED, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"


def make_config(model_type: str, name: str, **changes: Any) -> Config:
    return tiny_models.make_config(model_type, architectures=[f"{name}ForCausalLM"], **changes)


EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
AXES = {"rope_type": "default", "rope_theta": 1e5, "mrope_interleaved": True}
QWEN3_5 = {
    "num_hidden_layers": 4,
    "layer_types": [LINEAR, FULL] * 2,
    "full_attention_interval": 2,
    "head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": AXES | {"partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]},
}
QWEN3_VL = {
    "num_hidden_layers": 3,
    "head_dim": 32,
    "rope_parameters": AXES | {"mrope_section": [6, 5, 5]},
}
GEMMA = {"head_dim": 32, "sliding_window": 40, "tie_word_embeddings": True}
GEMMA4 = GEMMA | {
    "global_head_dim": 64,
    "vocab_size_per_layer_input": len(TOKENS),
    "final_logit_softcapping": 3.0,
    "rope_parameters": {
        WINDOWED: {"rope_type": "default", "rope_theta": 1e4},
        FULL: {"rope_type": "proportional", "rope_theta": 1e5, "partial_rotary_factor": 0.25},
    },
}
GPT_OSS = {
    "num_hidden_layers": 3,
    "head_dim": 32,
    "intermediate_size": 96,
    "num_local_experts": 5,
    "num_experts_per_tok": 3,
    "sliding_window": 24,
    "attention_bias": True,
    "rope_theta": 150000,
    "rope_scaling": {
        "rope_type": "yarn",
        "factor": 4.0,
        "original_max_position_embeddings": 512,
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "truncate": False,
    },
}

FAMILIES = {
    "mixtral": make_config(
        "mixtral", "Mixtral", num_local_experts=4, num_experts_per_tok=2, rope_theta=1e6
    ),
    "qwen3-moe": make_config("qwen3_moe", "Qwen3Moe", head_dim=32, norm_topk_prob=True, **EXPERTS),
    "qwen3-moe-mixed": make_config("qwen3_moe", "Qwen3Moe", mlp_only_layers=[0], **EXPERTS),
    "qwen3-vl": make_config("qwen3_vl_text", "Qwen3VL", **QWEN3_VL),
    "qwen3-vl-moe": make_config(
        "qwen3_vl_moe_text", "Qwen3VLMoe", **QWEN3_VL, **EXPERTS | {"moe_intermediate_size": 96}
    ),
    "qwen3.5": make_config("qwen3_5_text", "Qwen3_5", **QWEN3_5),
    "qwen3.5-moe": make_config(
        "qwen3_5_moe_text", "Qwen3_5Moe", shared_expert_intermediate_size=96, **QWEN3_5, **EXPERTS
    ),
    "gemma3": make_config(
        "gemma3_text",
        "Gemma3",
        num_hidden_layers=3,
        sliding_window_pattern=2,
        query_pre_attn_scalar=32,
        rope_theta=1e6,
        rope_local_base_freq=1e4,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
        **GEMMA,
    ),
    "gemma4": make_config(
        "gemma4_text",
        "Gemma4",
        num_hidden_layers=4,
        layer_types=[WINDOWED, FULL] * 2,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
        hidden_size_per_layer_input=32,
        **GEMMA4,
    ),
    "gemma4-moe": make_config(
        "gemma4_text",
        "Gemma4",
        layer_types=[WINDOWED, FULL],
        num_kv_shared_layers=0,
        hidden_size_per_layer_input=0,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=6,
        top_k_experts=2,
        moe_intermediate_size=32,
        **GEMMA4,
    ),
    "gpt-oss": make_config("gpt_oss", "GptOss", **GPT_OSS),
    "gpt-oss-mxfp4": make_config(
        "gpt_oss", "GptOss", quantization_config={"quant_method": "mxfp4"}, **GPT_OSS
    ),
    "phi3": make_config(
        "phi3", "Phi3", sliding_window=40, pad_token_id=0, original_max_position_embeddings=2048
    ),
    "phi3-long": make_config(
        "phi3",
        "Phi3",
        pad_token_id=0,
        partial_rotary_factor=0.75,
        original_max_position_embeddings=128,
        rope_scaling={
            "type": "longrope",
            "short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5],
            "long_factor": [1.0, 2.0, 4.0, 7.0, 11.0, 16.0],
        },
    ),
}


def family(config: Config) -> str:
    return str(config["model_type"]).removesuffix("_text")


def layer_type(config: Config, layer: int) -> str:
    return str(config["layer_types"][layer]) if "layer_types" in config else FULL


def borrows(config: Config, layer: int) -> bool:
    return bool(layer >= config["num_hidden_layers"] - config.get("num_kv_shared_layers", 0))


def attention_shapes(config: Config, layer: int) -> Shapes:
    kind, width = family(config), config["hidden_size"]
    size, kv_heads = head_size(config), config["num_key_value_heads"]
    is_global = kind == "gemma4" and layer_type(config, layer) == FULL
    if is_global:
        size, kv_heads = (
            config["global_head_dim"],
            config.get("num_global_key_value_heads", kv_heads),
        )
    queries, keys = config["num_attention_heads"] * size, kv_heads * size
    rows = {"q": queries * (2 if kind.startswith("qwen3_5") else 1)}
    if not borrows(config, layer):
        rows |= (
            {"k": keys} if is_global and config.get("attention_k_eq_v") else {"k": keys, "v": keys}
        )
    if kind == "phi3":
        rows = {"qkv": queries + 2 * keys}
    for name, count in (rows | {"o": width}).items():
        yield f"self_attn.{name}_proj.weight", (count, queries if name == "o" else width)
        if config.get("attention_bias"):
            yield f"self_attn.{name}_proj.bias", (count,)
        if name in ("q", "k") and kind.startswith(("qwen", "gemma")):
            yield f"self_attn.{name}_norm.weight", (size,)
    if kind == "gpt_oss":
        yield "self_attn.sinks", (config["num_attention_heads"],)


def recurrence_shapes(config: Config) -> Shapes:
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    for name, rows in {"qkv": channels, "z": values, "b": heads, "a": heads}.items():
        yield f"linear_attn.in_proj_{name}.weight", (rows, width)
    yield "linear_attn.conv1d.weight", (channels, 1, config["linear_conv_kernel_dim"])
    yield "linear_attn.A_log", (heads,)
    yield "linear_attn.dt_bias", (heads,)
    yield "linear_attn.norm.weight", (config["linear_value_head_dim"],)
    yield "linear_attn.out_proj.weight", (width, values)


def ffn_shapes(
    prefix: str, width: int, inner: int, names: str = "gate_proj up_proj down_proj"
) -> Shapes:
    for name, shape in zip(
        names.split(), [(inner, width), (inner, width), (width, inner)], strict=True
    ):
        yield f"{prefix}.{name}.weight", shape


def expert_shapes(config: Config) -> Shapes:
    """As each family's publisher stores them."""
    kind, width = family(config), config["hidden_size"]
    count = config.get("num_experts") or config["num_local_experts"]
    inner = config.get("moe_intermediate_size") or config["intermediate_size"]
    routers = {"mixtral": "block_sparse_moe.gate", "gpt_oss": "mlp.router", "gemma4": "router.proj"}
    yield f"{routers.get(kind, 'mlp.gate')}.weight", (count, width)
    prefix = "experts" if kind == "gemma4" else "mlp.experts"
    if kind in ("gpt_oss", "qwen3_vl_moe"):
        yield f"{prefix}.gate_up_proj", (count, width, 2 * inner)
        yield f"{prefix}.down_proj", (count, inner, width)
    elif kind in ("gemma4", "qwen3_5_moe"):
        yield f"{prefix}.gate_up_proj", (count, 2 * inner, width)
        yield f"{prefix}.down_proj", (count, width, inner)
    for expert in range(count):
        if kind == "mixtral":
            yield from ffn_shapes(f"block_sparse_moe.experts.{expert}", width, inner, "w1 w3 w2")
        elif kind == "qwen3_moe":
            yield from ffn_shapes(f"{prefix}.{expert}", width, inner)
    if kind == "gpt_oss":
        yield "mlp.router.bias", (count,)
        yield f"{prefix}.gate_up_proj_bias", (count, 2 * inner)
        yield f"{prefix}.down_proj_bias", (count, width)
    elif kind == "qwen3_5_moe":
        yield from ffn_shapes("mlp.shared_expert", width, config["shared_expert_intermediate_size"])
        yield "mlp.shared_expert_gate.weight", (1, width)
    elif kind == "gemma4":
        yield "router.scale", (width,)
        yield "router.per_expert_scale", (count,)
        for name in (
            "post_feedforward_layernorm_1",
            "pre_feedforward_layernorm_2",
            "post_feedforward_layernorm_2",
        ):
            yield f"{name}.weight", (width,)


def layer_shapes(config: Config, layer: int) -> Shapes:
    kind, width, inner = family(config), config["hidden_size"], config["intermediate_size"]
    recurs = layer_type(config, layer) == LINEAR
    yield from recurrence_shapes(config) if recurs else attention_shapes(config, layer)
    has_experts = "num_experts" in config or "num_local_experts" in config
    has_experts &= layer not in config.get("mlp_only_layers", ())
    if has_experts:
        yield from expert_shapes(config)
    if kind == "phi3":
        yield "mlp.gate_up_proj.weight", (2 * inner, width)
        yield "mlp.down_proj.weight", (width, inner)
    elif kind == "gemma4" or not has_experts:
        doubles = config.get("use_double_wide_mlp") and borrows(config, layer)
        yield from ffn_shapes("mlp", width, inner * (2 if doubles else 1))
    norms = ["input", "post_attention"]
    for name in norms + ["pre_feedforward", "post_feedforward"] * kind.startswith("gemma"):
        yield f"{name}_layernorm.weight", (width,)
    if kind == "gemma4":
        yield "layer_scalar", (1,)
    if each := config.get("hidden_size_per_layer_input"):
        yield "per_layer_input_gate.weight", (each, width)
        yield "per_layer_projection.weight", (width, each)
        yield "post_per_layer_input_norm.weight", (width,)


def model_shapes(config: Config) -> Shapes:
    vocabulary, width, layers = (
        config[key] for key in ("vocab_size", "hidden_size", "num_hidden_layers")
    )
    yield "model.embed_tokens.weight", (vocabulary, width)
    if each := config.get("hidden_size_per_layer_input"):
        yield "model.embed_tokens_per_layer.weight", (vocabulary, layers * each)
        yield "model.per_layer_model_projection.weight", (layers * each, width)
        yield "model.per_layer_projection_norm.weight", (each,)
    for layer in range(layers):
        for name, shape in layer_shapes(config, layer):
            yield f"model.layers.{layer}.{name}", shape
    yield "model.norm.weight", (width,)
    if not config["tie_word_embeddings"]:
        yield "lm_head.weight", (vocabulary, width)


def lacks_one(config: Config, name: str) -> bool:
    """Whether a folder stores this as its difference from 1."""
    offsets = family(config).startswith(("gemma3", "qwen3_5"))
    return offsets and name.endswith("norm.weight") and "linear_attn" not in name


def draw(config: Config, name: str, shape: tuple[int, ...], random: np.random.RandomState) -> Any:
    values = random.standard_normal(shape) * (shape[-1] ** -0.5 if len(shape) > 1 else 0.25)
    if name.endswith("A_log"):  # so that some heads remember for long
        return values * 4 - 2
    if family(config) == "gpt_oss" and name.endswith("gate_up_proj"):  # so that some pass the limit
        return values * 6
    if family(config) == "gemma4" and name.endswith("q_norm.weight"):  # its scores have no scale
        return (values + 1) / 6
    is_factor = "norm" in name or name.endswith(("scale", "scalar"))
    return values + (is_factor and not lacks_one(config, name))


def make_weights(config: Config, seed: int = 1) -> Weights:
    random = np.random.RandomState(seed)
    weights: Weights = {}
    for name, shape in model_shapes(config):
        if "quantization_config" in config and name.endswith("_proj") and ".experts." in name:
            count, columns, rows = shape
            blocks, least = (count, rows, columns // 32), 124 if "gate_up" in name else 120
            weights[f"{name}_blocks"] = random.randint(256, size=(*blocks, 16)).astype(np.uint8)
            weights[f"{name}_scales"] = random.randint(least, least + 3, blocks).astype(np.uint8)
        else:
            weights[name] = draw(config, name, shape, random).astype(np.float16).astype(np.float32)
    return weights


def write_folder(path: Path, config: Config, weights: Weights | None = None) -> Path:
    return tiny_models.write_folder(path, config, weights or make_weights(config))
