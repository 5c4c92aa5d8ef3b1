"""Speculation changes no reply, whatever the drafts come from."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serving import CHAT, COMPLETIONS, serve
from tiny_models import CONFIGS, make_weights, write_gguf

pytestmark = pytest.mark.threaded
SMALL = CONFIGS["llama2"] | {"num_hidden_layers": 1}
LARGE = CONFIGS["llama2"] | {"num_hidden_layers": 8}
# With few tokens to choose from, even a sampled reply repeats itself.
NARROW = {str(token): 12 for token in range(100, 103)}
SETTINGS = [
    {"temperature": 0},
    {"temperature": 0.3, "logit_bias": NARROW},
    {"temperature": 0.3, "logit_bias": NARROW, "n": 2, "repeat_penalty": 1.05},
    {"temperature": 0, "frequency_penalty": 0.01, "top_k": 0},
    {"temperature": 0, "max_tokens": 400},  # which slides
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The large one is the small one with more layers, which change its output only a little."""
    folder = tmp_path_factory.mktemp("speculation")
    weights = make_weights(LARGE)
    for name in weights:
        if name.endswith(("o_proj.weight", "down_proj.weight")) and "layers.0." not in name:
            weights[name] *= np.float32(0.02)
    first = {name: weights[name] for name in make_weights(SMALL)}
    return write_gguf(folder / "large.gguf", LARGE, weights), write_gguf(
        folder / "small.gguf", SMALL, first
    )


def replies(server, at_once):
    def complete(number):
        body = {"prompt": f"Story {number}: " * 9, "max_tokens": 120, "seed": number}
        body |= SETTINGS[number % len(SETTINGS)]
        return server.post(COMPLETIONS, logprobs=2, ignore_eos=True, n_cache_reuse=10**6, **body)

    with ThreadPoolExecutor(at_once) as pool:
        done = list(pool.map(complete, range(10)))
    accepted = sum(reply["timings"].get("draft_n_accepted", 0) for reply in done)
    return [reply["choices"] for reply in done], accepted


@pytest.fixture(scope="module")
def plain(brisk, models):
    with serve(brisk, models[0], "-c", 256, "--context-shift", "--spec", "off") as server:
        choices, accepted = replies(server, 1)
    assert accepted == 0
    return choices


@pytest.mark.parametrize("at_once", [1, 3])
@pytest.mark.parametrize("source", ["lookup", "model"])
def test_replies_and_logprobs_are_identical(brisk, models, plain, source, at_once):
    flags = ["--draft", models[1]] if source == "model" else []
    with serve(brisk, models[0], "-c", 256, "--context-shift", *flags) as server:
        choices, accepted = replies(server, at_once)
    assert choices == plain
    assert accepted > 0


def test_a_draft_model_guesses_text_that_never_repeats(brisk, models):
    body = {"prompt": "Once", "max_tokens": 40, "frequency_penalty": 2, "temperature": 0}
    accepted = []
    for flags in [], ["-md", models[1]]:
        with serve(brisk, models[0], *flags) as server:
            timings = server.post(COMPLETIONS, ignore_eos=True, **body)["timings"]
        accepted.append(timings.get("draft_n_accepted", 0))
    assert accepted[1] > accepted[0] == 0


@pytest.mark.usefixtures("emulated_gpu")
def test_on_the_gpu(brisk, models):
    body = {"prompt": "Hi", "max_tokens": 14, "temperature": 0.1, "seed": 3, "ignore_eos": True}
    with serve(brisk, models[1], "--device", "gpu", "--draft", models[1]) as server:
        alone = server.post(COMPLETIONS, **body, **{"speculative.n_max": 0})
        drafted = server.post(COMPLETIONS, **body)
    assert drafted["choices"] == alone["choices"]
    assert drafted["timings"]["draft_n_accepted"] > 0


@pytest.mark.parametrize(
    ("added", "words"),
    [
        (["<other>"], "differs from the model's at token 270"),
        ([f"<{n}>" for n in range(200)], "has 470 tokens and the model's has 271"),
    ],
)
def test_another_vocabulary_is_refused(brisk, tmp_path, added, words):
    def write(name, tokens):
        config = SMALL | {"added_tokens": tokens, "vocab_size": SMALL["vocab_size"] + len(tokens)}
        return write_gguf(tmp_path / name, config)

    command = [brisk, "run", write("a.gguf", ["<own>"]), "-md", write("b.gguf", added), "Hi"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode != 0
    assert words in done.stderr


def test_a_real_model_quotes_from_drafts(brisk, real_model):
    text = "The ferry leaves at nine, calls at both islands, and is back before the evening tide."
    messages = [{"role": "user", "content": f"Repeat this sentence exactly:\n{text}"}]
    with serve(brisk, real_model) as server:
        body = {"messages": messages, "temperature": 0, "max_tokens": 24, "logprobs": True}
        drafted = server.post(CHAT, **body)
        alone = server.post(CHAT, **body, **{"speculative.n_max": 0})
    assert drafted["choices"] == alone["choices"]
    assert drafted["timings"]["draft_n_accepted"] >= 5
