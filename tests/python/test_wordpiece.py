"""WordPiece against the tokenizers package, and against llama.cpp's recorded vectors."""

import json

import pytest
from test_tokenizer import ADD_BOS, Driver, assert_same_ids
from tiny_embedding import PIECES, TEXTS, wordpiece, write_bert, write_bert_gguf
from tokenizer_styles import TEXTS as STYLE_TEXTS
from tokenizer_styles import random_texts

SAMPLES = [
    *TEXTS,
    *STYLE_TEXTS,
    *random_texts(200, ["[SEP]", "[sep]", "[MASK]", "##", "berlin", "cating"]),
    "İı ΣΑΣ ς ß É e\u0301 가각 ¿a、b $1+2^3 a\u200bb a\u00adb a\ufffdb a\x00b\x0bc\x85d\u2028e",
    "a" * 100 + " " + "a" * 101,
]


@pytest.fixture
def driver(build_dir):
    return Driver(build_dir / "tests" / "tokenizer")


@pytest.mark.parametrize(
    "normalizing",
    [
        {},
        {"lowercase": False},
        {"strip_accents": False},
        {"lowercase": False, "strip_accents": True, "handle_chinese_chars": False},
        {"clean_text": False},
    ],
)
def test_folders(driver, tmp_path, normalizing):
    reference = wordpiece(**normalizing)
    reference.save(str(write_bert(tmp_path) / "tokenizer.json"))
    assert_same_ids(driver, tmp_path, reference, SAMPLES)
    assert driver.encode(tmp_path, ["the cat"], ADD_BOS) == [reference.encode("the cat").ids]


@pytest.mark.parametrize("lowercase", [None, False])
def test_gguf(driver, tmp_path, lowercase):
    metadata = {"tokenizer.ggml.normalizer.lowercase": lowercase}
    model = write_bert_gguf(tmp_path / "m.gguf", metadata=metadata)
    reference = wordpiece(lowercase=lowercase is None)
    assert_same_ids(driver, model, reference, SAMPLES)
    assert driver.encode(model, ["the cat"], ADD_BOS) == [reference.encode("the cat").ids]


def test_recorded_vectors(driver, outside_data):
    model = outside_data / "tokenizers/ggml-vocab-bert-bge.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert driver.encode(model, texts, 0) == [list(map(int, line.split())) for line in lines]


def test_an_enormous_word_takes_linear_time(driver, tmp_path):
    """In quadratic time, this would outlast the driver's patience."""
    word, path = "a" * 500_000, write_bert(tmp_path) / "tokenizer.json"
    assert driver.encode(tmp_path, [word, b"a\xffa"]) == [[1], wordpiece().encode("aa").ids[1:-1]]
    spec = json.loads(path.read_text())
    spec["model"]["max_input_chars_per_word"] = 10**9
    path.write_text(json.dumps(spec))
    wanted = [PIECES.index("a")] + [PIECES.index("##a")] * (len(word) - 1)
    assert driver.encode(tmp_path, [word]) == [wanted]
