"""The tests' tiny models, made smaller still, as the bundles of tests/support/model_bundle.h."""

import dataclasses
import json
import random
import struct
from collections.abc import Iterator
from pathlib import Path

import gguf
import tiny_families
import tiny_models
import tiny_vision
import tiny_vision_families
from tiny_models import Config, Weights

SMALLER = {"vocab_size": 5, "hidden_size": 32}
# What each size may become, in models of shapes that nobody would train.
ODD_SIZES = {
    "vocab_size": [1, 2, 33],
    "hidden_size": [8, 24, 32, 32, 96],
    "intermediate_size": [1, 7, 32, 32],
    "num_attention_heads": [1, 2, 6],
    "num_key_value_heads": [1, 1, 2],
    "head_dim": [2, 4, 6, 34],
    "global_head_dim": [2, 8, 18],
    "sliding_window": [1, 2],
    "num_experts": [2, 33],
    "num_local_experts": [3, 9],
    "shared_expert_intermediate_size": [1, 33],
    "hidden_size_per_layer_input": [1, 3],
    "linear_num_key_heads": [1, 3],
}
SMALLER_TOWER = {"hidden_size": 8, "intermediate_size": 12}
FAR_OFFSET = 3 << 19  # within the length that a bundle gives a GGUF file


def part(name: str, content: bytes, is_header: bool = False) -> bytes:
    return f"\n==> {name} <=={'+' * is_header}\n".encode() + content


def compact(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False).encode()


def gguf_header(path: Path, with_vocabulary: bool) -> bytes:
    """All tensors lie at the start of the data, but for one that leaves the others room to grow."""
    reader = gguf.GGUFReader(path)
    keys = [
        b"".join(piece.tobytes() for piece in field.parts)
        for name, field in reader.fields.items()
        if not name.startswith("GGUF.") and (with_vocabulary or "tokenizer" not in name)
    ]
    tensors = [
        b"".join(piece.tobytes() for piece in tensor.field.parts[:-1])
        + struct.pack("<Q", FAR_OFFSET * (tensor is reader.tensors[-1]))
        for tensor in reader.tensors
    ]
    return b"".join([b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(keys)), *keys, *tensors])


def safetensors_header(path: Path) -> Config:
    content = path.read_bytes()
    header: Config = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    for entry in header.values():
        entry.pop("data_offsets", None)
    return header


def bundle(folder: Path, with_vocabulary: bool = False) -> bytes:
    """Takes the folder's files away."""
    parts = []
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        name = str(path.relative_to(folder)).replace("tiny.", "model.").replace("-f16", "")
        if path.suffix == ".gguf":
            parts.append(part(name, gguf_header(path, with_vocabulary), is_header=True))
        elif path.suffix == ".safetensors":
            parts.append(part(name, compact(safetensors_header(path)), is_header=True))
        elif "chat_template" not in name and (with_vocabulary or "tokenizer" not in name):
            parts.append(part(name, compact(json.loads(path.read_text()))))
        path.unlink()
    return b"".join(parts)


def is_plain(config: Config) -> bool:
    return config["model_type"] in ("llama", "mistral", "qwen2", "qwen3")


def with_weights(config: Config) -> tuple[Config, Weights]:
    return config, (tiny_models if is_plain(config) else tiny_families).make_weights(config)


def language_models() -> Iterator[tuple[Config, Weights]]:
    chance = random.Random(1)
    for config in (tiny_models.CONFIGS | tiny_families.FAMILIES).values():
        yield with_weights(config | ({"vocab_size": 5} if "phi3" in config.values() else SMALLER))
        if "quantization_config" not in config:
            odd = {key: chance.choice(sizes) for key, sizes in ODD_SIZES.items() if config.get(key)}
            yield with_weights(config | odd)


def seeing_models() -> Iterator[tiny_vision.VisionModel]:
    for model in tiny_vision.MODELS.values():
        tower = model.tower | SMALLER_TOWER | {"num_hidden_layers": 2}
        text = model.text | {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 20}
        yield dataclasses.replace(model, tower=tower, text=text)


def seeing_families() -> Iterator[tiny_vision_families.SeeingModel]:
    for name in ("qwen3-vl", "qwen3.5", "gemma3"):
        model = tiny_vision_families.MODELS[name]
        heads = {"num_heads" if model.is_qwen else "num_attention_heads": 2}
        yield dataclasses.replace(model, tower=model.tower | SMALLER_TOWER | heads)
