"""Tiny seeded Qwen and Gemma models that see, as Hugging Face folders or GGUF files."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import family_gguf
import gguf
import numpy as np
import tiny_families
import tiny_models
import tiny_vision
from tiny_families import FAMILIES
from tiny_models import TOKENS, Config, Weights
from tiny_vision import Shapes, with_bias

# As in the publishers' templates, content is a text or a list of parts.
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}"
    "{% else %}{% for part in message.content %}"
    "{{ 'PLACEHOLDER' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' }}"
)
QWEN_TOKENS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
GEMMA_TOKENS = ["<start_of_image>", "<image_soft_token>", "<end_of_image>"]
START_TOKEN, IMAGE_TOKEN, END_TOKEN = range(len(TOKENS), len(TOKENS) + 3)
PATCH = 4
TOKEN_PIXELS = (2 * PATCH) ** 2  # Qwen's
TOKEN_LIMIT = 96  # which the tests ask for, and the recording is made with
ROW_STEP = 13  # of the image rows that are recorded
REPLY_TOKENS = 4
# Qwen's images are scaled a little, up, and down.
CHAT: list[tuple[Any, ...]] = [
    ("user", (101, 37), "Compare it with", (25, 50), "this one."),
    ("assistant", "They differ."),
    ("user", "And", (150, 110)),
]

# As in the real ones, neither the heads' size nor the FFN's is a multiple of 32.
QWEN_TOWER = {
    "depth": 3,
    "hidden_size": 96,
    "intermediate_size": 176,
    "num_heads": 4,
    "patch_size": PATCH,
    "spatial_merge_size": 2,
    "temporal_patch_size": 2,
    "num_position_embeddings": 11 * 11,
    "out_hidden_size": 64,
    "deepstack_visual_indexes": [],
}
TAPPED_TOWER = QWEN_TOWER | {"depth": 4, "deepstack_visual_indexes": [0, 2]}
GEMMA_TOWER = tiny_vision.tower_config(
    "siglip_vision_model",
    80,
    PATCH,
    intermediate_size=176,
    num_attention_heads=4,
    num_hidden_layers=2,
    vision_use_head=False,
)
GEMMA_IMAGE_TOKENS = 25
COLOURS = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
QWEN_PREPROCESSING = COLOURS | {
    "image_processor_type": "Qwen2VLImageProcessor",
    "size": {"shortest_edge": 64 * TOKEN_PIXELS, "longest_edge": 16384 * TOKEN_PIXELS},
    "patch_size": PATCH,
    "merge_size": 2,
    "temporal_patch_size": 2,
}
GEMMA_PREPROCESSING = COLOURS | {
    "image_processor_type": "Gemma3ImageProcessor",
    "size": {"height": 80, "width": 80},
    "resample": 2,
    "image_seq_length": GEMMA_IMAGE_TOKENS,
}


@dataclass
class SeeingModel:
    text: Config
    tower: Config

    @property
    def is_qwen(self) -> bool:
        return "depth" in self.tower

    @property
    def text_config(self) -> Config:
        added = QWEN_TOKENS if self.is_qwen else GEMMA_TOKENS
        return self.text | {"added_tokens": added, "vocab_size": len(TOKENS) + len(added)}

    @property
    def template(self) -> str:
        return TEMPLATE.replace(
            "PLACEHOLDER", "".join(QWEN_TOKENS) if self.is_qwen else GEMMA_TOKENS[0]
        )

    @property
    def taps(self) -> list[int]:
        return list(self.tower.get("deepstack_visual_indexes", []))


MODELS = {
    "qwen3-vl": SeeingModel(FAMILIES["qwen3-vl"], TAPPED_TOWER),
    "qwen3-vl-moe": SeeingModel(FAMILIES["qwen3-vl-moe"], TAPPED_TOWER),
    "qwen3.5": SeeingModel(FAMILIES["qwen3.5"], QWEN_TOWER),
    "qwen3.5-moe": SeeingModel(FAMILIES["qwen3.5-moe"], QWEN_TOWER),
    "gemma3": SeeingModel(FAMILIES["gemma3"], GEMMA_TOWER),
}


def qwen_shapes(model: SeeingModel) -> Shapes:
    width, ffn, patch = (
        model.tower[key] for key in ("hidden_size", "intermediate_size", "patch_size")
    )
    yield from with_bias("patch_embed.proj", width, 3, 2, patch, patch)
    yield "pos_embed.weight", (model.tower["num_position_embeddings"], width)
    for layer in range(model.tower["depth"]):
        yield from with_bias(f"blocks.{layer}.norm1", width)
        yield from with_bias(f"blocks.{layer}.attn.qkv", 3 * width, width)
        yield from with_bias(f"blocks.{layer}.attn.proj", width, width)
        yield from with_bias(f"blocks.{layer}.norm2", width)
        yield from with_bias(f"blocks.{layer}.mlp.linear_fc1", ffn, width)
        yield from with_bias(f"blocks.{layer}.mlp.linear_fc2", width, ffn)
    for merger in ["merger", *(f"deepstack_merger_list.{i}" for i in range(len(model.taps)))]:
        yield from with_bias(f"{merger}.norm", width if merger == "merger" else 4 * width)
        yield from with_bias(f"{merger}.linear_fc1", 4 * width, 4 * width)
        yield from with_bias(f"{merger}.linear_fc2", model.tower["out_hidden_size"], 4 * width)


def vision_shapes(model: SeeingModel) -> Shapes:
    if model.is_qwen:
        yield from ((f"model.visual.{name}", shape) for name, shape in qwen_shapes(model))
        return
    for name, shape in tiny_vision.tower_shapes(model.tower, has_class=False):
        yield f"vision_tower.vision_model.{name}", shape
    width = model.tower["hidden_size"]
    yield "multi_modal_projector.mm_soft_emb_norm.weight", (width,)
    yield "multi_modal_projector.mm_input_projection_weight", (width, model.text["hidden_size"])


def write_folder(path: Path, model: SeeingModel) -> Path:
    """With the tensors' names and the files that the publishers have."""
    text = model.text_config
    drawn = tiny_vision.draw_weights(vision_shapes(model))
    weights = {name: values.astype(np.float32) for name, values in drawn.items()}
    for name, values in tiny_families.make_weights(text).items():
        nested = re.sub(r"^model\.", "model.language_model.", name)
        weights[nested if model.is_qwen else f"language_model.{name}"] = values
    tiny_models.write_folder(path, text, weights)
    config = {
        "model_type": tiny_families.family(text),
        "architectures": [text["architectures"][0].replace("CausalLM", "ConditionalGeneration")],
        "text_config": {key: value for key, value in text.items() if key != "architectures"},
        "vision_config": model.tower,
        "tie_word_embeddings": text["tie_word_embeddings"],
    }
    if model.is_qwen:
        config |= {"image_token_id": IMAGE_TOKEN, "vision_start_token_id": START_TOKEN}
    else:
        config |= {"image_token_index": IMAGE_TOKEN, "mm_tokens_per_image": GEMMA_IMAGE_TOKENS}
    for name, content in {
        "config.json": config,
        "preprocessor_config.json": QWEN_PREPROCESSING if model.is_qwen else GEMMA_PREPROCESSING,
        "chat_template.json": {"chat_template": model.template},
    }.items():
        (path / name).write_text(json.dumps(content))
    return path


def add_settings(writer: gguf.GGUFWriter, model: SeeingModel, layers: int) -> None:
    tower = model.tower
    side = int(tower.get("num_position_embeddings", 0) ** 0.5)
    writer.add_clip_projector_type("qwen3vl_merger" if model.is_qwen else "gemma3")
    writer.add_clip_has_vision_encoder(True)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_size(tower.get("image_size", side * tower["patch_size"]))
    writer.add_vision_patch_size(tower["patch_size"])
    writer.add_vision_embedding_length(tower["hidden_size"])
    writer.add_vision_feed_forward_length(tower["intermediate_size"])
    writer.add_vision_projection_dim(model.text["hidden_size"])
    writer.add_vision_block_count(layers)
    writer.add_vision_head_count(tower.get("num_heads") or tower["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(
        model.text["rms_norm_eps"] if model.is_qwen else tower["layer_norm_eps"]
    )
    writer.add_vision_image_mean(COLOURS["image_mean"])
    writer.add_vision_image_std(COLOURS["image_std"])
    if model.is_qwen:
        writer.add_vision_spatial_merge_size(tower["spatial_merge_size"])
        writer.add_vision_is_deepstack_layers([layer in model.taps for layer in range(layers)])


def projector_name(name: str, model: SeeingModel, names: gguf.TensorNameMap) -> str:
    name = name.removeprefix("model.").replace("_weight", ".weight")
    if tap := re.search(r"merger_list\.(\d+)\.(?:linear_)?(.*)", name):
        return f"v.deepstack.{model.taps[int(tap[1])]}.{tap[2]}"
    for old, new in {"norm": "v.post_ln", "linear_fc1": "mm.0", "linear_fc2": "mm.2"}.items():
        name = name.replace(f"visual.merger.{old}", new)
    return names.get_name(name, (".weight", ".bias")) or name


def projector_tensors(model: SeeingModel, layers: int) -> Weights:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, layers)
    tensors: Weights = {}
    for name, values in tiny_vision.draw_weights(vision_shapes(model)).items():
        mapped = projector_name(name, model, names)
        if values.ndim == 5:
            tensors |= {mapped: values[:, :, 0], f"{mapped}.1": values[:, :, 1]}
        elif values.ndim > 1 and "position" not in mapped:
            tensors[mapped] = values
        else:
            tensors[mapped] = values.astype(np.float32) + ("soft_emb_norm" in name)
    return tensors


def write_projector(path: Path, model: SeeingModel, metadata: Config | None = None) -> Path:
    layers = model.tower.get("depth") or model.tower["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "clip")
    add_settings(writer, model, layers)
    for name, values in projector_tensors(model, layers).items():
        writer.add_tensor(name, np.ascontiguousarray(values))
    tiny_models.finish_gguf(writer, metadata)
    return path


def write_gguf(folder: Path, model: SeeingModel, template: str | None = None) -> Path:
    """The language model, with its mmproj file beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    write_projector(folder / "mmproj-f16.gguf", model)
    metadata: Config = {"tokenizer.chat_template": template or model.template}
    if model.taps:
        metadata[f"{family_gguf.architecture(model.text)}.n_deepstack_layers"] = len(model.taps)
    return family_gguf.write_gguf(folder / "tiny.gguf", model.text_config, metadata=metadata)
