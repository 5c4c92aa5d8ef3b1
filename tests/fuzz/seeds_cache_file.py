"""Each kind of edit to each of the cache's files, with and without a mended checksum."""

import itertools
import struct
from collections.abc import Iterator
from pathlib import Path

FILES, KINDS, BODY = 4, 6, 64
# As a page's values, these are ones, NaNs and zeros.
VALUES = [b"\x00\x3c" * 4, b"\xff" * 8, bytes(8)]


def seeds(scratch: Path) -> Iterator[bytes]:
    for edit in itertools.product(range(FILES), range(KINDS), (0, 1)):
        for length, values in enumerate(VALUES, 1):
            yield struct.pack("<4BI8s", *edit, 2 * length + 1, BODY, values)
