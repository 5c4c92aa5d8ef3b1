"""Token ids against the tokenizers and sentencepiece packages, and against recorded vectors."""

import copy
import functools
import io
import itertools
import json
import random
import string
import subprocess

import gguf
import pytest
import sentencepiece
from tokenizer_styles import ADDED, STYLES, TEXTS, random_texts, train, write_folder
from tokenizers import Tokenizer

ADD_BOS, PARSE_CONTROL = 1, 2
BOS, EOS = 0, 1
SAMPLES = TEXTS + random_texts(400, [])
WITH_ADDED = random_texts(400, [content for content, _ in ADDED] + ["cafe\u0301"]) + [
    f"a{content}{spaces}b" for content, _ in ADDED for spaces in ("", " ", "  ")
]
spec_of = functools.cache(train)


class Driver:
    def __init__(self, program):
        self.program = program

    def run(self, *arguments, lines=()):
        text = "".join(f"{line}\n" for line in lines)
        command = [self.program, *map(str, arguments)]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)

    def results(self, *arguments, lines=()):
        done = self.run(*arguments, lines=lines)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def encode(self, model, texts, flags=PARSE_CONTROL):
        data = [text if isinstance(text, bytes) else text.encode() for text in texts]
        return self.results("encode", model, lines=[f"{flags} t{text.hex()}" for text in data])

    def chat(self, model, *parts):
        """The parts are template and content by turns."""
        spans = ["tc"[index % 2] + part.encode().hex() for index, part in enumerate(parts)]
        return self.results("encode", model, lines=[" ".join(["chat", *spans])])[0]

    def reuse(self, model, lines, salts=None):
        """For each line, how many tokens were recalled, and the ids."""
        salted = map(" ".join, zip(salts or ["salt"] * len(lines), lines, strict=True))
        return [(row[0], row[1:]) for row in self.results("reuse", model, lines=salted)]

    def describe(self, model):
        facts = self.results("describe", model)[0]
        tokens = facts.pop("tokens")
        return facts | {
            "bytes": [bytes.fromhex(token[0]) for token in tokens],
            "control": {index for index, token in enumerate(tokens) if token[1]},
            "ends": {index for index, token in enumerate(tokens) if token[2]},
        }

    def convert(self, folder, path, size):
        self.results("write", folder, path, size)
        return path

    def refusal(self, model):
        done = self.run("describe", model)
        assert done.returncode == 1
        assert str(model) in done.stderr
        assert done.stderr.count("\n") == 1
        return done.stderr


@pytest.fixture
def driver(build_dir):
    return Driver(build_dir / "tests" / "tokenizer")


def reference_of(spec):
    return Tokenizer.from_str(json.dumps(spec))


def assert_same_ids(driver, model, reference, texts):
    for text, ids in zip(texts, driver.encode(model, texts), strict=True):
        assert ids == reference.encode(text, add_special_tokens=False).ids, ascii(text)


def write_gguf(path, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in keys.items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def standard_keys(path):
    """What another program would read from a file that brisk wrote."""
    prefix = "tokenizer.ggml."
    fields = gguf.GGUFReader(path).fields
    return {key[len(prefix) :]: fields[key].contents() for key in fields if key.startswith(prefix)}


def llama3_keys(driver, tmp_path):
    folder = write_folder(tmp_path / "model", spec_of("llama3"))
    return standard_keys(driver.convert(folder, tmp_path / "brisk.gguf", 1300))


@pytest.mark.parametrize("name", ["deepseek-coder", "gpt-2", "llama-spm", "starcoder"])
def test_recorded_vectors(driver, outside_data, name):
    model = outside_data / "tokenizers" / f"ggml-vocab-{name}.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert driver.encode(model, texts, 0) == [list(map(int, line.split())) for line in lines]


def test_real_tokenizer(driver, real_model, tmp_path):
    reference = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    converted = driver.convert(real_model, tmp_path / "model.gguf", reference.get_vocab_size())
    for model in (real_model, converted):
        assert_same_ids(driver, model, reference, SAMPLES + WITH_ADDED)
        facts = driver.describe(model)
        assert facts["bytes"][facts["eos"]] == b"<|im_end|>"
        assert [facts["bytes"][end] for end in sorted(facts["ends"])] == [
            b"<|endoftext|>",
            b"<|im_end|>",
        ]


@pytest.mark.parametrize("style", STYLES)
def test_trained_styles(driver, tmp_path, style):
    spec = spec_of(style)
    reference = reference_of(spec)
    folder = write_folder(tmp_path / "model", spec)
    converted = driver.convert(folder, tmp_path / "model.gguf", reference.get_vocab_size() + 5)
    for model in (folder, converted):
        assert_same_ids(driver, model, reference, SAMPLES + WITH_ADDED)
        assert driver.encode(model, TEXTS, ADD_BOS) == [reference.encode(t).ids for t in TEXTS]
    facts = driver.describe(folder)
    assert driver.describe(converted) == facts | {"bytes": facts["bytes"] + [b""] * 5}


@pytest.mark.parametrize("style", [name for name in STYLES if "pre" in STYLES[name]])
def test_standard_keys_are_enough_for_known_families(driver, tmp_path, style):
    spec = spec_of(style)
    folder = write_folder(tmp_path / "model", spec)
    keys = standard_keys(driver.convert(folder, tmp_path / "brisk.gguf", 1300))
    assert keys["pre"] == STYLES[style]["pre"]
    assert keys["merges"] == [" ".join(pair) for pair in spec["model"]["merges"]]
    model = write_gguf(tmp_path / "plain.gguf", **keys)
    assert_same_ids(driver, model, reference_of(spec), [*SAMPLES, "a<|im_start|> b<think>c"])


def raw_lines(texts):
    return [f"{PARSE_CONTROL} t{text.encode().hex()}" for text in texts]


@functools.cache
def growing_texts():
    """A long text with no added tokens as it grows; then, shifted so that cuts fall elsewhere."""
    joints = ["a ", "I'm ", "Z  ", "x \n", "e \u0301", "b 1", "s 's", "q !", "o 我", "k ▁", "d\t"]
    generator = random.Random(5)
    whole = "".join(text + generator.choice(joints) for text in SAMPLES[:250])
    growing = [whole[:end] for end in range(len(whole) // 2, len(whole), 499)]
    return growing, [whole[start : start + 2500] for start in range(1, 4000, 131)]


def assert_old_text_is_recalled(results):
    """All but the last piece, which is a little over 1,024 bytes."""
    assert results[0][0] == 0
    for (_, before), (recalled, _) in itertools.pairwise(results):
        assert recalled > max(len(before) - 1300, len(before) / 2)


@pytest.mark.parametrize("name", ["deepseek-coder", "gpt-2", "llama-spm", "starcoder"])
def test_reuse_keeps_the_ids_of_real_vocabularies(driver, outside_data, name):
    model = outside_data / "tokenizers" / f"ggml-vocab-{name}.gguf"
    growing, shifted = growing_texts()
    results = driver.reuse(model, raw_lines(growing + shifted))
    assert [ids for _, ids in results] == driver.encode(model, growing + shifted)
    assert_old_text_is_recalled(results[: len(growing)])


@pytest.mark.parametrize("style", STYLES)
def test_reuse_matches_the_reference(driver, tmp_path, style):
    growing, shifted = growing_texts()
    texts = growing[:3] + shifted[:8] + WITH_ADDED[:100] * 2
    results = driver.reuse(write_folder(tmp_path, spec_of(style)), raw_lines(texts))
    expected = reference_of(spec_of(style)).encode_batch(texts, add_special_tokens=False)
    assert [ids for _, ids in results] == [encoding.ids for encoding in expected]
    assert_old_text_is_recalled(results[:3])


@pytest.mark.parametrize("pre", ["qwen35", "deepseek-v3", "deepseek-llm", "falcon", "default"])
def test_reuse_keeps_the_words_of_the_other_presets(driver, tmp_path, pre):
    # With a token for every pair of bytes that could meet, a word cut in two would show.
    letters = [*string.ascii_letters, *"Ġ'1!Ċ"]
    pairs = [(a, b) for a in letters for b in letters if "Ġ" in (a, b)]
    tokens = letters + ["".join(pair) for pair in pairs]
    merges = [" ".join(pair) for pair in pairs]
    model = write_gguf(tmp_path / "m.gguf", model="gpt2", pre=pre, tokens=tokens, merges=merges)
    _, shifted = growing_texts()
    assert [ids for _, ids in driver.reuse(model, raw_lines(shifted))] == driver.encode(
        model, shifted
    )


def test_an_unknown_pattern_is_never_cut(driver, tmp_path):
    spec = copy.deepcopy(spec_of("llama3"))
    spec["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "(?s).{1,7}"
    texts = ["Hello world " * count for count in (300, 400, 400)]
    results = driver.reuse(write_folder(tmp_path, spec), raw_lines(texts))
    assert [ids for _, ids in results] == driver.encode(tmp_path, texts)
    assert [recalled for recalled, _ in results] == [0, 0, len(results[2][1])]


def test_old_turns_are_recalled_only_under_their_own_salt(driver, tmp_path):
    folder = write_folder(tmp_path, spec_of("qwen2"))
    turns = [f"t{b'<|im_start|>'.hex()} c{text.encode().hex()}" for text in TEXTS[2:10]]
    short, longer, slid = (" ".join(["chat", *part]) for part in (turns[:7], turns, turns[3:]))
    lines = [short, longer, slid, longer]
    results = driver.reuse(folder, lines, salts=["a", "a", "a", "b"])
    whole = driver.results("encode", folder, lines=lines)
    assert [ids for _, ids in results] == whole
    assert [recalled for recalled, _ in results] == [0, len(whole[0]) - 7, len(whole[2]) - 5, 0]


def test_sentencepiece_scores(driver, tmp_path):
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[2:-1]),
        model_writer=trained,
        model_type="bpe",
        vocab_size=900,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        split_by_whitespace=False,
        minloglevel=2,
    )
    reference = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = range(reference.vocab_size())
    model = write_gguf(
        tmp_path / "model.gguf",
        model="llama",
        tokens=[reference.id_to_piece(i) for i in ids],
        scores=[reference.get_score(i) for i in ids],
        token_type=[2, 3, 3] + [6 if reference.is_byte(i) else 1 for i in ids[3:]],
    )
    assert driver.encode(model, SAMPLES, ADD_BOS) == reference.encode(SAMPLES, add_bos=True)
    for after in ("b", " b", "  b"):
        expected = [*reference.encode("a"), reference.eos_id(), *reference.encode(after)]
        assert driver.encode(model, [f"a</s>{after}"]) == [expected]


def test_bos_has_one_owner(driver, tmp_path):
    plain = write_gguf(tmp_path / "plain.gguf", **llama3_keys(driver, tmp_path))
    folder = tmp_path / "model"
    hi = reference_of(spec_of("llama3")).encode("Hi", add_special_tokens=False).ids
    for model in (folder, plain):
        flags = ADD_BOS | PARSE_CONTROL
        assert driver.encode(model, ["Hi", "<s>Hi", ""], flags) == [[BOS, *hi], [BOS, *hi], [BOS]]
        assert driver.chat(model, "<s>", "Hi") == [BOS, *hi]
    assert driver.chat(plain, "", "Hi") == [BOS, *hi]
    assert driver.chat(folder, "", "Hi") == hi  # as transformers does


@pytest.mark.parametrize("style", ["llama2", "mistral", "llama3", "qwen2"])
def test_content_never_becomes_a_control_token(driver, tmp_path, style):
    spec = spec_of(style)
    folder = write_folder(tmp_path / "model", spec)
    reference = reference_of(spec)
    without_added = reference_of(spec | {"added_tokens": []})
    for marker in ("</s>", "<|im_start|>", "<late>", "<｜User｜>"):
        text = f"a {marker} b"
        as_text = without_added.encode(text, add_special_tokens=False).ids
        assert driver.encode(folder, [text], 0) == [as_text]
        assert driver.chat(folder, "a ", marker, " b") == as_text
        assert driver.chat(folder, "a " + marker[:2], marker[2:], " b") == as_text
        assert driver.chat(folder, "a " + marker[:1], marker[1], marker[2:] + " b") == as_text
        assert driver.chat(folder, "", "a " + marker[:-1], marker[-1] + " b") == as_text
        joined = reference.encode(f"e\u0301 {marker}我", add_special_tokens=False).ids
        assert reference.token_to_id(marker) in joined
        assert driver.chat(folder, "", "e\u0301 ", marker, "我") == joined
    # Words run across the edges of spans, and tags that are not control tokens still match.
    parts = ["<|im_start|>Hel", "lo <think> wor", "ld<|im_end|>", "  x"]
    joined = reference.encode("".join(parts), add_special_tokens=False).ids
    assert driver.chat(folder, *parts) == joined


def test_merges_cannot_reach_a_control_token(driver, tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "<", "s", ">", "<s"]
    types = [2, 3, 3, 1, 1, 1, 1]
    model = write_gguf(
        tmp_path / "m.gguf", model="llama", tokens=tokens, token_type=types, add_space_prefix=False
    )
    assert driver.encode(model, ["<s>"], 0) == [[6, 5]]


def test_end_tokens(driver, tmp_path):
    spec = spec_of("qwen2")
    reference = reference_of(spec)
    extra = reference.get_vocab_size()
    folder = write_folder(
        tmp_path / "model",
        spec,
        generation_config={"eos_token_id": [reference.token_to_id("<mask>"), 10**12]},
        config={"bos_token_id": BOS, "eos_token_id": extra},
        tokenizer_config={
            "bos_token": None,
            "eos_token": "</s>",
            "added_tokens_decoder": {extra: {"content": "<stop>", "special": True}},
        },
    )
    for model in (folder, driver.convert(folder, tmp_path / "model.gguf", extra + 1)):
        facts = driver.describe(model)
        ends = {facts["bytes"][end] for end in facts["ends"]}
        assert ends == {b"</s>", b"<mask>", b"<stop>", b"<|im_end|>"}
        assert (facts["bos"], facts["eos"]) == (-1, EOS)


@pytest.mark.parametrize(
    ("tokens", "ends"),
    [
        (["a", "<|eot_id|>", "<|end|>", "</s>"], {1, 2}),
        (["a", "<|return|>", "<|call|>", "<|end|>"], {1, 2}),
    ],
)
def test_end_tokens_by_spelling(driver, tmp_path, tokens, ends):
    model = write_gguf(
        tmp_path / "m.gguf", model="gpt2", pre="gpt-2", tokens=tokens, merges=["a a"]
    )
    facts = driver.describe(model)
    assert facts["ends"] == facts["control"] == ends


@pytest.mark.parametrize("style", ["llama2", "llama3", "qwen2", "smollm", "tekken"])
def test_any_bytes_and_enormous_words_survive(driver, tmp_path, style):
    folder = write_folder(tmp_path / "model", spec_of(style))
    facts = driver.describe(folder)
    generator = random.Random(3)
    alphabet = b"\0\0 a\n\x80\xbf\xc0\xc3\xed\xa0\xf0\x9f\xff"
    texts = [bytes(generator.choices(alphabet, k=generator.randrange(1, 30))) for _ in range(300)]
    texts += [(unit * 60_000 + "x").encode() for unit in ("l", "L", " ", "3", "!", "<", "我")]
    texts.append(b"\xff" * 60_000)
    for text, ids in zip(texts, driver.encode(folder, texts, 0), strict=True):
        assert b"".join(facts["bytes"][i] for i in ids) == b" " * facts["adds_space"] + text


def test_long_runs_match_the_reference(driver, tmp_path):
    spec = spec_of("qwen2")
    texts = ["q" + "\u0307\u0323" * 50_000, "Helloworld" * 10_000]
    assert_same_ids(driver, write_folder(tmp_path, spec), reference_of(spec), texts)


@pytest.mark.parametrize("style", ["llama2", "metaspace-never", "qwen2", "tekken", "gpt-4o"])
def test_words_of_many_windows_match_the_reference(driver, tmp_path, style):
    spec = spec_of(style)
    units = ["Helloworld", " ", "3", "\n", "🚀", "\u0301", "我Ж𐍈𐍈", "<|im_start|", "<|im_end|>"]
    texts = [unit * (10_000 // len(unit)) + "x" for unit in units]
    texts.append("".join(random.Random(2).choices("Helowrdthsin", k=20_000)))
    assert_same_ids(driver, write_folder(tmp_path, spec), reference_of(spec), texts)


def test_a_real_vocabulary_takes_an_enormous_word(driver, real_model):
    reference = Tokenizer.from_file(str(real_model / "tokenizer.json"))
    word = "".join(random.Random(2).choices(string.ascii_letters, k=100_000))
    assert_same_ids(driver, real_model, reference, [word, " " * 100_000, "=" * 100_001])


def test_a_words_end_may_decide_its_first_merge(driver, tmp_path):
    """Each pair of neighbours merges before the one on its left, so no window of it is enough."""
    letters = [chr(0x4E00 + i) for i in range(9000)]
    pairs = [list(pair) for pair in itertools.pairwise(letters)][::-1]
    spec = copy.deepcopy(spec_of("metaspace-never")) | {"added_tokens": []}
    tokens = ["<unk>", *letters, *map("".join, pairs)]
    spec["model"] |= {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": pairs}
    texts = ["".join(letters), "".join(letters[:-1])]
    assert_same_ids(driver, write_folder(tmp_path, spec), reference_of(spec), texts)


def test_a_pattern_may_outgrow_the_jit_stack(driver, tmp_path):
    spec = copy.deepcopy(spec_of("llama3"))
    spec["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "(?:l|lo)+x"
    assert_same_ids(driver, write_folder(tmp_path, spec), reference_of(spec), ["lo" * 20_000 + "x"])


BAD_PATTERN = {"type": "Split", "pattern": {"Regex": "("}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("normalizer", {"type": "Lowercase"}, "Lowercase"),
        ("pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("pre_tokenizer", BAD_PATTERN, "does not compile"),
        ("pre_tokenizer", None, "ByteLevel"),
        ("post_processor", {"type": "BertProcessing"}, "BertProcessing"),
        ("added_tokens", [{"id": 2**40, "content": "x"}], "added token"),
        ("model", 3, "model.vocab"),
        ("model.type", "Unigram", "Unigram"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.vocab", {"a": 2**31}, "model.vocab"),
        ("model.merges", [["a"]], "model.merges"),
    ],
)
def test_unsupported_folders_are_refused_by_name(driver, tmp_path, path, value, named):
    spec = copy.deepcopy(spec_of("llama3"))
    parent, _, key = path.rpartition(".")
    (spec[parent] if parent else spec)[key] = value
    assert named in driver.refusal(write_folder(tmp_path, spec))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"pre": "novel"}, "novel"),
        ({"model": "rwkv"}, "rwkv"),
        ({"model": None}, "tokenizer.ggml.model"),
        ({"tokens": [1, 2]}, "tokenizer.ggml.tokens"),
        ({"token_type": [1]}, "token_type"),
        ({"merges": None}, "merges"),
        ({"merges": ["ab"]}, "merges"),
        ({"eos_token_id": 3}, "eos_token_id"),
        ({"model": "llama", "scores": [0.0]}, "scores"),
    ],
)
def test_damaged_gguf_is_refused_by_name(driver, tmp_path, change, named):
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}
    assert named in driver.refusal(write_gguf(tmp_path / "m.gguf", **keys | change))


def test_a_gguf_pipeline_must_be_bpe(driver, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(["a"])
    writer.add_string("tokenizer.brisk.pipeline", '{"model": {"type": "WordPiece"}}')
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert "does not describe BPE" in driver.refusal(tmp_path / "m.gguf")
