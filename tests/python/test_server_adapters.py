"""Choosing LoRA adapters: the flags, a request's `model`, and keeping their caches apart."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny_adapters
from serving import CHAT, COMPLETIONS, HELLO, NATIVE, PATIENCE, serve
from test_hub import REPO, hub  # noqa: F401

PROMPT = "The cat sat on the mat. " * 4
NAMES = ["tiny", "plain", "red", "blue"]


@pytest.fixture(scope="module")
def adapters(tmp_path_factory):
    """Three that differ: a GGUF file and two PEFT folders."""
    folder = tmp_path_factory.mktemp("adapters")
    config, base = tiny_adapters.base_model("llama3")
    return [
        tiny_adapters.write_gguf(folder / "plain.gguf", config, base, seed=3),
        tiny_adapters.write_peft(folder / "first", base, seed=4),
        tiny_adapters.write_peft(folder / "second", base, seed=5),
    ]


@pytest.fixture(scope="module")
def server(brisk, tiny_model, adapters):
    plain, red, blue = adapters
    flags = ["--enable-lora", "--lora-modules", f"red={red}", f"blue={blue}", "--lora", plain]
    with serve(brisk, tiny_model, *flags) as running:
        yield running


def complete(server, model, **body):
    settings = {"prompt": PROMPT, "max_tokens": 8, "temperature": 0, "logprobs": 0}
    return server.post(COMPLETIONS, model=model, ignore_eos=True, **settings | body)


def bits(server, model, **body):
    return tuple(complete(server, model, **body)["choices"][0]["logprobs"]["token_logprobs"])


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_each_is_listed(server):
    models = server.client().models
    assert [model.id for model in models.list()] == NAMES
    assert (models.retrieve("red").id, models.retrieve("red").parent) == ("red", "tiny")
    assert models.retrieve("tiny").id == "tiny"


def test_names_choose_and_company_changes_nothing(brisk, tiny_model, server):
    alone = {name: bits(server, name, cache_prompt=False) for name in NAMES}
    assert len(set(alone.values())) == len(NAMES)
    assert bits(server, "gpt-4") == bits(server, None) == alone["plain"]
    with ThreadPoolExecutor(12) as pool:
        mixed = list(pool.map(lambda name: bits(server, name), NAMES * 3))
    assert mixed == [alone[name] for name in NAMES * 3]
    with serve(brisk, tiny_model) as bare:
        assert bits(bare, "any") == alone["tiny"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"messages": HELLO, "max_tokens": 8}),
        (NATIVE, {"prompt": PROMPT, "n_predict": 8}),
        ("/v1/messages", {"messages": HELLO, "max_tokens": 8}),
        ("/v1/responses", {"input": "Hello", "max_output_tokens": 16}),
    ],
)
def test_every_dialect_chooses_and_names_it(server, path, body):
    replies = [server.post(path, model=n, temperature=0, **body) for n in ("tiny", "red", "?")]
    assert [reply["model"] for reply in replies] == ["tiny", "red", "plain"]
    if path == "/v1/responses":
        contents = [reply["output"][0]["content"] for reply in replies]
    else:
        contents = [reply.get("choices") or reply["content"] for reply in replies]
    assert len(set(map(str, contents))) == len(replies)


def test_streams_name_it(server):
    chunks = server.stream(CHAT, model="blue", messages=HELLO, max_tokens=2)
    assert {chunk["model"] for chunk in chunks} == {"blue"}


def test_the_cache_never_crosses_adapters(server):
    for salt in (None, "salt"):
        body = {"prompt": "Only here. " * 9, "cache_salt": salt}
        assert [cached(complete(server, name, **body)) for name in NAMES] == [0] * len(NAMES)
        assert all(cached(complete(server, name, **body)) > 64 for name in NAMES)


def test_scales_count_and_part_the_disk_cache(brisk, tiny_model, adapters, server, tmp_path):
    def first_reply(*flags):
        with serve(brisk, tiny_model, "--cache-dir", tmp_path, *flags) as fresh:
            reply = complete(fresh, "plain")
        return cached(reply), tuple(reply["choices"][0]["logprobs"]["token_logprobs"])

    whole = bits(server, "plain")
    assert first_reply("--lora_path", adapters[0]) == (0, whole)
    recalled, halved = first_reply("--lora-scaled", adapters[0], "0.5")
    assert recalled == 0
    assert halved != whole
    recalled, again = first_reply("--lora-scaled", f"{adapters[0]}:0.5")
    assert recalled > 0
    assert again == halved


def test_an_adapter_comes_from_the_hub(brisk, tiny_model, adapters, server, hub, monkeypatch):  # noqa: F811
    hub.files = {file.name: file.read_bytes() for file in adapters[1].iterdir()} | {"a.bin": b"x"}
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(hub.home))
    with serve(brisk, tiny_model, "--lora", REPO) as fresh:
        assert complete(fresh, None)["model"] == REPO
        assert bits(fresh, REPO) == bits(server, "red")
    assert len(hub.downloads) == 2


def test_mistakes_are_named(brisk, tiny_model, adapters, tmp_path):
    plain = adapters[0]
    for flags, named in [
        (["--lora", f"{plain},{shutil.copy(plain, tmp_path)}"], "plain is used twice"),
        (["--lora", plain, "--alias", "plain"], "plain is used twice"),
        (["--lora-modules", f'{{"name": "tiny", "path": "{plain}"}}'], "tiny is used twice"),
        (["--lora-modules", plain], "takes NAME=ADAPTER"),
        (["--lora-scaled", plain], "takes ADAPTER:SCALE"),
        (["--lora-scaled", plain, "0"], "a scale of 0"),
        (["--lora", tmp_path / "absent.gguf"], "absent.gguf"),
        (["--lora", plain, "--embeddings"], "takes no draft model, cache directory or adapter"),
    ]:
        command = [str(word) for word in (brisk, "serve", tiny_model, "--port", 0, *flags)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode in (1, 2)
        assert named in done.stderr
