"""Records what transformers' Qwen and Gemma models see and say, so that the tests need no PyTorch.

Run it, with torch and transformers installed, after changing tiny_vision_families.py or the text
models that it builds on:

    python tests/python/record_vision_families.py
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from conftest import ROOT
from record_vision import encode, load_model
from tiny_vision_families import (
    CHAT,
    GEMMA_IMAGE_TOKENS,
    GEMMA_TOKENS,
    IMAGE_TOKEN,
    MODELS,
    REPLY_TOKENS,
    ROW_STEP,
    TOKEN_LIMIT,
    TOKEN_PIXELS,
    SeeingModel,
    write_folder,
)


def make_processor(folder: Path, model: SeeingModel) -> Any:
    library: Any = transformers
    if model.is_qwen:
        return library.Qwen3VLProcessor(
            library.Qwen2VLImageProcessorPil.from_pretrained(
                folder, max_pixels=TOKEN_LIMIT * TOKEN_PIXELS
            ),
            library.PreTrainedTokenizerFast.from_pretrained(folder),
            library.Qwen3VLVideoProcessor(),
            chat_template=model.template,
        )
    marks = dict(zip(["boi_token", "image_token", "eoi_token"], GEMMA_TOKENS, strict=True))
    return library.Gemma3Processor(
        library.Gemma3ImageProcessorPil.from_pretrained(folder),
        library.PreTrainedTokenizerFast.from_pretrained(folder, extra_special_tokens=marks),
        chat_template=model.template,
        image_seq_length=GEMMA_IMAGE_TOKENS,
    )


def tower_rows(loaded: Any, inputs: Any) -> Any:
    """With deepstack's beside them."""
    if "image_grid_thw" not in inputs:
        return loaded.model.get_image_features(inputs["pixel_values"]).pooler_output.flatten(0, 1)
    made = loaded.model.visual(inputs["pixel_values"], inputs["image_grid_thw"])
    return torch.cat([made.pooler_output, *getattr(made, "deepstack_features", [])], 1)


def record(folder: Path, model: SeeingModel) -> dict[str, Any]:
    loaded = load_model(folder)
    inputs = encode(make_processor(folder, model), CHAT)
    tokens = inputs["input_ids"][0]
    reply = loaded.generate(
        **inputs,
        max_new_tokens=REPLY_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logprobs = torch.cat(reply.logits).log_softmax(1)
    return {
        "tokens": np.asarray(torch.where(tokens == IMAGE_TOKEN, -1, tokens), np.int32),
        "rows": np.asarray(tower_rows(loaded, inputs)[::ROW_STEP], np.float32),
        "logprobs": np.asarray(logprobs[0], np.float32),
        "reply": np.asarray(logprobs.topk(5).values, np.float32),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    flat: dict[str, Any] = {}
    for name, model in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            found = record(write_folder(Path(folder), model), model)
        flat |= {f"{name}/{key}": item for key, item in found.items()}
    source = f"transformers {transformers.__version__}, torch {torch.__version__}"
    np.savez_compressed(ROOT / "tests/data/vision_families.npz", source=source, **flat)


if __name__ == "__main__":
    main()
