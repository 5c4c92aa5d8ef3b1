"""A context that slides, against transformers and against computing each window afresh."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from model_runs import logit_error
from tiny_models import CONFIGS, write_folder
from tokenizers import Tokenizer

SLID = np.load(ROOT / "tests/data/logits_slid.npz")
TOLERANCE = 1e-2  # as for any f16 cache


def slide(build_dir, mode, output, rule, model, tokens):
    command = [build_dir / "tests/slide", mode, output, *rule, model, *tokens]
    printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(printed, np.float32)


@pytest.mark.parametrize("name", CONFIGS)
def test_logits_match_a_cache_that_was_cut_and_rotated(build_dir, tmp_path, name):
    model = write_folder(tmp_path, CONFIGS[name])

    def error(mode):
        logits = slide(build_dir, mode, "logits", SLID["rule"], model, SLID["tokens"])
        return logit_error(logits.reshape(len(SLID["tokens"]), -1)[SLID["rows"]], SLID[name])

    errors = {mode: error(mode) for mode in ("reply", "move", "recompute")}
    print(errors)
    assert errors["reply"] < TOLERANCE
    assert errors["move"] < TOLERANCE
    if name != "mistral":  # its window is too short to see what was cut
        assert errors["recompute"] > 5 * TOLERANCE


def test_perplexity_stays_near_recomputing_and_does_not_drift(build_dir, real_model):
    context, parts = 128, 4
    text = Path("/usr/share/common-licenses/GPL-3")
    if not text.exists():
        pytest.skip(f"{text} is absent")
    tokenizer = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    tokens = [1, *tokenizer.encode(" ".join(text.read_text().split())).ids[: 21 * context]]
    rule = (context, 1, (context - 1) // 4)  # the defaults for a raw prompt
    slid, fresh = (
        -slide(build_dir, mode, "score", rule, real_model, tokens)[context:].reshape(parts, -1)
        for mode in ("reply", "recompute")
    )
    ratios = np.exp(slid.mean(axis=1) - fresh.mean(axis=1))
    print(f"slid {np.exp(slid.mean()):.2f}, fresh {np.exp(fresh.mean()):.2f}, parts {ratios}")
    assert slid.size == 20 * context
    assert not np.array_equal(slid, fresh)
    assert ratios.max() < 1.1
    assert ratios[-1] < ratios[0] * 1.05
