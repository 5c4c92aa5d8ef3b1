"""The pictures and the processor settings on which tiling is compared with transformers."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RECORDING = Path(__file__).resolve().parents[1] / "data/tiles.json"
CROP, PAD, GRID, SPLIT, SQUARE, AREA = range(6)
LANCZOS, BILINEAR, BICUBIC = 1, 2, 3

Size = tuple[int, int]  # width, height
SHAPES: tuple[Size, ...] = (
    *[(1, 1), (2, 3), (28, 28), (56, 28), (29, 57), (64, 64), (97, 31), (100, 75), (75, 100)],
    *[(211, 210), (333, 500), (640, 97), (3, 700), (700, 3), (1, 2000), (2000, 1)],
)
PHOTOS: tuple[Size, ...] = ((500, 375), (301, 1100))
# Qwen's processor refuses thinner ones. Halves of a step round to the even number.
STOUT: tuple[Size, ...] = (*SHAPES[:12], (44, 36), (52, 60), (400, 3), (90, 91))


@dataclass(frozen=True)
class Rule:
    kind: int
    filter: int
    tile_size: int
    edge: int
    whole_only: bool = False
    grids: tuple[Size, ...] = ()  # with AREA, one: the least and the most pixels
    sizes: tuple[Size, ...] = SHAPES


def llava_grids(side: int) -> tuple[Size, ...]:
    return tuple((w * side, h * side) for w, h in [(2, 1), (1, 2), (2, 2), (1, 3), (3, 1)])


RULES = {
    "crop": Rule(CROP, BICUBIC, 28, 28),
    "crop-from-larger": Rule(CROP, BILINEAR, 28, 33),
    "crop-from-smaller": Rule(CROP, LANCZOS, 28, 23),
    "pad": Rule(PAD, BICUBIC, 28, 28),
    "grid": Rule(GRID, BICUBIC, 28, 28, grids=llava_grids(28)),
    "split": Rule(SPLIT, LANCZOS, 32, 128),
    "split-uneven": Rule(SPLIT, BILINEAR, 32, 75),
    "split-one-tile": Rule(SPLIT, LANCZOS, 32, 32),
    "split-off": Rule(SPLIT, LANCZOS, 32, 128, whole_only=True),
    "square": Rule(SQUARE, BILINEAR, 28, 0),
    "area": Rule(AREA, BICUBIC, 8, 0, grids=((1024, 8192),), sizes=STOUT),
    "llava-1.5": Rule(CROP, BICUBIC, 336, 336, sizes=PHOTOS),
    "llava-1.5-padded": Rule(PAD, BICUBIC, 336, 336, sizes=PHOTOS),
    "llava-1.6": Rule(GRID, BICUBIC, 336, 336, grids=llava_grids(336), sizes=PHOTOS),
    "smolvlm": Rule(SPLIT, LANCZOS, 512, 2048, sizes=PHOTOS),
    "gemma3": Rule(SQUARE, BILINEAR, 896, 0, sizes=PHOTOS[:1]),
    "qwen3-vl": Rule(
        AREA, BICUBIC, 32, 0, grids=((1 << 16, 1 << 20),), sizes=(*PHOTOS, (1400, 900))
    ),
}


def noise(size: Size, channels: int = 3) -> NDArray[np.uint8]:
    """The same with every version of NumPy."""
    width, height = size
    stream = hashlib.shake_128(f"{width}x{height}".encode()).digest(width * height * channels)
    return np.frombuffer(stream, np.uint8).reshape(height, width, channels)


def fingerprint(columns: int, rows: int, pixels: NDArray[np.uint8]) -> str:
    return f"{columns}x{rows} {hashlib.sha256(pixels.tobytes()).hexdigest()[:16]}"
