"""Locations and models that the Python tests share."""

import fcntl
import os
from pathlib import Path

import pytest
import tiny_vision
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from tiny_models import write_gguf

ROOT = Path(__file__).resolve().parents[2]
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"

# The tests expect the CPU's bits, so a real card is hidden from them.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# The server reads other servers' variables.
for variable in [name for name in os.environ if name.startswith(("LLAMA_", "N_", "API_KEY"))]:
    del os.environ[variable]


@pytest.fixture(autouse=True)
def machine_share(request, tmp_path_factory):
    """Tests run side by side, but one that is marked `alone` has the machine to itself."""
    folder = tmp_path_factory.getbasetemp().parent
    is_alone = request.node.get_closest_marker("alone")
    with (folder / "machine.lock").open("a") as machine:
        with (folder / "turn.lock").open("a") as turn:  # so that it is not overtaken for ever
            fcntl.flock(turn, fcntl.LOCK_EX)
            fcntl.flock(machine, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield


@pytest.fixture(scope="session")
def build_dir():
    return ROOT / os.environ.get("BRISK_BUILD_DIR", "build")


@pytest.fixture(scope="session")
def brisk(build_dir):
    return build_dir / "brisk"


@pytest.fixture
def unsanitized(build_dir):
    if "BRISK_SANITIZE:STRING=\n" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("this build has a sanitizer")


@pytest.fixture
def emulated_gpu(build_dir, monkeypatch):
    """Programs that the test starts find the emulated card."""
    if "BRISK_CUDA:BOOL=ON" not in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("this build has no GPU support")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "tests/gpu/emulator"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")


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


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A GGUF file that answers with noise, quickly."""
    return write_gguf(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture(scope="session")
def real_vision_model():
    files = ["*.json", "model.safetensors"]
    try:
        return Path(snapshot_download(REAL_VISION_MODEL, allow_patterns=files))
    except (HfHubHTTPError, LocalEntryNotFoundError) as refusal:
        pytest.skip(f"{REAL_VISION_MODEL} cannot be downloaded: {refusal}")


@pytest.fixture(scope="session")
def tiny_vision_model(tmp_path_factory):
    """A GGUF file of LLaVA 1.6's kind, with its mmproj file beside it."""
    return tiny_vision.write_gguf(tmp_path_factory.mktemp("llava"), tiny_vision.MODELS["llava-1.6"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"real_model", "real_vision_model"} & set(item.fixturenames):
            item.add_marker(pytest.mark.real_model)
