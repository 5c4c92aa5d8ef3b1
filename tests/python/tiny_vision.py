"""Tiny vision models with seeded random weights, as Hugging Face folders or GGUF files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tiny_models
from PIL import Image
from tiny_models import TOKENS, Config, Weights

Size = tuple[int, int]  # width, height
Shapes = Iterator[tuple[str, tuple[int, ...]]]

# Each takes content only as a list of parts, as the publishers' templates do.
PARTS = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% for part in message.content %}"
    "{{ '<image>GAP' if part.type == 'image' else part.text }}"
    "{% endfor %}<|im_end|>\n{% endfor %}{{ '<|im_start|>assistant\n' }}"
)
TILE_LABELS = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
IMAGE_TOKEN = len(TOKENS)
CLIP_COLOURS = {"image_mean": [0.48, 0.46, 0.41], "image_std": [0.27, 0.26, 0.28]}


@dataclass
class VisionModel:
    kind: str
    tower: Config
    preprocessing: Config
    settings: Config = field(default_factory=dict)
    text: Config = field(default_factory=lambda: tiny_models.CONFIGS["llama2"])
    # Early converters swapped two names, and wrote no projector type.
    vintage: bool = False

    @property
    def is_llava(self) -> bool:
        return self.kind != "idefics3"

    @property
    def text_config(self) -> Config:
        added = ["<image>"]
        if not self.is_llava:
            added += ["<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
            added += TILE_LABELS
        return self.text | {"added_tokens": added, "vocab_size": len(TOKENS) + len(added)}

    @property
    def template(self) -> str:
        return PARTS.replace("GAP", "\n" if self.is_llava else "")


def tower_config(kind: str, image_size: int, patch_size: int, **changes: Any) -> Config:
    return {
        "model_type": kind,
        "hidden_size": 96,
        "intermediate_size": 160,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "image_size": image_size,
        "patch_size": patch_size,
        "layer_norm_eps": 1e-5,
    } | changes


def clip_preprocessing(kind: str, size: int, **changes: Any) -> Config:
    crop = {"height": size, "width": size}
    settings = {"image_processor_type": kind, "size": {"shortest_edge": size}, "crop_size": crop}
    return settings | {"resample": 3} | CLIP_COLOURS | changes


GRIDS = [[28, 56], [56, 28], [56, 56], [84, 28], [28, 112]]  # heights first
MODELS = {
    "llava-1.5": VisionModel(
        "llava",
        tower_config("clip_vision_model", 63, 7),
        clip_preprocessing("LlavaImageProcessor", 63, do_pad=True),
        vintage=True,
    ),
    "llava-1.6": VisionModel(
        "llava_next",
        tower_config("clip_vision_model", 28, 7),
        clip_preprocessing("LlavaNextImageProcessor", 28, image_grid_pinpoints=GRIDS),
        {"image_grid_pinpoints": GRIDS},
        tiny_models.CONFIGS["mistral"] | {"sliding_window": None},
    ),
    "smolvlm": VisionModel(
        "idefics3",
        tower_config("idefics3_vision", 32, 4, num_hidden_layers=2),
        {
            "image_processor_type": "Idefics3ImageProcessor",
            "size": {"longest_edge": 96},
            "max_image_size": {"longest_edge": 32},
            "resample": 1,
            "image_mean": [0.5] * 3,
            "image_std": [0.5] * 3,
        },
        {"scale_factor": 4},
    ),
    # As llava-hf publishes 1.5, which an mmproj file cannot express.
    "llava-cropped": VisionModel(
        "llava",
        tower_config("clip_vision_model", 28, 7, hidden_act="gelu"),
        clip_preprocessing("CLIPImageProcessor", 28),
    ),
}

# Role, then texts and the sizes of images.
CHAT: list[tuple[Any, ...]] = [
    ("user", (101, 37), "Compare it with", (45, 70), "this one."),
    ("assistant", "They differ."),
    ("user", "And", (64, 64)),
]
REAL_CHAT: list[tuple[Any, ...]] = [("user", (600, 120), "What is this?")]
ROW_STEP = 5  # of the image rows that are recorded
SIZES = [(1, 1), (13, 200), (200, 13), (57, 56), (99, 100), (150, 30), (640, 480)]


def make_image(size: Size, seed: int = 0) -> Image.Image:
    """Blurred noise, so that neighbouring patches differ and resampling matters."""
    random = np.random.RandomState(seed + size[0])
    coarse = random.randint(256, size=(size[1] // 8 + 2, size[0] // 8 + 2, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)


def with_bias(name: str, *shape: int) -> Shapes:
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[:1]


def tower_shapes(tower: Config, has_class: bool) -> Shapes:
    width, ffn = tower["hidden_size"], tower["intermediate_size"]
    patch = tower["patch_size"]
    positions = (tower["image_size"] // patch) ** 2 + has_class
    yield "embeddings.patch_embedding.weight", (width, 3, patch, patch)
    yield "embeddings.position_embedding.weight", (positions, width)
    if has_class:
        yield "embeddings.class_embedding", (width,)
        yield from with_bias("pre_layrnorm", width)
    else:
        yield "embeddings.patch_embedding.bias", (width,)
    for layer in range(tower["num_hidden_layers"]):
        for name in ("q_proj", "k_proj", "v_proj", "out_proj"):
            yield from with_bias(f"encoder.layers.{layer}.self_attn.{name}", width, width)
        yield from with_bias(f"encoder.layers.{layer}.mlp.fc1", ffn, width)
        yield from with_bias(f"encoder.layers.{layer}.mlp.fc2", width, ffn)
        yield from with_bias(f"encoder.layers.{layer}.layer_norm1", width)
        yield from with_bias(f"encoder.layers.{layer}.layer_norm2", width)
    yield from with_bias("post_layernorm", width)


def vision_shapes(model: VisionModel) -> Shapes:
    width, text_width = model.tower["hidden_size"], model.text["hidden_size"]
    home = "vision_tower.vision_model" if model.is_llava else "model.vision_model"
    yield from (
        (f"{home}.{name}", shape) for name, shape in tower_shapes(model.tower, model.is_llava)
    )
    if not model.is_llava:
        joined = width * model.settings["scale_factor"] ** 2
        yield "model.connector.modality_projection.proj.weight", (text_width, joined)
        return
    yield from with_bias("multi_modal_projector.linear_1", text_width, width)
    yield from with_bias("multi_modal_projector.linear_2", text_width, text_width)
    if model.kind == "llava_next":
        yield "image_newline", (text_width,)


def draw_weights(shapes: Shapes) -> Weights:
    random = np.random.RandomState(3)
    weights: Weights = {}
    for name, shape in shapes:
        values = random.standard_normal(shape)
        values *= np.prod(shape[1:]) ** -0.5 if len(shape) > 1 and "pos" not in name else 0.25
        values += "norm" in name and "weight" in name
        weights[name] = values.astype(np.float16)
    return weights


def write_folder(path: Path, model: VisionModel) -> Path:
    weights = {
        name: values.astype(np.float32)
        for name, values in draw_weights(vision_shapes(model)).items()
    }
    for name, values in tiny_models.make_weights(model.text_config).items():
        moved = name.replace("model.", "model.text_model.")
        weights[f"language_model.{name}" if model.is_llava else moved] = values
    tiny_models.write_folder(path, model.text_config, weights)
    config = {
        "model_type": model.kind,
        "text_config": model.text_config | {"pad_token_id": 0},
        "vision_config": model.tower,
        "image_token_id": IMAGE_TOKEN,
        "tie_word_embeddings": False,
    }
    (path / "config.json").write_text(json.dumps(config | model.settings))
    (path / "preprocessor_config.json").write_text(json.dumps(model.preprocessing))
    (path / "chat_template.json").write_text(json.dumps({"chat_template": model.template}))
    return path


def add_settings(writer: gguf.GGUFWriter, model: VisionModel, layers: int) -> None:
    tower, preprocessing = model.tower, model.preprocessing
    if not model.vintage:
        writer.add_clip_projector_type("mlp" if model.is_llava else "idefics3")
    writer.add_clip_has_vision_encoder(True)
    writer.add_vision_use_gelu(not model.is_llava)
    writer.add_vision_image_size(tower["image_size"])
    writer.add_vision_patch_size(tower["patch_size"])
    writer.add_vision_embedding_length(tower["hidden_size"])
    writer.add_vision_feed_forward_length(tower["intermediate_size"])
    writer.add_vision_projection_dim(768)
    writer.add_vision_block_count(layers)
    writer.add_vision_head_count(tower["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(tower["layer_norm_eps"])
    writer.add_vision_image_mean(preprocessing["image_mean"])
    writer.add_vision_image_std(preprocessing["image_std"])
    if model.kind == "llava_next":
        grids = [side for grid in model.settings["image_grid_pinpoints"] for side in grid[::-1]]
        writer.add_array("clip.vision.image_grid_pinpoints", grids)
        writer.add_string("clip.vision.mm_patch_merge_type", "spatial_unpad")
    if not model.is_llava:
        writer.add_vision_projector_scale_factor(model.settings["scale_factor"])
        writer.add_vision_preproc_image_size(preprocessing["size"]["longest_edge"])


def projector_name(name: str, model: VisionModel, names: gguf.TensorNameMap) -> str | None:
    """None for what converters leave out."""
    if name.startswith("multi_modal_projector"):
        return name.replace("multi_modal_projector.linear_", "mm.").replace(".1.", ".0.")
    if name == "image_newline":
        return "model.image_newline"
    if model.is_llava and "post_layernorm" in name:
        return None
    mapped: str | None = names.get_name(name, (".weight", ".bias"))
    if mapped and model.vintage and "ffn" in mapped:
        return mapped.replace("up", "down") if "up" in mapped else mapped.replace("down", "up")
    return mapped


def write_projector(path: Path, model: VisionModel, metadata: Config | None = None) -> Path:
    layers = model.tower["num_hidden_layers"] - model.is_llava
    writer = gguf.GGUFWriter(path, "clip")
    add_settings(writer, model, layers)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, layers)
    for name, values in draw_weights(vision_shapes(model)).items():
        if mapped := projector_name(name, model, names):
            is_matrix = values.ndim > 1 and "position" not in name
            writer.add_tensor(mapped, values if is_matrix else values.astype(np.float32))
    tiny_models.finish_gguf(writer, metadata)
    return path


def write_gguf(folder: Path, model: VisionModel) -> Path:
    """The language model, with its mmproj file beside it. LLaVA's has a plain text template."""
    folder.mkdir(parents=True, exist_ok=True)
    write_projector(folder / "mmproj-f16.gguf", model)
    metadata = {} if model.is_llava else {"tokenizer.chat_template": model.template}
    return tiny_models.write_gguf(folder / "tiny.gguf", model.text_config, metadata=metadata)
