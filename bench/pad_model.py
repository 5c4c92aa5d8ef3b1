#!/usr/bin/env python3
"""Pad a Llama F16 GGUF with zeros until every matrix is a multiple of 256 wide.

The result computes the same function, with a real model's weights and activations, and unlike
many small models it can be quantised to every type.
"""

import argparse
import math

import gguf
import numpy as np
from gguf_rewrite import Replacement, rewrite

BLOCK = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("out")
    args = parser.parse_args()
    source = gguf.GGUFReader(args.source)
    old = {key: field.contents() for key, field in source.fields.items() if key[:6] == "llama."}
    width, hidden = old["llama.embedding_length"], old["llama.feed_forward_length"]
    heads, kv_heads = old["llama.attention.head_count"], old["llama.attention.head_count_kv"]

    # Whole groups of heads are added, so that each query head keeps its keys.
    group_width = width // kv_heads
    step = math.lcm(group_width, BLOCK)
    new_width = math.ceil(width / step) * step
    new_hidden = math.ceil(hidden / BLOCK) * BLOCK
    share = width / new_width
    kv_width = kv_heads * width // heads
    sizes = {width: new_width, hidden: new_hidden, kv_width: round(kv_width / share)}

    def pad(tensor: gguf.ReaderTensor) -> Replacement:
        data = np.pad(tensor.data, [(0, sizes.get(n, n) - n) for n in tensor.data.shape])
        # The zeros lower each norm's mean square by `share`.
        scale = math.sqrt(share) if tensor.name.endswith("norm.weight") else 1
        return (data * scale).astype(data.dtype), tensor.tensor_type

    epsilon = "llama.attention.layer_norm_rms_epsilon"
    metadata = {
        "llama.embedding_length": new_width,
        "llama.feed_forward_length": new_hidden,
        "llama.attention.head_count": round(heads / share),
        "llama.attention.head_count_kv": round(kv_heads / share),
        epsilon: old[epsilon] * share,
    }
    rewrite(source, args.out, pad, metadata)


if __name__ == "__main__":
    main()
