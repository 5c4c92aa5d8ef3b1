"""Each limit on a request's content gives a 400 that names it, and what is below it is served."""

import json

import pytest
from dialects import chat_call
from serving import CHAT, COMPLETIONS, HELLO, NATIVE, serve
from tiny_models import CONFIGS, TOKENS, make_config, write_gguf

CONTEXT = 32768
LONG_TOKEN = len(TOKENS)
VALUES = 1 << 20
OBJECTS = 1 << 17


@pytest.fixture(scope="module")
def server(brisk, tmp_path_factory):
    long_tokens = [f"{i:w>4000}" for i in range(len(TOKENS))]  # half of the vocabulary
    config = CONFIGS["llama3"] | {"vocab_size": 2 * len(TOKENS), "added_tokens": long_tokens}
    model = write_gguf(tmp_path_factory.mktemp("limits") / "m.gguf", config)
    with serve(brisk, model, "-c", CONTEXT) as running:
        yield running


def refusal(server, path, body):
    status, reply = server.ask(path, body)
    assert status == 400, reply
    return reply["error"]["message"]


def chat(**fields):
    return {"messages": HELLO, "max_tokens": 1} | fields


def calling(*arguments):
    calls = [chat_call("a", text) for text in arguments]
    return chat(messages=[*HELLO, {"role": "assistant", "tool_calls": calls}])


def tools(*names):
    return chat(tools=[{"function": {"name": name}} for name in names])


def beside(text):
    """A body with this JSON in a field that is ignored."""
    return f'{{"content": "a", "other": {text}}}'


def nested(depth):
    return beside("[" * (depth - 1) + "]" * (depth - 1))


def repeated(value, count):
    return f"[{','.join([value] * count)}]"


# The bodies are made only when they are needed.
LIMITS = {
    "depth": ("/tokenize", lambda: nested(65), "limit of 64 levels"),
    "values": ("/tokenize", lambda: beside(repeated("0", VALUES)), f"{VALUES} JSON values"),
    "messages": (CHAT, lambda: chat(messages=HELLO * OBJECTS), f"{OBJECTS} JSON objects"),
    "objects in a call": (CHAT, lambda: calling(repeated("{}", OBJECTS + 1)), "JSON objects"),
    "values over calls": (
        CHAT,
        lambda: calling("[0,0]", repeated("0", VALUES - 1)),
        f"tool_calls[1].function.arguments' takes the calls over the limit of {VALUES}",
    ),
    "tools": (CHAT, lambda: tools(*map(str, range(1025))), "limit of 1024 tools"),
    "tool name": (CHAT, lambda: tools("a" * 257), "limit of 256 bytes"),
    "choices": (CHAT, lambda: chat(n=129), "'n' must be an integer from 1 to 128"),
    "stops": (CHAT, lambda: chat(stop=["a"] * 65), "at most 64 strings"),
    "stops of both names": (
        "/v1/messages",
        lambda: chat(stop="a", stop_sequences=["a"] * 64),
        "'stop_sequences' takes at most 64 strings",
    ),
    "stop bytes": (CHAT, lambda: chat(stop="a" * 65537), "65536 bytes"),
    "biases": (CHAT, lambda: chat(logit_bias={"z" * (VALUES + 1): 1}), f"over {VALUES} tokens"),
    "salt": (CHAT, lambda: chat(cache_salt="a" * 4097), "at most 4096 bytes"),
    "prompts": (COMPLETIONS, lambda: {"prompt": ["a"] * 1025}, "at most 1024 choices"),
    "prompts times stops": (
        COMPLETIONS,
        lambda: {"prompt": ["a"] * 8, "n": 128, "stop": "a" * 9000},
        "over 64 MiB for its copies",
    ),
    "prompts times biases": (
        COMPLETIONS,
        lambda: {"prompt": ["a"] * 1024, "logit_bias": [[9, 1]] * 9000},
        "over 64 MiB for its copies",
    ),
    "prompts times tokens": (
        COMPLETIONS,
        lambda: {"prompt": ["z" * 32000] * 5, "n": 128},
        "'prompt[4]' takes the prompts times 'n' over 16777216 tokens",
    ),
    "echo": (
        COMPLETIONS,
        lambda: {"prompt": [LONG_TOKEN] * 150, "n": 128, "echo": True},
        "repeated in each choice, which would come to over 64 MiB",
    ),
    "repeated settings": (
        NATIVE,
        lambda: {"prompt": "a", "n": 128, "logit_bias": {"z" * 30000: 1}},
        "repeated in each choice",
    ),
    "whole reply": (
        COMPLETIONS,
        lambda: {"prompt": "a", "n": 64, "logit_bias": {9: 100}, "logprobs": 20},
        "past the limit of 256 MiB",
    ),
    "detokenized as text": (
        "/extras/detokenize",
        lambda: {"tokens": [LONG_TOKEN] * 17000},
        "64 MiB",
    ),
    "detokenized": ("/detokenize", lambda: {"tokens": [LONG_TOKEN] * 17000}, "over 64 MiB"),
    "pieces": (
        "/tokenize",
        lambda: {"content": "z" * (2 * VALUES + 1), "with_pieces": True},
        "at most 2097152 tokens",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_named(server, name):
    path, body, words = LIMITS[name]
    assert words in refusal(server, path, body())


def test_punctuation_in_strings_is_not_counted(server):
    table = '\\",{[' * (VALUES // 2)
    assert server.ask("/tokenize", {"content": "a", "other": [table, "\\"]})[0] == 200
    body = calling(json.dumps({"table": "{" * (OBJECTS + 1)}))
    assert server.ask("/apply-template", body)[0] == 200
    hidden = beside(f'["\\\\", {repeated("{}", OBJECTS)}]')
    assert "JSON objects" in refusal(server, "/tokenize", hidden)


def test_the_deepest_body_and_the_most_tools_are_served(server):
    assert server.ask("/tokenize", nested(64))[0] == 200
    assert server.ask("/apply-template", tools(*map(str, range(1023)), "a" * 256))[0] == 200


def test_numbers_of_any_size_come_back_as_they_were(server):
    numbers = f"[{'9' * 4000},0.{'1' * 100_000},-9223372036854775809,18446744073709551615]"
    body = f'{{"input": "a", "max_output_tokens": 1, "metadata": {numbers}}}'
    assert server.ask("/v1/responses", body)[1]["metadata"] == json.loads(numbers)


def test_embedding_inputs(brisk, tmp_path):
    wide = make_config("llama", num_hidden_layers=1, hidden_size=2112, head_dim=16)
    with serve(brisk, write_gguf(tmp_path / "m.gguf", wide), "--embeddings", "-c", 64) as embedder:
        path = "/v1/embeddings"
        assert "from 1 to 8192 items" in refusal(embedder, path, {"input": ["a"] * 8193})
        assert "7943 items of 2112 dimensions" in refusal(embedder, path, {"input": ["a"] * 8000})
