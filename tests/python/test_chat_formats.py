"""Chat formats by name, and templates that the user gives."""

import hashlib
import json
import subprocess

import pytest
from serving import CHAT, COMPLETIONS, HELLO, PATIENCE, serve
from tiny_models import CONFIGS, make_weights, write_folder, write_gguf
from tiny_text import token_of

ROLES = {"s": "system", "u": "user", "a": "assistant"}

# The start of the SHA-256 of what llama.cpp's llm_chat_apply_template makes of the conversations
# "uau" and "suau".
LLAMA_CPP = {
    "chatml": ("8e13757e", "f8de1c58"),
    "command-r": ("1101ae3a", "fecf2cc1"),
    "deepseek": ("b9d16383", "d3a5e3f2"),
    "falcon3": ("684dd754", "1c447711"),
    "gemma": ("e1eed0f7", "81efd322"),
    "llama2": ("8e2a99d4", "80c53209"),
    "llama2-sys": ("8e2a99d4", "356291cc"),
    "llama2-sys-bos": ("21388936", "f2dad695"),
    "llama3": ("5b5d821e", "eea062bd"),
    "mistral-v1": ("21644c29", "37ea3ca0"),
    "mistral-v3": ("ff885629", "79f06b69"),
    "mistral-v3-tekken": ("20c1ccc1", "136142f6"),
    "mistral-v7": ("551abb23", "f025a750"),
    "mistral-v7-tekken": ("20c1ccc1", "becf981b"),
    "openchat": ("6f8102f4", "9203aa98"),
    "phi3": ("67844c3c", "b6a723cd"),
    "phi4": ("c926a586", "ffac4ffa"),
    "vicuna-orca": ("896c0554", "53acac2a"),
    "zephyr": ("c93ee255", "6ea3dcdd"),
}
# Likewise from llama-cpp-python 0.3.38's formatters, some of which drop a system message.
LLAMA_CPP_PYTHON = {
    ("chatml", "suau"): "f8de1c58",
    ("mistral-instruct", "uau"): "8e2a99d4",
    ("qwen", "uau"): "842ad5d7",
    ("qwen", "suau"): "f8de1c58",
    ("vicuna", "uau"): "aec93edd",
}


def conversation(letters):
    return [
        {"role": ROLES[letter], "content": f"{letter}{index}" + "\n" * (letter == "a")}
        for index, letter in enumerate(letters)
    ]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@pytest.fixture
def render(build_dir):
    def run(model, *cases):
        """Each case is a format's name and a conversation's letters."""
        requests = [
            json.dumps({"model": str(model), "format": name, "messages": conversation(letters)})
            for name, letters in cases
        ]
        output = subprocess.check_output(
            [build_dir / "tests/chat"], input="\n".join(requests), text=True, timeout=PATIENCE
        )
        replies = map(json.loads, output.splitlines())
        return ["".join(text for _, text in reply["spans"]) for reply in replies]

    return run


def test_formats_render_as_other_servers_do(render, tmp_path):
    # llama.cpp's zephyr ends turns with <|endoftext|>, and brisk's with the model's EOS.
    model = write_gguf(tmp_path / "m.gguf", metadata={"tokenizer.ggml.eos_token_id": 0})
    expected = LLAMA_CPP_PYTHON | {
        (name, letters): known
        for name, digests in LLAMA_CPP.items()
        for letters, known in zip(["uau", "suau"], digests, strict=True)
    }
    assert list(map(digest, render(model, *expected))) == list(expected.values())


def test_formats_keep_instructions_and_open_the_reply(render, tiny_model):
    expected = {
        "alpaca": "s0\n\n### Instruction: u1\n\n### Response:",
        "llama-2": "[INST] <<SYS>>\ns0\n<</SYS>>\n\nu1 [/INST]",
        "llava-1-5": "s0 USER: u1 ASSISTANT:",
        "mistral-instruct": "[INST] s0\n\nu1 [/INST]",
    }
    assert render(tiny_model, *((name, "su") for name in expected)) == list(expected.values())


def test_some_names_mean_the_models_own_template(render, tmp_path):
    key = "tokenizer.chat_template"
    model = write_gguf(tmp_path / "own.gguf", metadata={key: "own {{ messages[0].content }}"})
    names = ["mtmd", "hf-tokenizer-config", "llava-1-6"]
    assert render(model, *((name, "u") for name in names)) == ["own u0"] * len(names)
    bare = write_gguf(tmp_path / "bare.gguf", metadata={key: None})
    assert render(bare, ("llava-1-6", "su")) == ["s0 USER: u1 ASSISTANT:"]


def test_a_named_format_gets_one_bos_in_a_folder_too(brisk, tmp_path):
    path = write_folder(tmp_path) / "tokenizer.json"
    bos = "<|endoftext|>"
    processor = {
        "type": "TemplateProcessing",
        "single": [
            {"SpecialToken": {"id": bos, "type_id": 0}},
            {"Sequence": {"id": "A", "type_id": 0}},
        ],
        "special_tokens": {bos: {"id": bos, "ids": [0], "tokens": [bos]}},
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | {"post_processor": processor}))
    with serve(brisk, tmp_path, "--chat_format", "mistral-instruct") as server:
        prompt = "[INST] Hello [/INST]"
        assert server.post("/apply-template", messages=HELLO)["prompt"] == bos + prompt
        chat = server.post(CHAT, messages=HELLO, max_tokens=1)
        raw = server.post(COMPLETIONS, prompt=prompt, max_tokens=1)
        assert chat["usage"]["prompt_tokens"] == raw["usage"]["prompt_tokens"]


def test_a_chat_stops_at_the_formats_end_text(brisk, tmp_path):
    """The logits are all 0, so the biases and the penalty spell out the text."""
    weights = make_weights(CONFIGS["llama3"])
    weights["lm_head.weight"][:] = 0
    model = write_gguf(tmp_path / "flat.gguf", weights=weights)
    biases = {token_of(byte): 9 - index / 10 for index, byte in enumerate(b"12</s>3")}
    fields = {"logit_bias": biases, "presence_penalty": 2, "temperature": 0, "max_tokens": 7}
    with serve(brisk, model, "--chat_format", "llama-2") as server:
        for stop, text in [("3", "12"), ("2", "1")]:
            choice = server.post(CHAT, messages=HELLO, stop=stop, **fields)["choices"][0]
            assert (choice["message"]["content"], choice["finish_reason"]) == (text, "stop")
        assert server.post(COMPLETIONS, prompt="a", **fields)["choices"][0]["text"] == "12</s>3"


def test_a_template_file_saved_on_windows(brisk, tiny_model, tmp_path):
    path = tmp_path / "chat.jinja"
    path.write_bytes("é\r\n{{ messages[0].content }}:\r\n".encode("utf-16"))
    with serve(brisk, tiny_model, "--chat-template-file", path) as server:
        assert server.post("/apply-template", messages=HELLO)["prompt"] == "é\nHello:"


def test_a_template_file_must_be_text(brisk, tmp_path):
    (tmp_path / "t").write_bytes(b"{{ messages[0].content }}\0 and more")
    command = [brisk, "serve", "m", "--chat-template-file", tmp_path / "t"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert "is not a Jinja template" in done.stderr


def test_a_template_that_does_not_parse_stops_the_start(brisk, tiny_model):
    command = [brisk, "serve", tiny_model, "--port=0", "--chat-template", "{% for %}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 1
    assert "the given chat template does not parse" in done.stderr
