"""Small tokenizers trained in each model family's style, and texts to try them on."""

import json
import random
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Regex, Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

TEXTS = [
    "",
    " ",
    "Hello world",
    " Hello  world   ",
    "I'm sure they'LL say it's fine, don't you? We'Ve HTTPServer's camelCaseNames.",
    "line one\nline two\r\n\r\n  indented\n\t\ttabs \n \n",
    "def f(x):\n    return x**2 + 1234567.89  # path/to/file\n\n\n",
    "3 33 333 3333 33333 ½ ² Ⅷ ٣٤٥ １２３",
    "Größe, façade, naïve, Ünïcödé, İstanbul, ǅungla",
    "re\u0301sume\u0301 A\u030a \u212b q\u0307\u0323 \u1112\u1161\u11ab \u0958",
    "Съешь же ещё этих мягких французских булок",
    "Γαζέες καὶ μυρτιὲς δὲν θὰ βρῶ πιὰ",
    "我想在apple工作1314151天～，好吗？",
    "日本語のテキストとカタカナ。한국어 문장입니다.",
    "مرحبا بالعالم، كَيْفَ حالك؟ שָׁלוֹם עולם",
    "नमस्ते दुनिया สวัสดีชาวโลก កាន់តែពិសេស Tiếng Việt",
    "🚀 😶‍🌫️ 👨‍👩‍👧 🇫🇷 ✅!!!???...",
    "no\u00a0break\u2003em\u3000wide \u180e x\u0085y\u2028z\u200b\ufeff\x1c \x0b",
    "a▁literal ▁mark▁▁ <0x41>",
]

# Added tokens, as (content, the options that are on). The first two are BOS and EOS.
ADDED = [
    ("<s>", "special"),
    ("</s>", "special"),
    ("<unk>", "special"),
    ("<|im_start|>", "special"),
    ("<|im_end|>", "special rstrip"),
    ("<mask>", "special lstrip"),
    ("<late>", "special normalized"),
    ("<think>", ""),
    ("<think>deep", ""),
    ("café", "normalized"),
    ("solo", "single_word"),
    ("<｜User｜>", ""),
]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SIGNS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{SIGNS}[\r\n]*|{SPACES}"
QWEN2 = LLAMA3.replace("{1,3}", "")
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SIGNS}[\r\n/]*|{SPACES}"
GPT4O = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}|{SIGNS}[\r\n/]*|{SPACES}"
)


def split_bytes(pattern: str, behavior: str = "isolated", invert: bool = False) -> Any:
    split = pre.Split(Regex(pattern), behavior, invert)
    return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def metaspace(scheme: str, split: bool = False) -> Any:
    return pre.Metaspace(prepend_scheme=scheme, split=split)


MARK_SPACES = normalizers.Replace(" ", "▁")
# "text" styles are SentencePiece's; "pre" is the name that GGUF has for the others' splitting.
STYLES: dict[str, dict[str, Any]] = {
    "llama2": {
        "text": True,
        "bos": True,
        "normalizer": normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES]),
    },
    "mistral": {"text": True, "bos": True, "split": metaspace("first")},
    "metaspace-always": {"text": True, "split": metaspace("always", split=True)},
    "metaspace-never": {"text": True, "split": metaspace("never"), "fallback": False},
    "gemma": {
        "text": True,
        "bos": True,
        "normalizer": MARK_SPACES,
        "split": pre.Split(" ", "merged_with_previous"),
    },
    "llama3": {"pre": "llama-bpe", "bos": True, "whole": True, "split": split_bytes(LLAMA3)},
    "tekken": {"pre": "tekken", "bos": True, "whole": True, "split": split_bytes(TEKKEN)},
    "qwen2": {"pre": "qwen2", "normalizer": normalizers.NFC(), "split": split_bytes(QWEN2)},
    "gpt-4o": {"pre": "gpt-4o", "split": split_bytes(GPT4O, "removed", invert=True)},
    "smollm": {
        "pre": "smollm",
        "split": pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=False)]),
    },
    "prefixed-bytes": {"split": pre.ByteLevel(add_prefix_space=True)},
}


def random_texts(count: int, extras: list[str]) -> list[str]:
    """Seeded mixtures of sample text, extras, and characters that every Unicode version shares."""
    generator = random.Random(7)
    old = unicodedata.ucd_3_2_0
    characters = [
        character
        for character in map(chr, [*range(0x3400), *range(0xF900, 0x10500)])
        if old.category(character) == unicodedata.category(character) != "Cn"
    ]

    def piece() -> str:
        text = generator.choice(TEXTS[2:])
        start = generator.randrange(len(text))
        return generator.choice(
            [
                text[start : start + generator.randrange(1, 20)],
                "".join(generator.choices(characters, k=2)),
                "".join(generator.choices(" \n\t'sa1\u0301\u0323", k=generator.randrange(4))),
                generator.choice(extras or [" "]),
            ]
        )

    return ["".join(piece() for _ in range(generator.randrange(1, 12))) for _ in range(count)]


def train(name: str) -> dict[str, Any]:
    """The tokenizer.json of a style."""
    style = STYLES[name]
    is_text = style.get("text", False)
    trained = Tokenizer(models.BPE())
    trained.normalizer = style.get("normalizer")
    trained.pre_tokenizer = style.get("split")
    trainer = trainers.BpeTrainer(  # type: ignore[no-untyped-call, unused-ignore]
        vocab_size=900,
        initial_alphabet=[] if is_text else pre.ByteLevel.alphabet(),
        max_token_length=12,
        show_progress=False,
    )
    trained.train_from_iterator(TEXTS[:-1], trainer)
    if style.get("bos"):
        trained.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 0)]
        )

    spec: dict[str, Any] = json.loads(trained.to_str())
    model = spec["model"]
    tokens = [content for content, _ in ADDED[:3]]
    if is_text:
        model.update(unk_token="<unk>", fuse_unk=True, byte_fallback=style.get("fallback", True))
        model["merges"] = [" ".join(pair) for pair in model["merges"]]
        tokens += [f"<0x{byte:02X}>" for byte in range(256) if model["byte_fallback"]]
    if style.get("whole"):
        model["ignore_merges"] = True
        del model["merges"][-200:]  # leaves tokens that only a whole word can reach
    tokens += sorted(model["vocab"], key=model["vocab"].get)
    model["vocab"] = {token: index for index, token in enumerate(tokens)}
    tokens += [content for content, _ in ADDED if content not in tokens]
    options = ["special", "lstrip", "rstrip", "normalized", "single_word"]
    spec["added_tokens"] = [
        {"id": tokens.index(content), "content": content}
        | {option: option in enabled.split() for option in options}
        for content, enabled in ADDED
    ]
    return spec


def write_folder(path: Path, spec: dict[str, Any], **configs: dict[str, Any]) -> Path:
    """A model folder with this tokenizer.json; each keyword names another JSON file."""
    path.mkdir(exist_ok=True)
    save_file({"weight": np.zeros(1, np.float32)}, path / "model.safetensors")
    files = {
        "tokenizer": spec,
        "config": {},
        "tokenizer_config": {"bos_token": "<s>", "eos_token": {"content": "</s>"}},
    }
    for name, content in (files | configs).items():
        (path / f"{name}.json").write_text(json.dumps(content))
    return path
