"""Every allocation that a request makes fails in turn, and only that request fails with it."""

import base64
import ctypes
import http.client
import io
import mmap
import os
import re

import pytest
import tiny_embedding
from answers import FailedError, answer_of
from dialects import CHAT_TOOL, THINKING_TEMPLATE, WEATHER, chat_call, script, spoken_call
from PIL import Image
from serving import CHAT, COMPLETIONS, NATIVE, PATIENCE, launch, serve, wait_until
from tiling_cases import noise

FED, FAIL_ONCE, FAIL_AND_STAY = range(3)  # as in starved/allocator.c
SETTINGS = {"max_tokens": 6, "seed": 1}
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain in Zürich?"}]
CALLED = [
    *ASKED,
    {"role": "assistant", "tool_calls": [chat_call("a", '{"city": "Zürich", "days": [1.5]}')]},
    {"role": "tool", "tool_call_id": "a", "content": "Yes. " * 30},
]
PATTERNED = {
    "$defs": {"code": {"type": "string", "pattern": "^[A-Z]{2}[0-9]$"}},
    "type": "object",
    "properties": {"code": {"$ref": "#/$defs/code"}, "at": {"anyOf": [WEATHER, {"type": "null"}]}},
    "required": ["code"],
}
REASONED = script("Hm</think>" + spoken_call("weather", city="Paris", days=2)) | {"max_tokens": 99}
FORCED = {"max_tokens": 99, "chat_template_kwargs": {"enable_thinking": False}}
FLAT_TOOL = {"type": "function", "name": "weather", "parameters": WEATHER}
ANTHROPIC_TOOL = {"name": "weather", "input_schema": WEATHER}

TEXT_REQUESTS = [
    (CHAT, {"messages": ASKED, "n": 2, "logprobs": True, "top_logprobs": 2, "stop": ["END"]}),
    (CHAT, {"messages": CALLED, "tools": [CHAT_TOOL], "tool_choice": "required"} | FORCED),
    (CHAT, {"messages": ASKED, "tools": [CHAT_TOOL], "stream": True} | REASONED),
    (CHAT, {"messages": ASKED * 40, "truncation": "auto"}),
    (COMPLETIONS, {"prompt": ["One", [7, 8]], "echo": True, "logit_bias": {"70": 3}}),
    (COMPLETIONS, {"prompt": "Two", "json_schema": PATTERNED, "max_tokens": 30, "stream": True}),
    (NATIVE, {"prompt": "Three", "n_probs": 2, "grammar": 'root ::= [a-z]+ ("," root)?'}),
    ("/v1/responses", {"input": "Four", "tools": [FLAT_TOOL], "stream": True} | REASONED),
    ("/v1/messages", {"messages": ASKED[1:], "tools": [ANTHROPIC_TOOL]} | REASONED),
    ("/apply-template", {"messages": CALLED}),
    ("/tokenize", {"content": "Five é", "with_pieces": True}),
    ("/detokenize", {"tokens": [70, 80]}),
]


def picture_request(kind, width):
    file = io.BytesIO()
    Image.fromarray(noise((width, 30))).save(file, kind)
    part = {"type": "image_url", "image_url": base64.b64encode(file.getvalue()).decode()}
    return CHAT, {"messages": [{"role": "user", "content": [part]}]}


def read_answer(connection):
    """None for a refusal that blames memory, or a connection that could not carry one."""
    try:
        response = connection.getresponse()
        body = response.read()
    except (ConnectionError, http.client.IncompleteRead):
        return None
    finally:
        connection.close()
    assert response.getheader("Content-Type")
    try:
        return answer_of(body)
    except FailedError:
        assert response.status in (200, 503), body
        assert b"memory" in body
        return None


def ask_at_once(server, *requests):
    connections = []
    for path, body in requests:
        try:
            connections.append(server.send(path, body))
        except ConnectionError:
            connections.append(None)
    return [connection and read_answer(connection) for connection in connections]


def starve(server, control, famine, requests, expected):
    """Repeats requests, side by side, until none of their allocations is left to fail."""
    while True:
        before = control[1]
        control[0] = famine
        answers = ask_at_once(server, *requests)
        control[0] = FED
        assert server.process.poll() is None
        assert all(answer in (None, right) for answer, right in zip(answers, expected, strict=True))
        assert famine == FAIL_AND_STAY or answers.count(None) <= control[1] - before
        if control[1] == before and None not in answers:
            return


@pytest.fixture(params=[FAIL_ONCE, FAIL_AND_STAY], ids=["once", "lasting"])
def check(request, brisk, build_dir, tmp_path):
    """Starves a server of each request's memory, and returns how many allocations failed."""
    control_path = tmp_path / "control"
    control_path.write_bytes(bytes(8))
    with control_path.open("r+b") as file:
        control = (ctypes.c_int * 2).from_buffer(mmap.mmap(file.fileno(), 0))

    def run(model, requests, *flags):
        requests = [(path, SETTINGS | body) for path, body in requests]
        with serve(brisk, model, *flags) as fed:
            expected = ask_at_once(fed, *requests)
        assert None not in expected
        command = [build_dir / "tests/starved_brisk", "serve", model, "--port", 0, *flags]
        with launch(command, env=os.environ | {"STARVE_CONTROL": str(control_path)}) as server:
            try:
                for tried, right in zip(requests, expected, strict=True):  # with a bystander
                    starve(
                        server, control, request.param, [tried, requests[0]], [right, expected[0]]
                    )
                wait_until(lambda: re.search(r"kv_cache_usage_perc\S* 0\n", server.scrape()))
                server.process.terminate()
                assert server.process.wait(PATIENCE) == 0  # a sanitizer reports leaks now
            finally:
                print(server.log()[-9000:])  # it ends with the calls that led to the failure
        return control[1]

    return run


def test_text(check, tiny_model, tmp_path):
    flags = ["-c", 1024, "--cache-dir", tmp_path / "cache", "--chat-template", THINKING_TEMPLATE]
    assert check(tiny_model, TEXT_REQUESTS, *flags) > 300


def test_images(check, tiny_vision_model):
    requests = [picture_request(kind, 40 + i) for i, kind in enumerate(["PNG", "JPEG", "WEBP"])]
    assert check(tiny_vision_model, [TEXT_REQUESTS[0], *requests]) > 100


def test_embeddings(check, tmp_path):
    requests = [("/v1/embeddings", {"input": ["One city", "Zürich"], "encoding_format": "base64"})]
    assert check(tiny_embedding.write_bert(tmp_path / "bert"), requests) > 30


@pytest.mark.parametrize("name", ["Qwen3-Coder", "google-gemma-4-31B-it", "openai-gpt-oss-120b"])
def test_other_call_formats(check, tiny_model, outside_data, name):
    tool = {"type": "function", "function": CHAT_TOOL["function"] | {"parameters": PATTERNED}}
    body = {"messages": CALLED, "tools": [tool], "tool_choice": "required", "stream": True}
    template = outside_data / "chat-templates" / f"{name}.jinja"
    flags = ["-c", 4096, "--chat-template-file", template]
    assert check(tiny_model, [TEXT_REQUESTS[-1], (CHAT, body | FORCED)], *flags) > 50
