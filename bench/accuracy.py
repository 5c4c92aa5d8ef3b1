#!/usr/bin/env python3
"""Print each quantised GGUF's KL divergence from its unquantised model, in brisk and llama.cpp."""

import argparse
import json
import re
import tempfile
from pathlib import Path

import gguf
from programs import run


def matrix_types(model: Path) -> str:
    tensors = gguf.GGUFReader(model).tensors
    return ", ".join(sorted({t.tensor_type.name for t in tensors if len(t.shape) > 1}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="the unquantised GGUF")
    parser.add_argument("text")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--llama", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--chunks", type=int, default=8, help="windows of 512 tokens")
    args = parser.parse_args()
    windows = ["-f", args.text, "-c", "512", "--chunks", str(args.chunks)]

    print("| File | Matrix types | brisk | llama.cpp | Ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        peer = [str(args.llama / "llama-perplexity"), *windows, "-b", "512"]
        peer += ["--kl-divergence-base", f"{folder}/logits"]
        run([*peer, "-m", args.reference])
        for model in args.models:
            printed = run([*peer, "-m", str(model), "--kl-divergence"])
            theirs = float(re.findall(r"Mean\s+KLD:\s+(\S+)", printed.stdout + printed.stderr)[0])
            command = [args.brisk, "perplexity", str(model), *windows, "--json"]
            result = json.loads(run([*command, "--reference", args.reference]).stdout)
            ours = result["kl_divergence"]["value"]
            cells = [model.stem, matrix_types(model), f"{ours:.4g}", f"{theirs:.4g}"]
            print(f"| {' | '.join(cells)} | {ours / theirs:.3f} |", flush=True)


if __name__ == "__main__":
    main()
