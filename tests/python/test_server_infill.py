"""llama-server's /infill."""

import json
from contextlib import closing

import pytest
from serving import NATIVE, event_data, serve
from tiny_models import CONFIGS, TOKENS, write_gguf
from tiny_text import encode

INFILL = "/infill"
QWEN = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
PREFIX, SUFFIX, MIDDLE = range(len(TOKENS), len(TOKENS) + 3)
GAP = {"input_prefix": "def f():\n", "input_suffix": "\nf()", "n_predict": 8, "temperature": 0}


def code_model(folder, added, metadata=None):
    config = CONFIGS["llama3"] | {"added_tokens": added, "vocab_size": len(TOKENS) + len(added)}
    return write_gguf(folder / "code.gguf", config, metadata=metadata)


@pytest.fixture(scope="module")
def server(brisk, tmp_path_factory):
    with serve(brisk, code_model(tmp_path_factory.mktemp("code"), QWEN), "-t", 1) as running:
        yield running


def test_it_continues_the_prefix_suffix_and_middle(server):
    ids = [PREFIX, *encode("def f():\n"), *encode("  re"), SUFFIX, *encode("\nf()"), MIDDLE]
    expected = server.post(NATIVE, prompt=ids, n_predict=8, temperature=0)["content"]
    editor = GAP | {"prompt": "  re", "n_indent": 2, "t_max_predict_ms": 250, "input_extra": []}
    result = server.post(INFILL, **editor)
    assert result["content"] == expected != ""
    assert result["timings"]["cache_n"] == len(ids) - 1
    with closing(server.send(INFILL, editor | {"stream": True})) as connection:
        chunks = [json.loads(data) for data in event_data(connection.getresponse().read())]
    assert "".join(chunk["content"] for chunk in chunks) == expected


def test_other_files_come_first(server):
    result = server.post(INFILL, input_extra=[{"filename": "a.py", "text": "A = 1\n"}], **GAP)
    assert result["prompt"] == (
        "<|repo_name|>project\n<|file_sep|>a.py\nA = 1\n<|file_sep|>current\n"
        "<|fim_prefix|>def f():\n<|fim_suffix|>\nf()<|fim_middle|>"
    )


def test_text_stays_text(server):
    def length(text):
        extra = [{"filename": text, "text": text}]
        fields = {"input_prefix": text, "input_suffix": text, "prompt": text, "input_extra": extra}
        return server.post(INFILL, n_predict=1, **fields)["tokens_evaluated"]

    assert length(QWEN[2]) - length("") == 5 * len(encode(QWEN[2]))


def test_markers_named_by_metadata(brisk, tmp_path):
    """These are not control tokens, so text would match them."""
    keys = {"fim_pre": PREFIX, "suffix": SUFFIX, "fim_mid": MIDDLE}
    metadata = {f"tokenizer.ggml.{key}_token_id": token for key, token in keys.items()}
    metadata["tokenizer.ggml.token_type"] = [3] * 3 + [1] * (len(TOKENS) - 3) + [4] * 3
    metadata |= {"tokenizer.ggml.add_bos_token": True, "tokenizer.ggml.bos_token_id": 0}
    with serve(brisk, code_model(tmp_path, ["<P>", "<S>", "<M>"], metadata), "-t", 1) as server:
        gap = {"input_prefix": "<M>", "input_suffix": "b", "input_extra": [{"text": "x"}]}
        result = server.post(INFILL, n_predict=1, **gap)
    assert result["prompt"] == "<|endoftext|>x\n\n<P><M><S>b<M>"
    assert result["tokens_evaluated"] == 4 + len(encode("x\n\n<M>b"))


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"input_suffix": None}, "input_suffix"),
        ({"input_prefix": [PREFIX]}, "input_prefix"),
        ({"input_extra": [{"filename": "a"}]}, "input_extra[0].text"),
    ],
)
def test_refusals_name_the_field(server, fields, path):
    status, body = server.ask(INFILL, GAP | fields)
    assert status == body["error"]["code"] == 400
    assert body["error"]["message"].startswith(f"'{path}' ")


def test_a_model_without_markers_is_refused(brisk, tiny_model):
    with serve(brisk, tiny_model, "-t", 1) as server:
        status, body = server.ask(INFILL, GAP)
    assert status == 400
    assert "no fill-in-the-middle tokens" in body["error"]["message"]
