"""Records the logits that transformers and PEFT give for tiny_families.py and tiny_adapters.py.

Run it, with torch, transformers and peft installed, after changing either:

    python tests/python/record_families.py
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import peft
import tiny_adapters
import tiny_families
import tiny_models
import torch
import transformers
from conftest import ROOT
from record_logits import TINY_ROWS, load
from tiny_models import Config, Weights
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

TOKENS = tiny_models.make_tokens(TINY_ROWS[-1] + 1)
SHORT_ROWS = [row for row in TINY_ROWS if row <= 100]


def unpacked(weights: Weights) -> Weights:
    plain = {name: values for name, values in weights.items() if values.dtype != np.uint8}
    for name in (name.removesuffix("_blocks") for name in weights if name.endswith("_blocks")):
        parts = (torch.tensor(weights[f"{name}_{part}"]) for part in ("blocks", "scales"))
        plain[name] = convert_moe_packed_tensors(*parts, dtype=torch.float32).contiguous().numpy()
    return plain


def load_inside_vision_model(folder: Path, config: Config, weights: Weights) -> Any:
    """transformers has no Qwen3-VL without a tower."""
    tower = {"depth": 1, "hidden_size": 32, "num_heads": 1, "deepstack_visual_indexes": []}
    whole = {
        "model_type": tiny_families.family(config),
        "text_config": config,
        "vision_config": tower,
        "tie_word_embeddings": False,
    }
    moved = {
        name.replace("model.", "model.language_model."): each for name, each in weights.items()
    }
    tiny_models.write_folder(folder, whole, moved)
    factory: Any = transformers.AutoModelForImageTextToText
    loaded, report = factory.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if report["unexpected_keys"] or any("visual" not in key for key in report["missing_keys"]):
        raise ValueError(f"not the tensors that transformers expects: {report}")
    return loaded


def load_family(folder: Path, config: Config) -> Any:
    weights = unpacked(tiny_families.make_weights(config))
    if "_vl" in config["model_type"]:
        return load_inside_vision_model(folder, config, weights)
    plain = {key: value for key, value in config.items() if key != "quantization_config"}
    return load(tiny_models.write_folder(folder, plain, weights))


def logits_of(model: Any, rows: list[int]) -> Any:
    return model(torch.tensor([TOKENS[: rows[-1] + 1]])).logits[0, rows].numpy()


def main() -> None:
    torch.set_grad_enabled(False)
    record: dict[str, Any] = {"tokens": np.array(TOKENS, np.int32), "rows": np.array(TINY_ROWS)}
    with tempfile.TemporaryDirectory() as scratch:
        for name, config in tiny_families.FAMILIES.items():
            model = load_family(Path(scratch, name), config)
            if name == "phi3-long":
                record["phi3-long within its original context"] = logits_of(model, SHORT_ROWS)
            record[name] = logits_of(model, TINY_ROWS)
        for name, by_root in [*((name, False) for name in tiny_adapters.BASES), ("llama3", True)]:
            config, weights = tiny_adapters.base_model(name)
            base = load(tiny_models.write_folder(Path(scratch, "base"), config, weights))
            adapter = tiny_adapters.write_peft(
                Path(scratch, "adapter"), weights, use_rslora=by_root
            )
            adapted = peft.PeftModel.from_pretrained(base, adapter)
            record[f"{name} with {'rsLoRA' if by_root else 'LoRA'}"] = logits_of(adapted, TINY_ROWS)
    source = f"transformers {transformers.__version__}, peft {peft.__version__}"
    np.savez_compressed(ROOT / "tests/data/logits_families.npz", source=source, **record)


if __name__ == "__main__":
    main()
