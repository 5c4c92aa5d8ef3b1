"""`brisk perplexity`, against numpy on the logits driver's output."""

import json
import subprocess

import numpy as np
import pytest
from model_runs import run_logits
from tiny_models import CONFIGS, make_weights, tokenizer_json, write_folder, write_gguf
from tokenizers import Tokenizer

TEXT = " ".join(f"On the {n}th night there were {n * n} lanterns at the weir." for n in range(30))
TOKENS = Tokenizer.from_str(json.dumps(tokenizer_json())).encode(TEXT).ids


@pytest.fixture
def perplexity(brisk, tmp_path):
    text = tmp_path / "text"
    text.write_text(TEXT + "\n")

    def run(model, *flags):
        command = [brisk, "perplexity", model, "-f", text, *map(str, flags)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


def scored_log_probabilities(build_dir, model, windows, flags=""):
    size = windows.shape[1]
    rows = [run_logits(build_dir, model, window, flags)[size // 2 : -1] for window in windows]
    logits = np.concatenate(rows).astype(np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def estimate(values):
    return np.array([values.mean(), values.std(ddof=1) / np.sqrt(len(values))])


def expected_perplexity(log_probabilities, windows):
    following = windows[:, windows.shape[1] // 2 + 1 :].ravel()
    mean, error = estimate(-log_probabilities[np.arange(len(following)), following])
    return np.exp(mean) * np.array([1, error])


def check(report, key, expected):
    assert [report[key]["value"], report[key]["standard_error"]] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(("size", "add_bos"), [(400, False), (600, False), (301, True)])
def test_perplexity(build_dir, perplexity, tmp_path, size, add_bos):
    metadata = {"tokenizer.ggml.bos_token_id": 0, "tokenizer.ggml.add_bos_token": add_bos}
    model = write_gguf(tmp_path / "model.gguf", metadata=metadata)
    tokens = [0] * add_bos + TOKENS
    windows = np.reshape(tokens[: len(tokens) // size * size], (-1, size))
    if add_bos:
        windows[:, 0] = 0
    expected = scored_log_probabilities(build_dir, model, windows)
    report = json.loads(perplexity(model, "-c", size, "--json").stdout)
    assert (report["chunks"], report["scored_tokens"]) == (len(windows), len(expected))
    check(report, "perplexity", expected_perplexity(expected, windows))
    assert "kl_divergence" not in report


def test_against_a_reference(build_dir, perplexity, tmp_path):
    model, folder = write_gguf(tmp_path / "model.gguf"), write_folder(tmp_path / "folder")
    windows = np.reshape(TOKENS[:600], (2, 300))
    tested = scored_log_probabilities(build_dir, model, windows, "-q Q4_0")
    reference = scored_log_probabilities(build_dir, folder, windows)
    flags = ["--quant", "Q4_0", "--reference", folder, "-c", 300, "--chunks", 2]
    report = json.loads(perplexity(model, *flags, "--json").stdout)
    check(report, "perplexity", expected_perplexity(tested, windows))
    check(report, "reference_perplexity", expected_perplexity(reference, windows))
    check(report, "kl_divergence", estimate((np.exp(reference) * (reference - tested)).sum(axis=1)))
    check(report, "top_token_agreement", estimate(tested.argmax(1) == reference.argmax(1)))
    assert f"{report['perplexity']['value']:.4f}" in perplexity(model, *flags).stdout


def test_refusals(perplexity, tmp_path):
    model = write_gguf(tmp_path / "model.gguf")
    other = write_folder(tmp_path / "other", CONFIGS["llama3"] | {"vocab_size": 300})
    weights = make_weights(CONFIGS["llama3"])
    weights["lm_head.weight"][5] = np.nan
    for arguments, expected in [
        ([model, "-c", 2000], "fewer than one chunk"),
        ([model, "-c", 4000], "the 2048 that the model was trained on"),
        ([model, "-c", 2], "from 8 tokens"),
        ([model, "--reference", other], "another vocabulary"),
        ([model, "-f", tmp_path / "absent"], "absent"),
        ([write_gguf(tmp_path / "nan.gguf", weights=weights)], "not all finite"),
    ]:
        result = perplexity(*arguments)
        assert (result.returncode in (1, 2), result.stdout) == (True, "")
        assert expected in result.stderr
