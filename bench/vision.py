#!/usr/bin/env python3
"""Time the encoding of one image with CLIP ViT-L/14-336's shape, beside llama.cpp and PyTorch.

It needs torch, transformers, gguf and Pillow. The weights are random and F16, in an mmproj file
for the given language model, which should be a tiny one. Each contender encodes one image to warm
up and then three; the rounds alternate, and the table gives medians.
"""

import argparse
import base64
import json
import re
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from PIL import Image
from programs import run
from servers import serving

SIZE, PATCH, WIDTH, FFN_WIDTH, HEADS = 336, 14, 1024, 4096, 16
LAYERS = 23  # LLaVA leaves out the last
IMAGES = 4


def tensor_shapes(text_width: int) -> dict[str, tuple[int, ...]]:
    biased: dict[str, tuple[int, ...]] = {
        "v.pre_ln": (WIDTH,),
        "mm.0": (text_width, WIDTH),
        "mm.2": (text_width, text_width),
    }
    for layer in range(LAYERS):
        parts: dict[str, tuple[int, ...]] = {"ln1": (WIDTH,), "ln2": (WIDTH,)}
        parts |= dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_out"], (WIDTH, WIDTH))
        parts |= {"ffn_up": (FFN_WIDTH, WIDTH), "ffn_down": (WIDTH, FFN_WIDTH)}
        biased |= {f"v.blk.{layer}.{name}": shape for name, shape in parts.items()}
    return (
        {f"{name}.weight": shape for name, shape in biased.items()}
        | {f"{name}.bias": shape[:1] for name, shape in biased.items()}
        | {
            "v.class_embd": (WIDTH,),
            "v.patch_embd.weight": (WIDTH, 3, PATCH, PATCH),
            "v.position_embd.weight": ((SIZE // PATCH) ** 2 + 1, WIDTH),
        }
    )


def write_projector(path: Path, model: Path) -> None:
    table = next(t for t in gguf.GGUFReader(model).tensors if t.name == "token_embd.weight")
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_projector_type("mlp")
    writer.add_clip_has_vision_encoder(True)
    writer.add_vision_image_size(SIZE)
    writer.add_vision_patch_size(PATCH)
    writer.add_vision_embedding_length(WIDTH)
    writer.add_vision_feed_forward_length(FFN_WIDTH)
    writer.add_vision_projection_dim(768)
    writer.add_vision_block_count(LAYERS)
    writer.add_vision_head_count(HEADS)
    writer.add_vision_attention_layernorm_eps(1e-5)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.25] * 3)
    random = np.random.default_rng(1)
    for name, shape in tensor_shapes(int(table.shape[0])).items():
        values = random.standard_normal(shape, np.float32) * 0.02 + bool(
            re.search(r"ln.?\.w", name)
        )
        writer.add_tensor(name, values.astype(np.float16 if len(shape) > 1 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_brisk(command: list[str], images: list[Path]) -> list[float]:
    times = []
    with serving(command) as url:
        for image in images:
            part = {"type": "image_url", "image_url": base64.b64encode(image.read_bytes()).decode()}
            body = {"messages": [{"role": "user", "content": [part]}], "max_tokens": 1}
            route = f"{url}/v1/chat/completions"
            with urllib.request.urlopen(route, json.dumps(body).encode()) as reply:
                times.append(json.load(reply)["timings"]["encode_ms"])
    return times


def time_llama(command: list[str], images: list[Path]) -> list[float]:
    listed = ",".join(map(str, images))
    done = run([*command, "--image", listed, "-p", "?", "-n", "1", "-c", "4096", "-v"])
    found = re.findall(r"(?:encoding done|encoded) in (\d+) ms", done.stderr + done.stdout)
    if len(found) != len(images):
        raise ValueError(f"llama.cpp logged {len(found)} encodings of {len(images)} images")
    return [float(milliseconds) for milliseconds in found]


def pytorch_timer(dtype: torch.dtype) -> Callable[[], list[float]]:
    library: Any = transformers
    config = library.CLIPVisionConfig(
        hidden_size=WIDTH,
        intermediate_size=FFN_WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        image_size=SIZE,
        patch_size=PATCH,
    )
    tower = library.CLIPVisionModel(config).to(dtype).eval()

    def time_one() -> float:
        pixels = torch.randn(1, 3, SIZE, SIZE, dtype=dtype)
        start = time.perf_counter()
        with torch.inference_mode():
            tower(pixels)
        return 1000 * (time.perf_counter() - start)

    return lambda: [time_one() for _ in range(IMAGES)]


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    images = [folder / f"{number}.png" for number in range(IMAGES)]
    for number, image in enumerate(images):
        pixels = np.random.default_rng(number).integers(256, size=(SIZE, SIZE, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(image)
    write_projector(folder / "mmproj.gguf", arguments.model)
    flags = ["-m", str(arguments.model), "--mmproj", str(folder / "mmproj.gguf")]
    flags += ["-t", str(arguments.threads), "--chat-template", "chatml"]
    torch.set_num_threads(arguments.threads)
    contenders = {
        "brisk": lambda: time_brisk([arguments.brisk, "serve", *flags], images),
        "llama.cpp": lambda: time_llama([arguments.llama, *flags], images),
        "PyTorch, f32": pytorch_timer(torch.float32),
        "PyTorch, bf16": pytorch_timer(torch.bfloat16),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(arguments.rounds):
        for name, measure in contenders.items():
            times[name] += measure()[1:]
    print("| Encoder | Milliseconds | brisk is faster by |\n|---|---|---|")
    for name, samples in times.items():
        median = statistics.median(samples)
        print(f"| {name} | {median:.0f} | {median / statistics.median(times['brisk']):.2f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--llama", required=True, help="the path of llama-mtmd-cli")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
