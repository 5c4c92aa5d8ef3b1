"""Records what transformers' vision models see and predict, so that the tests need no PyTorch.

Run it, with torch and transformers installed, after changing tiny_vision.py:

    python tests/python/record_vision.py
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tiny_vision
import torch
import transformers
from conftest import REAL_VISION_MODEL, ROOT
from huggingface_hub import snapshot_download
from tiny_vision import CHAT, MODELS, REAL_CHAT, ROW_STEP, SIZES, VisionModel, make_image


def make_processor(folder: Path, model: VisionModel) -> Any:
    library: Any = transformers
    kind = model.preprocessing["image_processor_type"]
    parts = {
        "image_processor": getattr(library, f"{kind}Pil").from_pretrained(folder),
        "tokenizer": library.PreTrainedTokenizerFast.from_pretrained(folder),
        "chat_template": model.template,
    }
    patch = model.tower["patch_size"]
    if not model.is_llava:
        side = model.tower["image_size"] // patch // model.settings["scale_factor"]
        return library.Idefics3Processor(**parts, image_seq_len=side**2)
    factory = library.LlavaProcessor if model.kind == "llava" else library.LlavaNextProcessor
    return factory(
        **parts,
        patch_size=patch,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
    )


def encode(processor: Any, chat: list[tuple[Any, ...]]) -> Any:
    def part_of(item: Any) -> dict[str, Any]:
        return {"type": "text", "text": item} if isinstance(item, str) else {"type": "image"}

    messages = [{"role": role, "content": list(map(part_of, items))} for role, *items in chat]
    images = [make_image(item) for _, *items in chat for item in items if not isinstance(item, str)]
    text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return processor(text=[text], images=[images], return_tensors="pt")


def load_model(folder: Path) -> Any:
    factory: Any = transformers.AutoModelForImageTextToText
    model, report = factory.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if any(report.values()):
        raise ValueError(f"{folder} does not hold the tensors that transformers expects: {report}")
    return model


def record(folder: Path, processor: Any, chat: list[tuple[Any, ...]]) -> dict[str, Any]:
    model = load_model(folder)
    inputs = encode(processor, chat)
    result = model(**inputs, output_hidden_states=True)
    is_image = inputs["input_ids"][0] == model.config.image_token_id
    return {
        "tokens": np.asarray(torch.where(is_image, -1, inputs["input_ids"][0]), np.int32),
        "rows": np.asarray(result.hidden_states[0][0, is_image][::ROW_STEP], np.float32),
        "logprobs": np.asarray(result.logits[0, -1].log_softmax(0), np.float32),
    }


def record_tiny(model: VisionModel) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = tiny_vision.write_folder(Path(name), model)
        processor = make_processor(folder, model)
        chats = [("user", size) for size in SIZES]
        alone = [encode(processor, [message])["input_ids"][0] for message in chats]
        counts = [(len(ids), int((ids == tiny_vision.IMAGE_TOKEN).sum())) for ids in alone]
        return record(folder, processor, CHAT) | {"counts": np.array(counts)}


def record_real() -> dict[str, Any]:
    """Keeps the likeliest tokens' logprobs only."""
    folder = Path(snapshot_download(REAL_VISION_MODEL, allow_patterns=["*.json", "*.safetensors"]))
    library: Any = transformers
    processor = library.AutoProcessor.from_pretrained(folder)
    processor.image_processor = library.Idefics3ImageProcessorPil.from_pretrained(folder)
    found = record(folder, processor, REAL_CHAT)
    top = np.argsort(-found["logprobs"])[:64]
    return found | {"rows": found["rows"][::8], "top": top, "logprobs": found["logprobs"][top]}


def main() -> None:
    torch.set_grad_enabled(False)
    records = {name: record_tiny(model) for name, model in MODELS.items()} | {"real": record_real()}
    flat = {f"{name}/{key}": item for name, found in records.items() for key, item in found.items()}
    source = f"transformers {transformers.__version__}, torch {torch.__version__}"
    np.savez_compressed(ROOT / "tests/data/vision.npz", source=source, **flat)


if __name__ == "__main__":
    main()
