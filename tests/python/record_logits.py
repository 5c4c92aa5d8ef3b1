"""Records transformers' logits, so that the tests need no PyTorch.

Run it, with torch and transformers installed, after changing a model in tiny_models.py:

    python tests/python/record_logits.py
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tiny_models
import torch
import transformers
from conftest import REAL_MODEL, ROOT
from numpy.typing import NDArray
from transformers.models.llama.modeling_llama import rotate_half

# The first rows, those around each page's edge, and the last.
TINY_ROWS = [0, 1, 63, 64, 100, 128, 149]
CONTEXT, KEEP, DISCARD = 150, 5, 37
# Around the first slide, and after the second, the third and the seventh.
SLID_ROWS = [149, 150, 151, 187, 230, 399]
REAL_CHAT = [
    {"role": "user", "content": "Name the three largest planets, and write 12 × 12 in words."},
    {"role": "assistant", "content": "Jupiter, Saturn and Uranus. One hundred and forty-four."},
    {"role": "user", "content": "Merci. Which has rings?"},
]


def load(model: str | Path) -> Any:
    factory: Any = transformers.AutoModelForCausalLM
    loaded, report = factory.from_pretrained(
        model, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if any(report.values()):
        raise ValueError(f"{model} does not hold the tensors that transformers expects: {report}")
    return loaded


def compute_logits(model: str | Path, tokens: list[int]) -> NDArray[np.float32]:
    return np.asarray(load(model)(torch.tensor([tokens])).logits[0], np.float32)


def cut_and_rotate(cache: Any, frequencies: Any) -> None:
    angles = -DISCARD * frequencies.double().repeat(2)
    for layer in cache.layers:
        moved = layer.keys[:, :, KEEP + DISCARD :]
        moved = (moved * angles.cos() + rotate_half(moved) * angles.sin()).float()
        layer.keys = torch.cat([layer.keys[:, :, :KEEP], moved], 2)
        layer.values = torch.cat(
            [layer.values[:, :, :KEEP], layer.values[:, :, KEEP + DISCARD :]], 2
        )


def compute_slid_logits(model: str | Path, tokens: list[int]) -> NDArray[np.float32]:
    loaded = load(model)
    cache: Any = transformers.DynamicCache()
    rows = []
    for token in tokens:
        if cache.get_seq_length() == CONTEXT:
            cut_and_rotate(cache, loaded.model.rotary_emb.inv_freq)
        rows.append(loaded(torch.tensor([[token]]), cache=cache).logits[0, 0])
    return np.asarray(torch.stack(rows), np.float32)


def record_tiny(
    compute: Callable[[str, list[int]], NDArray[np.float32]], rows: list[int]
) -> dict[str, Any]:
    tokens = tiny_models.make_tokens(rows[-1] + 1)
    record: dict[str, Any] = {
        "tokens": np.array(tokens, np.int32),
        "rows": np.array(rows, np.int32),
    }
    for name, config in tiny_models.CONFIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            tiny_models.write_folder(Path(folder), config)
            record[name] = compute(folder, tokens)[rows]
    return record


def record_real() -> dict[str, Any]:
    """For each row, keeps the 16 likeliest tokens and 32 spread evenly over the other ranks."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(REAL_MODEL)
    tokens = tokenizer.apply_chat_template(REAL_CHAT, return_dict=True)["input_ids"]
    logits = compute_logits(REAL_MODEL, tokens)
    ranks = [*range(16), *np.linspace(16, logits.shape[1] - 1, 32, dtype=int)]
    ids = np.argsort(-logits)[:, ranks]
    return {
        "tokens": np.array(tokens, np.int32),
        "ids": ids.astype(np.uint16),
        "logits": np.take_along_axis(logits, ids, axis=1),
    }


def main() -> None:
    source = f"transformers {transformers.__version__}, torch {torch.__version__}"
    torch.set_grad_enabled(False)
    records = {
        "tiny": record_tiny(compute_logits, TINY_ROWS),
        "slid": record_tiny(compute_slid_logits, SLID_ROWS) | {"rule": [CONTEXT, KEEP, DISCARD]},
        "real": record_real(),
    }
    for name, record in records.items():
        np.savez_compressed(ROOT / f"tests/data/logits_{name}.npz", source=source, **record)


if __name__ == "__main__":
    main()
