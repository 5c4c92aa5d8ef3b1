"""Tiny models with seeded random weights, written as Hugging Face folders or GGUF files.

For a model to chat with, call `write_gguf(path)`: it has a byte-level vocabulary and a ChatML
template. Its replies are noise, and the same noise every time.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

Config = dict[str, Any]
Weights = dict[str, NDArray[Any]]

CHATML = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
END_TOKEN = CONTROL_TOKENS.index("<|im_end|>")
MERGES = ["Ġ t", "h e", "Ġt he", "i n", "e r", "Ġ a", "o n", "r e", "a t", "e n", "o r"]


def byte_spellings() -> list[str]:
    """The character that byte-level BPE uses for each byte."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    spare = iter(range(0x100, 0x200))
    return [chr(byte if byte in visible else next(spare)) for byte in range(256)]


TOKENS = CONTROL_TOKENS + byte_spellings() + [merge.replace(" ", "") for merge in MERGES]


def make_config(model_type: str, **changes: Any) -> Config:
    return {
        "model_type": model_type,
        "architectures": [f"{model_type.capitalize()}ForCausalLM"],
        "vocab_size": len(TOKENS),
        "num_hidden_layers": 2,
        "hidden_size": 64,
        "intermediate_size": 160,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": False,
        "bos_token_id": 0,
        "eos_token_id": END_TOKEN,
    } | changes


CONFIGS = {
    "llama2": make_config("llama", num_key_value_heads=4),
    "llama3": make_config(
        "llama",
        hidden_size=128,
        rope_theta=500000.0,
        rope_scaling={
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 128,
        },
    ),
    "llama-linear-biased": make_config(
        "llama", rope_scaling={"type": "linear", "factor": 4.0}, attention_bias=True, mlp_bias=True
    ),
    "llama-yarn-tuned": make_config(
        "llama",
        rope_scaling={
            "rope_type": "yarn",
            "factor": 8.0,
            "original_max_position_embeddings": 256,
            "beta_fast": 8.0,
            "beta_slow": 2.0,
            "attention_factor": 1.1,
        },
    ),
    "mistral": make_config("mistral", sliding_window=40, rope_theta=1e6),
    "smollm": make_config(
        "llama",
        hidden_size=96,
        num_attention_heads=3,
        num_key_value_heads=1,
        tie_word_embeddings=True,
        rope_theta=100000,
    ),
    "qwen2": make_config(
        "qwen2", rope_theta=1e6, sliding_window=40, use_sliding_window=False, rms_norm_eps=1e-6
    ),
    "qwen2-window": make_config(
        "qwen2",
        num_hidden_layers=3,
        sliding_window=70,
        use_sliding_window=True,
        max_window_layers=1,
    ),
    "qwen3": make_config(
        "qwen3",
        head_dim=32,
        tie_word_embeddings=True,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
    ),
    "qwen3-yarn": make_config(
        "qwen3",
        head_dim=48,
        rope_parameters={
            "rope_type": "yarn",
            "rope_theta": 50000.0,
            "factor": 4.0,
            "original_max_position_embeddings": 512,
        },
    ),
}


def head_size(config: Config) -> int:
    return int(config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]))


def layer_shapes(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, ffn = config["hidden_size"], config["intermediate_size"]
    queries = config["num_attention_heads"] * head_size(config)
    keys = config["num_key_value_heads"] * head_size(config)
    qkv_bias = config.get("attention_bias") or config["model_type"] == "qwen2"
    for name, rows, columns, biased in [
        ("self_attn.q_proj", queries, width, qkv_bias),
        ("self_attn.k_proj", keys, width, qkv_bias),
        ("self_attn.v_proj", keys, width, qkv_bias),
        ("self_attn.o_proj", width, queries, config.get("attention_bias")),
        ("mlp.gate_proj", ffn, width, config.get("mlp_bias")),
        ("mlp.up_proj", ffn, width, config.get("mlp_bias")),
        ("mlp.down_proj", width, ffn, config.get("mlp_bias")),
    ]:
        yield f"{name}.weight", (rows, columns)
        if biased:
            yield f"{name}.bias", (rows,)
    yield "input_layernorm.weight", (width,)
    yield "post_attention_layernorm.weight", (width,)
    if config["model_type"] == "qwen3":
        yield "self_attn.q_norm.weight", (head_size(config),)
        yield "self_attn.k_norm.weight", (head_size(config),)


def make_weights(config: Config, seed: int = 1) -> Weights:
    """Weights under transformers' names, scaled so that every one of them matters to the logits."""
    table = (config["vocab_size"], config["hidden_size"])
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": table}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in layer_shapes(config)}
    shapes["model.norm.weight"] = table[1:]
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = table

    random = np.random.RandomState(seed)  # unlike Generator, its stream never changes
    weights: Weights = {}
    for name, shape in shapes.items():
        values = random.standard_normal(shape)
        values *= shape[1] ** -0.5 if len(shape) == 2 else 0.25
        values += "norm" in name
        weights[name] = values.astype(np.float16).astype(np.float32)
    return weights


def make_tokens(count: int, seed: int = 2) -> list[int]:
    return [int(token) for token in np.random.RandomState(seed).randint(len(TOKENS), size=count)]


def tokenizer_json(added: Sequence[str] = ()) -> dict[str, Any]:
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": index, "content": text, "special": True} | flags
            for index, text in [*enumerate(CONTROL_TOKENS), *enumerate(added, len(TOKENS))]
        ],
        "pre_tokenizer": byte_level | {"use_regex": True},
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {text: index for index, text in enumerate(TOKENS)},
            "merges": MERGES,
        },
    }


def write_folder(
    path: Path, config: Config = CONFIGS["llama3"], weights: Weights | None = None
) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    save_file(weights or make_weights(config), path / "model.safetensors", {"format": "pt"})
    for name, content in {
        "config.json": config,
        "tokenizer.json": tokenizer_json(config.get("added_tokens", ())),
        "tokenizer_config.json": {"chat_template": CHATML, "eos_token": TOKENS[END_TOKEN]},
    }.items():
        (path / name).write_text(json.dumps(content))
    return path


def rope_settings(config: Config) -> Config:
    section = config.get("rope_scaling") or config.get("rope_parameters") or {}
    return {
        "rope_theta": config.get("rope_theta", 10000),
        "rope_type": section.get("type"),
    } | section


def llama3_divisors(rope: Config, size: int) -> NDArray[np.float32]:
    turns = rope["original_max_position_embeddings"] / (2 * np.pi)
    turns = turns * rope["rope_theta"] ** (-np.arange(0, size, 2) / size)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def add_rope(writer: gguf.GGUFWriter, config: Config) -> None:
    rope = rope_settings(config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "llama3":
        writer.add_tensor("rope_freqs.weight", llama3_divisors(rope, head_size(config)))
    elif rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        for key, add in [
            ("factor", writer.add_rope_scaling_factor),
            ("original_max_position_embeddings", writer.add_rope_scaling_orig_ctx_len),
            ("beta_fast", writer.add_rope_scaling_yarn_beta_fast),
            ("beta_slow", writer.add_rope_scaling_yarn_beta_slow),
            ("attention_factor", writer.add_rope_scaling_yarn_attn_factor),
        ]:
            if key in rope:
                add(rope[key])


def add_settings(writer: gguf.GGUFWriter, config: Config) -> None:
    layers = config["num_hidden_layers"]
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if "head_dim" in config:
        writer.add_key_length(config["head_dim"])
        writer.add_value_length(config["head_dim"])
    if config.get("sliding_window") and config.get("use_sliding_window", True):
        writer.add_sliding_window(config["sliding_window"])
        if first := config.get("max_window_layers"):
            writer.add_sliding_window_pattern([layer >= first for layer in range(layers)])
    add_rope(writer, config)


def add_vocabulary(writer: gguf.GGUFWriter, added: Sequence[str] = ()) -> None:
    kinds, tokens = gguf.TokenType, [*TOKENS, *added]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if t[0] + t[-1] == "<>" else kinds.NORMAL for t in tokens]
    )
    writer.add_token_merges(MERGES)
    writer.add_eos_token_id(END_TOKEN)
    writer.add_chat_template(CHATML)


def interleave_halves(values: NDArray[Any], size: int) -> NDArray[Any]:
    """Reorders each head's rows from RoPE's halves to adjacent pairs, as llama GGUF files do."""
    rows = np.arange(len(values))
    within = rows % size
    return values[rows - within + within // 2 + within % 2 * (size // 2)]


def finish_gguf(writer: gguf.GGUFWriter, metadata: Config | None) -> None:
    """metadata adds or replaces keys; None as a value removes one."""
    for key, value in (metadata or {}).items():
        writer.kv_data[0].pop(key, None)
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(
    path: Path,
    config: Config = CONFIGS["llama3"],
    weights: Weights | None = None,
    metadata: dict[str, Any] | None = None,
) -> Path:
    """uint16 weights are BF16."""
    architecture = config["model_type"].replace("mistral", "llama")
    writer = gguf.GGUFWriter(path, architecture)
    add_settings(writer, config)
    add_vocabulary(writer, config.get("added_tokens", ()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config["num_hidden_layers"])
    for name, values in (weights or make_weights(config)).items():
        paired = architecture == "llama" and ("q_proj" in name or "k_proj" in name)
        stored = interleave_halves(values, head_size(config)) if paired else values
        kind = gguf.GGMLQuantizationType.BF16 if values.dtype == np.uint16 else None
        writer.add_tensor(
            names.get_name(name, (".weight", ".bias")) or name, stored, raw_dtype=kind
        )
    finish_gguf(writer, metadata)
    return path
