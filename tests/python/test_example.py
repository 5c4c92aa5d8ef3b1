"""examples/chat.c, through the shared library."""

import subprocess

from tiny_models import write_gguf


def ask(build_dir, model):
    command = [build_dir / "example_chat", model, "Hello"]
    return subprocess.run(command, capture_output=True, timeout=120, check=False)


def test_prints_an_answer_in_whole_characters(build_dir, tmp_path):
    result = ask(build_dir, write_gguf(tmp_path / "tiny.gguf"))
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.decode().endswith("\n")


def test_a_damaged_model_gets_one_line(build_dir, tmp_path):
    model = tmp_path / "damaged.gguf"
    model.write_bytes(b"GGUF")
    result = ask(build_dir, model)
    assert result.returncode == 1
    (line,) = result.stderr.decode().splitlines()
    assert "damaged.gguf" in line
