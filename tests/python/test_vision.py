"""Vision models against transformers, as record_vision.py recorded it, and finding projectors."""

import dataclasses
import json
import os
from functools import partial

import numpy as np
import pytest
import tiny_models
from conftest import ROOT
from model_runs import logit_error
from tiny_vision import (
    MODELS,
    REAL_CHAT,
    ROW_STEP,
    SIZES,
    write_folder,
    write_gguf,
    write_projector,
)
from vision_runs import TOLERANCE, recorded_error, run_driver, start

RECORDED = np.load(ROOT / "tests/data/vision.npz")
CASES = [(name, write_folder) for name in MODELS]
CASES += [(name, write_gguf) for name in MODELS if name != "llava-cropped"]
error_of = partial(recorded_error, RECORDED, ROW_STEP)


@pytest.fixture
def look(build_dir, tmp_path):
    return partial(run_driver, build_dir, tmp_path)


@pytest.mark.parametrize(("name", "write"), CASES)
def test_tokens_rows_and_logits(look, tmp_path, name, write):
    model = write(tmp_path / "model", MODELS[name])
    for kernels in ["auto", "scalar", "reference"]:
        seen = look(model, kernels=kernels)
        assert error_of(seen, name) < TOLERANCE, kernels
        assert "no place" not in seen.log


@pytest.mark.usefixtures("emulated_gpu")
@pytest.mark.parametrize("name", ["llava-1.5", "smolvlm"])
def test_on_the_gpu(look, tmp_path, name):
    seen = look(write_gguf(tmp_path, MODELS[name]))
    assert "only in emulation" in seen.log
    assert "on the CPU" not in seen.log
    assert error_of(seen, name) < 2 * TOLERANCE


@pytest.mark.parametrize("name", ["llava-1.6", "smolvlm"])
def test_token_counts(look, tmp_path, name):
    model = write_gguf(tmp_path, MODELS[name])
    seen = [look(model, [("user", size)]) for size in SIZES]
    assert [[len(s.tokens), len(s.rows)] for s in seen] == RECORDED[f"{name}/counts"].tolist()


@pytest.mark.parametrize(
    "metadata",
    [{"clip.vision.block_count": 1}, {"clip.use_gelu": True}],
    ids=["one layer too few", "the other GELU"],
)
def test_tolerance_catches_a_mistake(look, tmp_path, metadata):
    model = write_gguf(tmp_path, MODELS["llava-1.5"])
    write_projector(tmp_path / "mmproj-f16.gguf", MODELS["llava-1.5"], metadata)
    assert error_of(look(model), "llava-1.5") > 2 * TOLERANCE


def test_settings_that_transformers_5_nests(look, tmp_path):
    folder = write_folder(tmp_path / "model", MODELS["llava-1.6"])
    (folder / "preprocessor_config.json").unlink()
    nested = {"image_processor": MODELS["llava-1.6"].preprocessing}
    (folder / "processor_config.json").write_text(json.dumps(nested))
    assert error_of(look(folder), "llava-1.6") < TOLERANCE


def test_a_folder_adds_bos_as_its_processor_does(look, tmp_path):
    """The templates that llava-hf publishes leave it out."""
    folder = write_folder(tmp_path / "model", MODELS["llava-1.5"])
    chat = [("user", (30, 30), "What is it?")]
    bare = look(folder, chat).tokens.tolist()
    bos = tiny_models.TOKENS[0]
    pipeline = json.loads((folder / "tokenizer.json").read_text())
    pipeline["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": bos}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {bos: {"id": bos, "ids": [0], "tokens": [bos]}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(pipeline))
    assert look(folder, chat).tokens.tolist() == [0, *bare]
    (folder / "chat_template.jinja").write_text(bos + MODELS["llava-1.5"].template)
    assert look(folder, chat).tokens.tolist() == [0, *bare]


def test_a_typed_placeholder_stays_text(look, tiny_vision_model):
    plain = look(tiny_vision_model, [("user", (30, 30), "What is it?")])
    typed = look(tiny_vision_model, [("user", (30, 30), "What is <image>?")])
    assert len(typed.rows) == len(plain.rows)
    assert typed.tokens.max() < len(tiny_models.TOKENS)


def test_real_model(look, real_vision_model):
    seen = look(real_vision_model, REAL_CHAT)
    assert seen.tokens.tolist() == RECORDED["real/tokens"].tolist()
    assert logit_error(seen.rows[:: 8 * ROW_STEP], RECORDED["real/rows"]) < TOLERANCE
    assert seen.top[0] == RECORDED["real/top"][0]
    logprobs = dict(zip(RECORDED["real/top"], RECORDED["real/logprobs"], strict=True))
    # Some CPUs round the inputs of the language model's BF16 matrices.
    assert seen.logprobs == pytest.approx([logprobs[token] for token in seen.top], abs=0.2)


# ---- Finding the projector ----

WIDER = dataclasses.replace(MODELS["llava-1.6"], text=tiny_models.CONFIGS["llama3"])


def test_the_projector_that_fits_and_is_named_alike_is_found(brisk, tmp_path):
    model = tmp_path / "llava-v1.6-mistral-7b.Q8_0.gguf"
    os.rename(write_gguf(tmp_path, MODELS["llava-1.6"]), model)
    write_projector(tmp_path / "mmproj-llava-v1.6-mistral-7b-other.gguf", WIDER)
    write_projector(tmp_path / "mmproj-mistral7b-f16.gguf", MODELS["llava-1.6"])
    assert "vision: LLaVA 1.6 from mmproj-mistral7b-f16.gguf" in start(brisk, model).stderr
    assert "vision:" not in start(brisk, model, "--no-mmproj").stderr


def test_another_models_projector_of_the_same_width_is_left_alone(brisk, tmp_path):
    model = write_gguf(tmp_path, MODELS["llava-1.6"])
    os.rename(tmp_path / "mmproj-f16.gguf", tmp_path / "mmproj-mistral7b-f16.gguf")
    assert "vision:" in start(brisk, model).stderr
    (tmp_path / "llava-v1.6-mistral-7b.gguf").touch()
    assert "vision:" not in start(brisk, model).stderr


def test_llava_without_a_template_gets_its_own_format(look, tmp_path):
    model = write_gguf(tmp_path, MODELS["llava-1.5"])
    config = MODELS["llava-1.5"].text_config
    tiny_models.write_gguf(model, config, metadata={"tokenizer.chat_template": None})
    tokens = look(model, [("user", (9, 9), "Hi")]).tokens
    assert "".join(tiny_models.TOKENS[token] for token in tokens[-10:]) == "ASSISTANT:"


def test_a_stranger_beside_the_model_is_passed_over(brisk, tmp_path):
    model = write_gguf(tmp_path, MODELS["llava-1.6"])
    write_projector(tmp_path / "mmproj-f16.gguf", WIDER)
    done = start(brisk, model)
    assert done.returncode == 0
    assert "will not see images" in done.stderr


@pytest.mark.parametrize(
    ("projector", "metadata", "words"),
    [
        (WIDER, {}, "for a model of width 128, and this model's is 64"),
        (MODELS["smolvlm"], {}, "lacks its image tokens"),
        (MODELS["llava-1.6"], {"clip.projector_type": "resampler"}, '"resampler" projectors'),
        (MODELS["llava-1.6"], {"general.architecture": "llama"}, "not a vision projector"),
        (MODELS["llava-1.6"], {"clip.vision.block_count": 3}, "v.blk.2.ln1.weight is missing"),
        (MODELS["llava-1.6"], {"clip.vision.image_size": 14}, "does not suit"),
        (MODELS["llava-1.6"], {"clip.vision.attention.head_count": 5}, "do not fit together"),
        (MODELS["llava-1.6"], {"clip.vision.image_grid_pinpoints": [28, 30]}, "multiples"),
        (MODELS["llava-1.6"], {"clip.vision.image_std": [0.0, 1.0, 1.0]}, "three numbers"),
    ],
)
def test_a_named_projector_is_refused(
    brisk, tiny_vision_model, tmp_path, projector, metadata, words
):
    path = write_projector(tmp_path / "other.gguf", projector, metadata)
    done = start(brisk, tiny_vision_model, "--mmproj", path)
    assert done.returncode == 1
    assert words in done.stderr
    assert str(path) in done.stderr


def test_a_tower_with_an_empty_matrix_is_refused(brisk, tmp_path):
    sound = MODELS["llava-cropped"]
    hollow = dataclasses.replace(sound, tower=sound.tower | {"intermediate_size": 0})
    with np.errstate(divide="ignore"):
        done = start(brisk, write_folder(tmp_path, hollow))
    assert "fc1.weight is 0 x 96, which does not suit" in done.stderr
