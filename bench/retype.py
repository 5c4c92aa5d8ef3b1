#!/usr/bin/env python3
"""Copy a GGUF with its layers' matrices replaced by random blocks of one type, for timing.

Speed depends on shapes and block formats, not on what the weights learned, and real quantisers
take hours over the smallest types. The embedding and output matrices are kept as they are.
"""

import argparse

import gguf
import numpy as np
from gguf_rewrite import Replacement, rewrite
from numpy.typing import NDArray

DISTINCT_BLOCKS = 4096


def tame_blocks(
    kind: gguf.GGMLQuantizationType, rng: np.random.Generator, typical: float = 0.02
) -> NDArray[np.uint8]:
    """Blocks whose weights are about so large; by default, as trained ones are."""
    values, size = gguf.GGML_QUANT_SIZES[kind]
    if values == 1:
        weights = rng.normal(0, typical, (DISTINCT_BLOCKS, 1)).astype(np.float32)
        return np.asarray(gguf.quantize(weights, kind)).view(np.uint8)
    found = np.empty((0, size), np.uint8)
    while len(found) < DISTINCT_BLOCKS:
        blocks = rng.integers(0, 256, (8 * DISTINCT_BLOCKS, size), np.uint8)
        with np.errstate(all="ignore"):
            spread = np.sqrt(np.square(gguf.dequantize(blocks, kind)).mean(axis=1))
        found = np.concatenate([found, blocks[(spread > typical / 4) & (spread < typical * 2.5)]])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("type", choices=[kind.name for kind in gguf.GGMLQuantizationType])
    parser.add_argument("out")
    args = parser.parse_args()
    kind = gguf.GGMLQuantizationType[args.type]
    rng = np.random.default_rng(0)
    blocks = tame_blocks(kind, rng)

    def retype(tensor: gguf.ReaderTensor) -> Replacement:
        if not tensor.name.startswith("blk.") or len(tensor.shape) < 2:
            return tensor.data, tensor.tensor_type
        count = tensor.n_elements // gguf.GGML_QUANT_SIZES[kind][0]
        picked = np.take(blocks, rng.integers(0, len(blocks), count, np.uint16), axis=0)
        return picked.reshape(int(tensor.shape[1]), -1), kind

    rewrite(gguf.GGUFReader(args.source), args.out, retype, {})


if __name__ == "__main__":
    main()
