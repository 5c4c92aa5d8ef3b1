"""Writes the models of tiny_families.py as GGUF files, by the conventions of published ones.

bench/gguf_conventions.py has llama.cpp read the same files.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tiny_models
from numpy.typing import NDArray
from tiny_families import FULL, LINEAR, WINDOWED, borrows, family, lacks_one, make_weights
from tiny_models import Config, Weights, head_size

ARCHITECTURES = {
    "mixtral": "llama",
    "qwen3_moe": "qwen3moe",
    "qwen3_vl": "qwen3vl",
    "qwen3_vl_moe": "qwen3vlmoe",
    "qwen3_5": "qwen35",
    "qwen3_5_moe": "qwen35moe",
    "gpt_oss": "gpt-oss",
}
KEYS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "attention.sliding_window_pattern": "sliding_window_pattern",
    "attention.shared_kv_layers": "num_kv_shared_layers",
    "expert_count": "num_experts num_local_experts",
    "expert_used_count": "num_experts_per_tok top_k_experts",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
    "full_attention_interval": "full_attention_interval",
    "ssm.conv_kernel": "linear_conv_kernel_dim",
    "ssm.state_size": "linear_key_head_dim",
    "ssm.group_count": "linear_num_key_heads",
    "ssm.time_step_rank": "linear_num_value_heads",
    "final_logit_softcapping": "final_logit_softcapping",
    "embedding_length_per_layer_input": "hidden_size_per_layer_input",
}
# The gguf package's map lacks these, or gives another family's name.
RENAMED = {
    "linear_attn.A_log": "ssm_a",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "self_attn.sinks": "attn_sinks.weight",
    "layer_scalar": "layer_output_scale.weight",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
}


def rope_keys(config: Config) -> Config:
    rope = tiny_models.rope_settings(config)
    rope |= rope.get(FULL, {})
    share = (config | rope).get("partial_rotary_factor", 1)
    keys: Config = {
        "freq_base": float(rope["rope_theta"]),
        "dimension_count": int(head_size(config) * share),
    }
    if "mrope_section" in rope:
        keys["dimension_sections"] = [*rope["mrope_section"], 0]
    if rope["rope_type"] in ("linear", "yarn"):
        keys |= {"scaling.type": rope["rope_type"], "scaling.factor": rope["factor"]}
    if original := (config | rope).get("original_max_position_embeddings"):
        keys["scaling.original_context_length"] = original
    if rope["rope_type"] == "longrope":
        stretch = np.log(config["max_position_embeddings"]) / np.log(original or 0)
        keys["scaling.attn_factor"] = float(np.sqrt(stretch))
    return {f"rope.{key}": value for key, value in keys.items()}


def gemma4_keys(config: Config) -> Config:
    slides = [kind == WINDOWED for kind in config["layer_types"]]
    local_heads, inner = config["num_key_value_heads"], config["intermediate_size"]
    global_heads = config.get("num_global_key_value_heads", local_heads)
    doubles = config.get("use_double_wide_mlp", False)
    keys = {
        "attention.sliding_window_pattern": slides,
        "attention.head_count_kv": [local_heads if each else global_heads for each in slides],
        "feed_forward_length": [
            inner * (1 + (doubles and borrows(config, i))) for i in range(len(slides))
        ],
    }
    for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
        keys |= {key: config["global_head_dim"], f"{key}_swa": config["head_dim"]}
    return keys


def settings(config: Config) -> Config:
    keys = {
        key: config[name] for key, names in KEYS.items() for name in names.split() if name in config
    }
    keys |= rope_keys(config)
    kind = family(config)
    if kind == "gemma4":
        keys |= gemma4_keys(config)
    elif kind == "gpt_oss":
        keys["expert_feed_forward_length"] = config["intermediate_size"]
    elif kind == "qwen3_moe" and not config.get("norm_topk_prob"):
        keys["expert_weights_norm"] = False
    elif LINEAR in config.get("layer_types", ()):
        keys["ssm.inner_size"] = config["linear_num_value_heads"] * config["linear_value_head_dim"]
    return keys


def rope_tensors(config: Config) -> Weights:
    rope = tiny_models.rope_settings(config)
    if rope["rope_type"] == "longrope":
        return {
            f"rope_factors_{kind}.weight": np.array(rope[f"{kind}_factor"], np.float32)
            for kind in ("long", "short")
        }
    if FULL not in rope:
        return {}
    pairs = np.arange(config["global_head_dim"] // 2)
    turns = pairs < len(pairs) * rope[FULL]["partial_rotary_factor"]
    return {"rope_freqs.weight": np.where(turns, 1, 1e30).astype(np.float32)}


def spread_value_heads(config: Config, name: str, values: NDArray[Any]) -> NDArray[Any]:
    heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
    if name.endswith(("in_proj_a.weight", "in_proj_b.weight", "A_log", "dt_bias")):
        size = 1
    order = np.arange(heads * size).reshape(config["linear_num_key_heads"], -1, size).swapaxes(0, 1)
    axis = int("out_proj" in name)
    first = values.shape[axis] - heads * size
    return values.take(np.concatenate([np.arange(first), first + order.ravel()]), axis)


def rearrange(config: Config, name: str, values: NDArray[Any]) -> NDArray[Any]:
    if architecture(config) == "llama" and ("q_proj" in name or "k_proj" in name):
        return tiny_models.interleave_halves(values, head_size(config))
    if "linear_attn" in name and not name.endswith("norm.weight"):
        values = spread_value_heads(config, name, values.squeeze())
    return (
        -np.exp(values)
        if name.endswith("A_log")
        else values + 1
        if lacks_one(config, name)
        else values
    )


def mxfp4_blocks(codes: NDArray[Any], exponents: NDArray[Any]) -> NDArray[Any]:
    each = np.stack([codes & 15, codes >> 4], -1).reshape(*exponents.shape, 32)
    blocks = np.concatenate([exponents[..., None], each[..., :16] | each[..., 16:] << 4], -1)
    return blocks.reshape(*blocks.shape[:2], -1)


def expert_stacks(config: Config, weights: Weights) -> Weights:
    kind = family(config)
    stacks: Weights = {}
    singles = defaultdict(list)
    for name, stored in weights.items():
        found = re.search(r"(\d+)\.(?:\w+\.)?experts\.(\d+\.)?(gate_up|gate|up|down|w\d)(.*)", name)
        if not found or name.endswith("_scales"):
            continue
        layer, expert, part, ending = found.groups()
        part = {"w1": "gate", "w3": "up", "w2": "down"}.get(part, part)
        target = f"blk.{layer}.ffn_{part}_exps.{'bias' if ending.endswith('bias') else 'weight'}"
        values = stored
        if expert:
            singles[target].append(values)
            continue
        if ending.endswith("_blocks"):
            values = mxfp4_blocks(values, weights[name.replace("_blocks", "_scales")])
        elif values.ndim == 3 and kind in ("gpt_oss", "qwen3_vl_moe"):
            values = values.swapaxes(1, 2)
        if part == "down" or kind == "gemma4":
            stacks[target] = values
            continue
        halves = [values[:, 0::2], values[:, 1::2]] if kind == "gpt_oss" else np.split(values, 2, 1)
        stacks |= {
            target.replace("gate_up", half): each
            for half, each in zip(("gate", "up"), halves, strict=True)
        }
    return stacks | {name: np.stack(each) for name, each in singles.items()}


def architecture(config: Config) -> str:
    return ARCHITECTURES.get(family(config), family(config))


def tensor_name(config: Config, name: str) -> str:
    found = re.fullmatch(r"model\.layers\.(\d+)\.(.*)", name)
    if found and found[2] in RENAMED:
        return f"blk.{found[1]}.{RENAMED[found[2]]}"
    known = {text: member for member, text in gguf.MODEL_ARCH_NAMES.items()}
    dense = "mlp_only_layers" in config and re.search(r"mlp\.\w+_proj", name)
    names = gguf.get_tensor_name_map(
        known["qwen3" if dense else architecture(config)], config["num_hidden_layers"]
    )
    return names.get_name(name, (".weight", ".bias")) or name


def write_gguf(
    path: Path, config: Config, weights: Weights | None = None, metadata: Config | None = None
) -> Path:
    weights = weights or make_weights(config)
    writer = gguf.GGUFWriter(path, architecture(config))
    for key, value in settings(config).items():
        kind = (
            gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        )
        writer.add_key_value(f"{writer.arch}.{key}", value, kind)
    tiny_models.add_vocabulary(writer, config.get("added_tokens", ()))
    tensors = rope_tensors(config) | expert_stacks(config, weights)
    for name, values in weights.items():
        if ".experts." not in name:
            tensors[tensor_name(config, name)] = rearrange(config, name, values)
    for name, values in tensors.items():
        packed = gguf.GGMLQuantizationType.MXFP4 if values.dtype == np.uint8 else None
        writer.add_tensor(name, np.ascontiguousarray(values), raw_dtype=packed)
    tiny_models.finish_gguf(writer, metadata)
    return path
