"""Records transformers' logits for test_logits.py, so that the tests need no PyTorch.

Run it, with torch and transformers installed, after changing a model in tiny_models.py:

    python tests/python/record_logits.py
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tiny_models
import torch
import transformers
from conftest import REAL_MODEL, ROOT
from numpy.typing import NDArray

# The first rows, those around each page's edge, and the last.
TINY_ROWS = [0, 1, 63, 64, 100, 128, 149]
REAL_CHAT = [
    {"role": "user", "content": "Name the three largest planets, and write 12 × 12 in words."},
    {"role": "assistant", "content": "Jupiter, Saturn and Uranus. One hundred and forty-four."},
    {"role": "user", "content": "Merci. Which has rings?"},
]


def compute_logits(model: str | Path, tokens: list[int]) -> NDArray[np.float32]:
    factory: Any = transformers.AutoModelForCausalLM
    loaded, report = factory.from_pretrained(
        model, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if any(report.values()):
        raise ValueError(f"{model} does not hold the tensors that transformers expects: {report}")
    with torch.no_grad():
        return np.asarray(loaded(torch.tensor([tokens])).logits[0], np.float32)


def record_tiny() -> dict[str, Any]:
    tokens = tiny_models.make_tokens(TINY_ROWS[-1] + 1)
    record: dict[str, Any] = {
        "tokens": np.array(tokens, np.int32),
        "rows": np.array(TINY_ROWS, np.int32),
    }
    for name, config in tiny_models.CONFIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            tiny_models.write_folder(Path(folder), config)
            record[name] = compute_logits(folder, tokens)[TINY_ROWS]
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
    for name, record in [("tiny", record_tiny()), ("real", record_real())]:
        np.savez_compressed(ROOT / f"tests/data/logits_{name}.npz", source=source, **record)


if __name__ == "__main__":
    main()
