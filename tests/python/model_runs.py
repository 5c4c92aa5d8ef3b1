"""Running the logits driver, and comparing what it gives."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def run_logits(
    build_dir: Path, model: Path, tokens: Iterable[int], flags: str = ""
) -> NDArray[Any]:
    """One row for each token. tests/drivers/logits.c lists the flags."""
    ids = [str(token) for token in tokens]
    command = [str(build_dir / "tests/logits"), *flags.split(), str(model), *ids]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300).stdout
    return np.frombuffer(output, np.float32).reshape(len(ids), -1)


def logit_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference, in standard deviations of its row's expected logits."""
    return float(np.max(np.abs(actual - expected) / expected.std(axis=1, keepdims=True)))
