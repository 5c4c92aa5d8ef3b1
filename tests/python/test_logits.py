"""Logits against transformers', as record_logits.py recorded them.

docs/models.md explains the tolerances.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from model_runs import logit_error, run_logits
from safetensors import deserialize
from tiny_models import CONFIGS, interleave_halves, make_weights, write_folder, write_gguf

TINY = np.load(ROOT / "tests/data/logits_tiny.npz")
REAL = np.load(ROOT / "tests/data/logits_real.npz")

F32_TOLERANCE = 1e-4
F16_TOLERANCE = 1e-2
BF16_INPUTS_TOLERANCE = 0.06
Q8_0_TOLERANCE = 0.2
# The avx512-zen kernels round the inputs of BF16 matrices, which the real model has.
F32_INPUTS = "-k avx512" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else ""
RUNS = {
    "-b ref -v f32": F32_TOLERANCE,
    "-b ref -n 37": F16_TOLERANCE,
    "-b cpu": F16_TOLERANCE,
    "-b cpu -n 1": F16_TOLERANCE,
    "-b cpu -k scalar -n 37": F16_TOLERANCE,
}


@pytest.fixture
def tiny_error(build_dir):
    def run(name, model, flags=""):
        logits = run_logits(build_dir, model, TINY["tokens"], flags)
        return logit_error(logits[TINY["rows"]], TINY[name])

    return run


@pytest.mark.parametrize("write", [write_folder, write_gguf])
@pytest.mark.parametrize("name", CONFIGS)
def test_tiny_model(tiny_error, tmp_path, name, write):
    model = write(tmp_path / "model", CONFIGS[name])
    for flags, tolerance in RUNS.items():
        assert tiny_error(name, model, flags) < tolerance, flags


@pytest.mark.parametrize("backend", ["ref", "cpu"])
def test_q8_0_cache(tiny_error, tmp_path, backend):
    model = write_folder(tmp_path, CONFIGS["qwen3"])
    assert F16_TOLERANCE < tiny_error("qwen3", model, f"-b {backend} -v q8_0") < Q8_0_TOLERANCE


def zeroed(values):
    return np.zeros_like(values)


def in_the_other_layout(values):
    return interleave_halves(values, 16)


@pytest.mark.parametrize(
    ("name", "changes", "tensors", "damage"),
    [
        ("llama2", {}, ("q_proj.weight", "k_proj.weight"), in_the_other_layout),
        ("qwen2", {}, ("layers.1.self_attn.q_proj.bias",), zeroed),
        ("qwen2", {}, ("layers.1.self_attn.k_proj.bias",), zeroed),
        ("qwen2", {}, ("layers.1.self_attn.v_proj.bias",), zeroed),
        ("llama3", {"rope_scaling": None}, (), None),
        ("mistral", {"sliding_window": 41}, (), None),
        ("smollm", {"rope_theta": 10000}, (), None),
    ],
)
def test_tolerance_catches_a_mistake(tiny_error, tmp_path, name, changes, tensors, damage):
    weights = {
        key: damage(values) if key.endswith(tensors) else values
        for key, values in make_weights(CONFIGS[name]).items()
    }
    model = write_folder(tmp_path, CONFIGS[name] | changes, weights)
    assert tiny_error(name, model) > 10 * F16_TOLERANCE


def check_real(build_dir, model, flags, tolerance):
    logits = run_logits(build_dir, model, REAL["tokens"], flags)
    assert logit_error(np.take_along_axis(logits, REAL["ids"], 1), REAL["logits"]) < tolerance
    assert logits.argmax(axis=1).tolist() == REAL["ids"][:, 0].tolist()


def test_real_folder(build_dir, real_model):
    check_real(build_dir, real_model, f"-n 50 {F32_INPUTS}", F16_TOLERANCE)
    check_real(build_dir, real_model, "-n 50", BF16_INPUTS_TOLERANCE)


@pytest.mark.usefixtures("unsanitized")  # it would take minutes
def test_real_folder_on_the_reference(build_dir, real_model):
    check_real(build_dir, real_model, "-b ref -v f32", F32_TOLERANCE)


def test_real_gguf(build_dir, real_model, tmp_path):
    weights = {
        name: np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        for name, stored in deserialize((real_model / "model.safetensors").read_bytes())
    }
    config = json.loads((real_model / "config.json").read_text())
    model = write_gguf(tmp_path / "model.gguf", config, weights)
    check_real(build_dir, model, F32_INPUTS, F16_TOLERANCE)
    model.unlink()
