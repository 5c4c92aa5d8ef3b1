"""Every kind of JSON value."""

import json
from collections.abc import Iterator
from pathlib import Path

VALUES = [None, True, False, 0, -12, 2**63, 2**70, 1.5e-7, float("-inf"), 'a"\\/\b\0\n', "é🌧"]


def seeds(scratch: Path) -> Iterator[bytes]:
    for value in [*VALUES, VALUES, {"a": {"": VALUES}, "é": [[], {}]}]:
        yield json.dumps(value).encode()
        yield json.dumps(value, indent=1, ensure_ascii=False).encode()
    yield b'{"a": [1E+2, NaN,],}'
