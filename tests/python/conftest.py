"""Locations and models that the Python tests share."""

import os
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parents[2]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def build_dir():
    return ROOT / os.environ.get("BRISK_BUILD_DIR", "build")


@pytest.fixture(scope="session")
def brisk(build_dir):
    return build_dir / "brisk"


@pytest.fixture(scope="session")
def outside_data():
    path = ROOT / os.environ.get("BRISK_TEST_DATA", "../shared/data")
    if not path.is_dir():
        pytest.skip(f"{path} is absent; set BRISK_TEST_DATA")
    return path


@pytest.fixture(scope="session")
def real_model():
    """The folder of a small real chat model, downloaded on first use."""
    return Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
