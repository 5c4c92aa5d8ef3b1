"""Small files of every format and of extreme shapes, each after a choice of tiling."""

import io
import itertools
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from tiling_cases import noise

KINDS = 6
MODES = {"JPEG": ["RGB", "L", "CMYK"], "PNG": ["RGBA", "1", "P", "I;16"], "WEBP": ["RGB", "RGBA"]}
SHAPES = [(1, 1), (1, 9000), (9000, 1), (2, 301), (300, 299), (37, 22)]


def save(source: Image.Image, kind: str, **options: object) -> bytes:
    source.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def files() -> Iterator[bytes]:
    turns = itertools.cycle(range(1, 9))
    for kind, modes in MODES.items():
        for mode, other_way in itertools.product(modes, (False, True)):
            tags = Image.Exif()
            tags.endian = "<>"[other_way]
            tags[0x112] = next(turns)
            source = Image.frombytes(mode, (9, 5), noise((9, 5), 4).tobytes())
            yield save(source, kind, exif=tags.tobytes(), progressive=other_way, lossless=other_way)
    for kind in ("GIF", "BMP", "TIFF"):
        yield save(Image.new("L", (1, 1)), kind)[:32]
    yield b'<?xml version="1.0"?><svg/>'


def seeds(scratch: Path) -> Iterator[bytes]:
    flat = [save(Image.new("1", shape, 1), "PNG") for shape in SHAPES for _ in range(KINDS)]
    for index, file in enumerate([*flat, *files()]):
        yield bytes([index, index // KINDS, 7, 13, 0, 5, 77, 3]) + file
