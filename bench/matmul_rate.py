#!/usr/bin/env python3
"""Print PyTorch's rate for bf16 products on the GPU, in TFLOP/s: gpu_speed's yardstick."""

import statistics
import time

import torch

SIZE = 8192
PRODUCTS = 20


def timed_rate(matrix: torch.Tensor) -> float:
    started = time.perf_counter()
    for _ in range(PRODUCTS):
        torch.mm(matrix, matrix)
    torch.cuda.synchronize()
    return 2e-12 * SIZE**3 * PRODUCTS / (time.perf_counter() - started)


if __name__ == "__main__":
    noise = torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    print(f"{statistics.median(timed_rate(noise) for _ in range(5)):.0f}")
