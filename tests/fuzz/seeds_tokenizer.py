"""A tokenizer of each style, cut down to a few dozen tokens, as a folder and as GGUF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from tiny_embedding import wordpiece
from tokenizer_styles import ADDED, STYLES, train

BREAK = b"\n--\n"
TEXTS = [
    "Hello  world hello there the    \n\n 3333 herder's\n",
    "<s>the solo<think>deep cafe\u0301 <mask> <|im_end|> \n我 q\u0307\u0323 ▁<late> [SEP] É 🚀",
]
LETTERS = set("Helowrdth3's ▁ĠĊ\n")
BYTES = ["<0xE6>", "<0x88>", "<0x91>"]
CONFIG = {
    "bos_token": "<s>",
    "eos_token": {"content": "</s>"},
    "add_eos_token": True,
    "added_tokens_decoder": {"99": {"content": "<stop>", "special": True}},
    "chat_template": [{"name": "default", "template": "{{ bos_token }}"}],
}
PRESETS = ["qwen35", "deepseek-v3", "deepseek-coder", "deepseek-llm", "falcon", "default"]


def small_spec(style: str) -> dict[str, Any]:
    spec = train(style)
    model = spec["model"]
    tokens = [content for content, _ in ADDED]
    tokens += [token for token in model["vocab"] if set(token) <= LETTERS or token in BYTES]
    model["vocab"] = {token: i for i, token in enumerate(tokens) if not 3 <= i < len(ADDED)}
    model["merges"] = [pair for pair in model["merges"] if set("".join(pair)) <= LETTERS]
    spec["added_tokens"] = [
        {key: value for key, value in added.items() if value} | {"id": i}
        for i, added in enumerate(spec["added_tokens"])
    ]
    return spec


def compact(item: Any) -> bytes:
    return json.dumps(item, ensure_ascii=False, separators=(",", ":")).encode()


def gguf_bytes(path: Path, keys: dict[str, Any], pipeline: Any = None) -> bytes:
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in keys.items():
        writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    if pipeline:
        writer.add_string("tokenizer.brisk.pipeline", compact(pipeline).decode())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path.read_bytes()


def models(path: Path, style: str) -> Iterator[bytes]:
    spec = small_spec(style)
    yield compact(spec)
    yield BREAK.join(map(compact, [spec, CONFIG, {"vocab_size": 100, "eos_token_id": [1, 4]}]))
    tokens = [content for content, _ in ADDED] + list(spec["model"].pop("vocab"))[3:]
    merges = [m if isinstance(m, str) else " ".join(m) for m in spec["model"].pop("merges")]
    types = [3] * 7 + [4] * 5 + [6 if token in BYTES else 1 for token in tokens[len(ADDED) :]]
    keys = {"tokens": tokens, "token_type": types, "merges": merges, "eos_token_id": 1}
    if STYLES[style].get("text"):
        keys |= {"model": "llama", "scores": [-float(i) for i in range(len(tokens))]}
    else:
        keys |= {"model": "gpt2", "pre": STYLES[style].get("pre", "gpt-2")}
    yield gguf_bytes(path, keys)
    yield gguf_bytes(path, keys, spec)
    if style == "smollm":
        yield from (gguf_bytes(path, keys | {"pre": name}) for name in PRESETS)
    if style == "gemma":
        yield from (gguf_bytes(path, keys | {"model": name}) for name in ("gemma4", "bert"))
        yield gguf_bytes(path, keys, json.loads(wordpiece().to_str()))


def seeds(scratch: Path) -> Iterator[bytes]:
    files = [model for style in STYLES for model in models(scratch / "seed.gguf", style)]
    files.append(wordpiece().to_str().encode())
    yield from (text.encode() + BREAK + model for model in files for text in TEXTS)
