"""GGUF files of every family, with projectors, adapters and shards."""

from collections.abc import Iterator
from pathlib import Path

import family_gguf
import gguf
import numpy as np
import tiny_adapters
import tiny_embedding
import tiny_models
import tiny_vision
import tiny_vision_families
from model_seeds import bundle, is_plain, language_models, part, seeing_families, seeing_models
from tiny_models import Config, Weights


def write_model(path: Path, config: Config, weights: Weights) -> None:
    (tiny_models if is_plain(config) else family_gguf).write_gguf(path, config, weights)


def whole_files(scratch: Path, most_tensors: int) -> bytes:
    """With their data, and a tensor of each of three formats."""
    writer = gguf.GGUFWriter(scratch / "model.gguf", "llama", split_max_tensors=most_tensors)
    writer.add_custom_alignment(64)
    writer.add_array("general.tags", ["a", "b"])
    writer.add_tensor("a", np.ones(3, np.float32))
    writer.add_tensor("b", np.ones((2, 3), np.float16))
    writer.add_tensor("c", np.ones((1, 34), np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    tiny_models.finish_gguf(writer, None)
    paths = sorted(scratch.glob("*.gguf"))
    content = b"".join(part(path.name, path.read_bytes()) for path in paths)
    for path in paths:
        path.unlink()
    return content


def seeds(scratch: Path) -> Iterator[bytes]:
    yield from (whole_files(scratch, most_tensors) for most_tensors in (0, 2))
    model = scratch / "model.gguf"
    for index, (config, weights) in enumerate(language_models()):
        write_model(model, config, weights)
        yield bundle(scratch) + part("quant", b"Q4_K_M") * (index % 3 == 0)
    (scratch / "adapter").mkdir()
    for name in tiny_adapters.BASES:
        config, weights = tiny_adapters.base_model(name)
        write_model(model, config, weights)
        tiny_adapters.write_gguf(scratch / "adapter/adapter.gguf", config, weights)
        yield bundle(scratch)
    for seeing in seeing_models():
        tiny_vision.write_gguf(scratch, seeing)
        yield bundle(scratch, with_vocabulary=True)
    for family in seeing_families():
        tiny_vision_families.write_gguf(scratch, family)
        yield bundle(scratch, with_vocabulary=True)
    for ranks in (False, True):
        tiny_embedding.write_bert_gguf(model, ranks)
        yield bundle(scratch, with_vocabulary=True)
        (tiny_embedding.write_qwen_judge_gguf if ranks else tiny_embedding.write_qwen_gguf)(model)
        yield bundle(scratch, with_vocabulary=True)
