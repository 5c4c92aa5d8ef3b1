"""Qwen's and Gemma's vision against transformers, as record_vision_families.py recorded it."""

import dataclasses
import json
from functools import partial

import numpy as np
import pytest
import tiny_models
from conftest import ROOT
from model_runs import logit_error
from serving import CHAT as CHAT_PATH
from serving import HELLO, serve
from tiny_families import FAMILIES
from tiny_vision_families import (
    CHAT,
    MODELS,
    QWEN_TOWER,
    REPLY_TOKENS,
    ROW_STEP,
    TOKEN_LIMIT,
    SeeingModel,
    write_folder,
    write_gguf,
    write_projector,
)
from vision_runs import TOLERANCE, ask, picture, recorded_error, run_driver, start, user

RECORDED = np.load(ROOT / "tests/data/vision_families.npz")
DENSE = ["qwen3-vl", "qwen3.5", "gemma3"]
error_of = partial(recorded_error, RECORDED, ROW_STEP)


@pytest.fixture
def look(build_dir, tmp_path):
    return partial(run_driver, build_dir, tmp_path)


@pytest.fixture(autouse=True)
def few_tokens(monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_IMAGE_MAX_TOKENS", str(TOKEN_LIMIT))


@pytest.mark.parametrize("write", [write_folder, write_gguf])
@pytest.mark.parametrize("name", MODELS)
def test_tokens_rows_and_logits(look, tmp_path, name, write):
    model = write(tmp_path / "model", MODELS[name])
    for kernels in ["auto", "reference"] if name in DENSE and write is write_gguf else ["auto"]:
        seen = look(model, CHAT, kernels)
        assert error_of(seen, name) < TOLERANCE, kernels
        assert "no place" not in seen.log


@pytest.mark.parametrize("name", ["qwen3-vl", "gemma3"])
def test_the_gpu_sees_what_the_cpu_does(look, tmp_path, monkeypatch, request, name):
    """One small image, since the emulated card is slow."""
    monkeypatch.setenv("LLAMA_ARG_IMAGE_MAX_TOKENS", "20")
    model, chat = write_gguf(tmp_path, MODELS[name]), [("user", (60, 40), "Well?")]
    expected = look(model, chat)
    request.getfixturevalue("emulated_gpu")
    seen = look(model, chat)
    assert "only in emulation" in seen.log
    assert "only in emulation" not in expected.log
    assert "on the CPU" not in seen.log
    assert logit_error(seen.rows, expected.rows) < 2 * TOLERANCE
    assert seen.logprobs == pytest.approx(expected.logprobs, abs=TOLERANCE)


@pytest.mark.parametrize("name", ["qwen3.5", "gemma3"])
def test_a_template_that_knows_no_images_gives_the_same_tokens(look, tmp_path, name):
    model = write_gguf(tmp_path, MODELS[name], tiny_models.CHATML)
    assert look(model, CHAT).tokens.tolist() == RECORDED[f"{name}/tokens"].tolist()


def test_the_limit_of_an_images_tokens(brisk, look, tmp_path, monkeypatch):
    shallow = dataclasses.replace(
        MODELS["qwen3.5"], tower=QWEN_TOWER | {"depth": 1, "hidden_size": 16, "num_heads": 1}
    )
    model = write_folder(tmp_path / "model", shallow)
    chat = [("user", (400, 400))]
    assert len(look(model, chat).rows) == 9 * 9
    monkeypatch.delenv("LLAMA_ARG_IMAGE_MAX_TOKENS")
    assert len(look(model, chat).rows) == 32 * 32
    settings = model / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"max_pixels": 40 * 40}))
    assert len(look(model, chat).rows) == 5 * 5
    done = start(brisk, model, "--image-max-tokens", "20000")
    assert done.returncode != 0
    assert "must be from 1 to 16384" in done.stderr


def as_part(item):
    return item if isinstance(item, str) else picture(0, item)


@pytest.mark.threaded
@pytest.mark.parametrize("name", DENSE)
def test_a_reply_matches_and_a_follow_up_computes_only_its_text(brisk, tmp_path, name):
    chat = [user(*map(as_part, items)) | {"role": role} for role, *items in CHAT]
    with serve(brisk, write_gguf(tmp_path, MODELS[name])) as server:
        first = ask(server, *chat, max_tokens=REPLY_TOKENS, top_logprobs=5)
        tops = [
            [top["logprob"] for top in token["top_logprobs"]]
            for token in first["logprobs"]["content"]
        ]
        assert (
            np.abs(tops - RECORDED[f"{name}/reply"]).max()
            < TOLERANCE * RECORDED[f"{name}/logprobs"].std()
        )
        assert first["encoded_tiles"] == 3

        chat += [{"role": "assistant", "content": "A"}, user("Why?")]
        second = ask(server, *chat)
        assert second["encoded_tiles"] == 0
        assert second["cache_n"] >= first["prompt_n"] - 1  # a checkpoint precedes the last token
        assert ask(server, *chat, cache_prompt=False)["logprobs"] == second["logprobs"]

        moved = ask(server, user("Now look:", as_part(CHAT[0][1]), picture(1)))
        assert moved["encoded_tiles"] == 1


@pytest.mark.threaded
def test_text_that_follows_a_dropped_image_gets_its_new_positions(brisk, tmp_path):
    """With one layer, keys depend only on their positions, so moving them must change nothing."""
    model = SeeingModel(FAMILIES["qwen3-vl"] | {"num_hidden_layers": 1}, QWEN_TOWER)
    system, answer = {"role": "system", "content": "Look."}, {"role": "assistant", "content": "A"}
    kept = [user("A long question. " * 15), answer, user("Why?")]
    with serve(brisk, write_gguf(tmp_path, model), "--context-shift") as server:
        ask(server, system, user(picture(1)), answer, *kept)
        replies = [ask(server, system, *kept, cache_prompt=flag) for flag in (True, False)]
    slid, afresh = ([token["logprob"] for token in r["logprobs"]["content"]] for r in replies)
    assert slid == pytest.approx(afresh, abs=1e-3)


UNTAPPED = dataclasses.replace(MODELS["qwen3-vl"], tower=QWEN_TOWER)
WIDER = dataclasses.replace(MODELS["qwen3.5"], tower=QWEN_TOWER | {"out_hidden_size": 96})
ONE_AXIS = dataclasses.replace(MODELS["qwen3.5"], text=FAMILIES["qwen3-moe"])


@pytest.mark.parametrize(
    ("model", "projector", "metadata", "words"),
    [
        (MODELS["qwen3.5"], WIDER, {}, "for a model of width 96, and this model's is 64"),
        (MODELS["qwen3.5"], MODELS["qwen3-vl"], {}, "2 deepstack layers, and the model takes 0"),
        (MODELS["qwen3-vl"], UNTAPPED, {}, "0 deepstack layers, and the model takes 2"),
        (ONE_AXIS, MODELS["qwen3.5"], {}, "gives images other positions"),
        (MODELS["qwen3.5"], MODELS["gemma3"], {}, "Gemma 3's, and the model lacks its image"),
        (MODELS["gemma3"], MODELS["qwen3.5"], {}, "Qwen3.5's, and the model lacks its image"),
        (UNTAPPED, UNTAPPED, {"clip.projector_type": "qwen2.5vl_merger"}, "are not supported"),
        (UNTAPPED, UNTAPPED, {"clip.vision.spatial_merge_size": 3}, "does not suit"),
        (UNTAPPED, UNTAPPED, {"clip.vision.attention.head_count": 16}, "do not fit together"),
        (
            MODELS["gemma3"],
            MODELS["gemma3"],
            {"clip.vision.projector.scale_factor": 3},
            "do not fit",
        ),
        (
            MODELS["gemma3"],
            dataclasses.replace(
                MODELS["gemma3"], tower=MODELS["gemma3"].tower | {"image_size": 96}
            ),
            {"clip.vision.projector.scale_factor": 1},
            "576 tokens that all see each other",
        ),
    ],
)
def test_a_projector_that_does_not_match_is_refused(
    brisk, tmp_path, model, projector, metadata, words
):
    path = write_projector(tmp_path / "other.gguf", projector, metadata)
    done = start(brisk, write_gguf(tmp_path / "model", model), "--mmproj", path)
    assert done.returncode == 1
    assert words in done.stderr


@pytest.mark.threaded
def test_a_folder_whose_tower_cannot_run_serves_text(brisk, tmp_path):
    folder = write_folder(
        tmp_path, dataclasses.replace(MODELS["gemma3"], text=FAMILIES["gemma4-moe"])
    )
    assert "will not see images" in (log := start(brisk, folder).stderr)
    assert '"gemma4" projectors are not supported' in log
    with serve(brisk, folder) as server:
        assert server.post(CHAT_PATH, messages=HELLO, max_tokens=1)["choices"]
        status, reply = server.ask(CHAT_PATH, {"messages": [user(picture(1))]})
    assert status == 400
    assert "takes only text" in reply["error"]["message"]
