"""Folders of every family, with towers, adapters and shards."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tiny_adapters
import tiny_embedding
import tiny_models
import tiny_vision
import tiny_vision_families
from model_seeds import bundle, compact, language_models, part, seeing_families, seeing_models
from safetensors.numpy import save

ADVICE = {"temperature": 0.6, "top_k": 20, "top_p": 0.9, "suppress_tokens": [1, 2]}


def whole_files() -> Iterator[bytes]:
    """With their data."""
    first = save({"a": np.ones(3, np.float16), "b": np.ones((2, 3), np.float32)}, {"format": "pt"})
    second = save({"c_blocks": np.ones(16, np.uint8), "d": np.ones((1,) * 5, np.int64)})
    yield part("model.safetensors", first) + part("config.json", b'{"model_type":"llama"}')
    names = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    shards = part(names[0], first) + part(names[1], second)
    index = {"weight_map": {"a": names[0], "b": names[0], "c_blocks": names[1]}}
    yield shards
    yield shards + part("model.safetensors.index.json", compact(index))


def seeds(scratch: Path) -> Iterator[bytes]:
    yield from whole_files()
    more = [part("quant", b"Q4_K_M"), part("generation_config.json", compact(ADVICE)), b""]
    for index, (config, weights) in enumerate(language_models()):
        yield bundle(tiny_models.write_folder(scratch, config, weights)) + more[index % 3]
    for name in tiny_adapters.BASES:
        config, weights = tiny_adapters.base_model(name)
        tiny_adapters.write_peft(scratch / "adapter", weights, target_modules=[])
        yield bundle(tiny_models.write_folder(scratch, config, weights))
    for seeing in seeing_models():
        yield bundle(tiny_vision.write_folder(scratch, seeing), with_vocabulary=True)
    for family in seeing_families():
        yield bundle(tiny_vision_families.write_folder(scratch, family), with_vocabulary=True)
    yield bundle(tiny_embedding.write_bert(scratch), with_vocabulary=True)
    yield bundle(tiny_embedding.write_bert(scratch, None), with_vocabulary=True)
    yield bundle(tiny_embedding.write_qwen(scratch), with_vocabulary=True)
    judge = bundle(tiny_embedding.write_qwen_judge(scratch), with_vocabulary=True)
    yield judge + part("modules.json", b'[{"type":"LogitScore"}]')
