"""Files and request bodies as Windows' editors and shells save them."""

import json
import subprocess

import pytest
from serving import COMPLETIONS, PATIENCE, serve
from tiny_models import write_folder

FORMS = [
    ("", "utf-8"),
    ("\ufeff", "utf-8"),
    ("\ufeff", "utf-16-le"),
    ("\ufeff", "utf-16-be"),
    ("", "utf-16-le"),
    ("", "utf-16-be"),
]
FILES = {
    "generation_config.json": '{\n"top_k": 3\n}\n',
    "chat_template.jinja": "Café 😀\n{{ messages[0].content }}\n",
    "text": "A café by the weir 😀\n" * 8,
}


def run(*command):
    result = subprocess.run(command, input=b"", capture_output=True, timeout=PATIENCE)
    return result.returncode, result.stdout, result.stderr.decode()


@pytest.mark.parametrize(("mark", "encoding"), FORMS)
def test_files(brisk, tmp_path, mark, encoding):
    def results():
        return [
            run(brisk, "run", tmp_path, "Hi", "-q", "-s1", "-n16", "-c256"),
            run(brisk, "perplexity", tmp_path, "-q", "-f", tmp_path / "text", "-c32"),
        ]

    texts = {path.name: path.read_text() for path in write_folder(tmp_path).glob("*.json")} | FILES
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
    expected = results()
    assert [status for status, _, _ in expected] == [0, 0]
    for name, text in texts.items():
        (tmp_path / name).write_bytes((mark + text.replace("\n", "\r\n")).encode(encoding))
    assert results() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("one\ncafé au lait".encode("cp1252"), "not UTF-8 at byte 7, line 2"),
        ("one".encode("utf-16")[:-1], "damaged UTF-16"),
        ("one".encode("utf-32"), "UTF-32"),
    ],
)
def test_other_encodings_are_named(brisk, tmp_path, content, message):
    (write_folder(tmp_path) / "chat_template.jinja").write_bytes(content)
    status, _, errors = run(brisk, "run", tmp_path, "Hi", "-q")
    assert status == 1
    assert "chat_template.jinja" in errors
    assert message in errors


def test_request_bodies(brisk, tiny_model):
    body = {"prompt": "café 😀", "seed": 7, "max_tokens": 8}
    with serve(brisk, tiny_model, "-c", 256) as server:
        expected = server.post(COMPLETIONS, **body)["choices"]
        text = json.dumps(body | {"seed": 7.0}, ensure_ascii=False)
        for mark, encoding in FORMS:
            status, reply = server.ask(COMPLETIONS, (mark + text).encode(encoding))
            assert (status, reply.get("choices")) == (200, expected)
        assert server.ask(COMPLETIONS, body | {"seed": 7.5})[0] == 400
