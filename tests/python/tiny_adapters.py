"""Seeded LoRA adapters for the tiny models, as PEFT folders and as GGUF files."""

import json
from pathlib import Path
from typing import Any

import family_gguf
import gguf
import numpy as np
import tiny_families
import tiny_models
from safetensors.numpy import save_file
from tiny_models import Config, Weights

RANK, ALPHA = 4, 6.0
# Between them they have every order of rows and columns, and every kind of fused matrix.
BASES = ["llama3", "qwen3.5", "phi3", "gemma4"]
TARGETS = ("_proj", "proj_qkv", "proj_z", "proj_a", "proj_b", "lm_head", "per_layer_input_gate")


def base_model(name: str) -> tuple[Config, Weights]:
    if name in tiny_models.CONFIGS:
        return tiny_models.CONFIGS[name], tiny_models.make_weights(tiny_models.CONFIGS[name])
    return tiny_families.FAMILIES[name], tiny_families.make_weights(tiny_families.FAMILIES[name])


def make_pairs(base: Weights, seed: int = 3) -> dict[str, tuple[Any, Any]]:
    """Each changed module's two matrices."""
    random = np.random.RandomState(seed)
    pairs = {}
    for name, values in base.items():
        if (module := name.removesuffix(".weight")).endswith(TARGETS):
            rows, columns = values.shape
            first = random.standard_normal((RANK, columns)) * columns**-0.5
            second = random.standard_normal((rows, RANK)) / 8
            pairs[module] = (first.astype(np.float32), second.astype(np.float32))
    return pairs


def write_peft(path: Path, base: Weights, seed: int = 3, **changes: Any) -> Path:
    pairs = make_pairs(base, seed)
    path.mkdir(parents=True, exist_ok=True)
    tensors = {
        f"base_model.model.{module}.lora_{letter}.weight": values
        for module, pair in pairs.items()
        for letter, values in zip("AB", pair, strict=True)
    }
    save_file(tensors, path / "adapter_model.safetensors", {"format": "pt"})
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "target_modules": [*pairs]}
    (path / "adapter_config.json").write_text(json.dumps(settings | changes))
    return path


def write_gguf(path: Path, config: Config, base: Weights, seed: int = 3) -> Path:
    writer = gguf.GGUFWriter(path, family_gguf.architecture(config))
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, ALPHA)
    for module, pair in make_pairs(base, seed).items():
        name, halves = f"{module}.weight", list(pair)
        reordered = int("out_proj" not in name)
        halves[reordered] = family_gguf.rearrange(config, name, halves[reordered])
        for letter, values in zip("ab", halves, strict=True):
            writer.add_tensor(f"{family_gguf.tensor_name(config, name)}.lora_{letter}", values)
    tiny_models.finish_gguf(writer, None)
    return path
