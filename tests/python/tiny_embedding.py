"""Tiny seeded embedders and rerankers, as sentence-transformers and llama.cpp lay them out."""

import json
import string
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tiny_models
from safetensors.numpy import save_file
from tiny_models import Config, Weights
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

REAL_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
REAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin has a population of 3,520,031 registered inhabitants.",
    "New York is famous for the Metropolitan Museum of Art.",
    "a",
    "",
    "Naïve CAFÉ owners, 北京 and an 🦊 [SEP] then\tmore",
    "The cat sat on the mat. " * 9,
]
LONG_TEXT = "Many people live in the city, and some of them work there too. " * 30
LONG_QUERY = "Who is it that lives or works in the city? " * 20

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = [*string.ascii_letters, *string.digits, *"éÉßσςı̇가각"]
PIECES = [
    *SPECIAL,
    *LETTERS,
    *string.punctuation,
    *"北京¿、",
    *["the", "The", "cat", "mat", "in", "an", "and", "people", "live", "ber", "ᄀ"],
    *[f"##{piece}" for piece in [*LETTERS, "lin", "ing", "at", "er", "ers", "on", "ᅡ", "ᆨ"]],
]
POSITIONS, USUAL_TOKENS = 160, 130
BERT: Config = {
    "model_type": "bert",
    "architectures": ["BertModel"],
    "vocab_size": len(PIECES),
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 2,
    "max_position_embeddings": POSITIONS,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
}
CLASSIFIER = BERT | {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "score"}}
QWEN = tiny_models.CONFIGS["qwen3"]
QWEN_JUDGE = QWEN | {"vocab_size": QWEN["vocab_size"] + 2, "added_tokens": ["yes", "no"]}


def wordpiece(**normalizing: bool | None) -> Tokenizer:
    vocabulary = {piece: index for index, piece in enumerate(PIECES)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizing)  # type: ignore[arg-type]
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def bert_weights(classifies: bool) -> Weights:
    width, ffn = BERT["hidden_size"], BERT["intermediate_size"]
    shapes: dict[str, tuple[int, ...]] = {
        "embeddings.word_embeddings": (len(PIECES), width),
        "embeddings.position_embeddings": (POSITIONS, width),
        "embeddings.token_type_embeddings": (2, width),
        "embeddings.LayerNorm": (width,),
        "pooler.dense": (width, width),
    }
    for layer in range(BERT["num_hidden_layers"]):
        parts = {f"attention.self.{name}": (width, width) for name in ("query", "key", "value")}
        for name, shape in [
            *parts.items(),
            ("attention.output.dense", (width, width)),
            ("attention.output.LayerNorm", (width,)),
            ("intermediate.dense", (ffn, width)),
            ("output.dense", (width, ffn)),
            ("output.LayerNorm", (width,)),
        ]:
            shapes[f"encoder.layer.{layer}.{name}"] = shape
    if classifies:
        shapes = {f"bert.{name}": shape for name, shape in shapes.items()}
        shapes["classifier"] = (1, width)

    random, weights = np.random.RandomState(4), {}
    for name, shape in shapes.items():
        values = random.standard_normal(shape)
        weights[f"{name}.weight"] = values * shape[1] ** -0.5 if shape[1:] else 1 + values / 4
        if not name.endswith("_embeddings"):
            weights[f"{name}.bias"] = random.standard_normal(shape[0]) / 16
    return {name: values.astype(np.float32) for name, values in weights.items()}


def write_json(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_modules(path: Path, width: int, mode: str, *more: str) -> None:
    kinds = ["Transformer", "Pooling", *more]
    modules = [
        {"idx": index, "name": str(index), "path": f"{index}_{kind}" if index else ""}
        | {"type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(kinds)
    ]
    write_json(path / "modules.json", modules)
    flags = {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
    write_json(path / "1_Pooling/config.json", {"word_embedding_dimension": width} | flags)


def write_bert(path: Path, mode: str | None = "mean_tokens") -> Path:
    """With no pooling mode, a reranker."""
    write_json(path / "config.json", BERT if mode else CLASSIFIER)
    limits = {"tokenizer_class": "BertTokenizer", "model_max_length": POSITIONS}
    write_json(path / "tokenizer_config.json", limits)
    wordpiece().save(str(path / "tokenizer.json"))
    save_file(bert_weights(not mode), path / "model.safetensors", {"format": "pt"})
    if mode:
        write_modules(path, BERT["hidden_size"], mode)
        write_json(path / "sentence_bert_config.json", {"max_seq_length": USUAL_TOKENS})
    return path


def add_wordpiece(writer: gguf.GGUFWriter) -> None:
    def respell(piece: str) -> str:
        return piece if piece in SPECIAL else piece[2:] if piece[:2] == "##" else f"▁{piece}"

    kinds = gguf.TokenType
    writer.add_tokenizer_model("bert")
    writer.add_token_list([respell(piece) for piece in PIECES])
    writer.add_token_types([kinds.CONTROL if p in SPECIAL else kinds.NORMAL for p in PIECES])
    writer.add_unk_token_id(1)
    writer.add_bos_token_id(2)
    writer.add_sep_token_id(3)


def write_bert_gguf(path: Path, ranks: bool = False, metadata: Config | None = None) -> Path:
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(BERT["num_hidden_layers"])
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(BERT["hidden_size"])
    writer.add_feed_forward_length(BERT["intermediate_size"])
    writer.add_head_count(BERT["num_attention_heads"])
    writer.add_layer_norm_eps(BERT["layer_norm_eps"])
    if not ranks:
        writer.add_pooling_type(gguf.PoolingType.MEAN)
    add_wordpiece(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, BERT["num_hidden_layers"])
    for name, values in bert_weights(ranks).items():
        plain = name.removeprefix("bert.").replace("classifier", "classifier.out_proj")
        head = plain.replace("pooler.dense", "cls")
        if ranks or head == plain:
            writer.add_tensor(names.get_name(plain, (".weight", ".bias")) or head, values)
    tiny_models.finish_gguf(writer, metadata)
    return path


def write_qwen(path: Path) -> Path:
    """As Qwen3-Embedding is published: a bare model, whose tokenizer closes each text."""
    weights = tiny_models.make_weights(QWEN)
    tiny_models.write_folder(path, QWEN, {n.removeprefix("model."): w for n, w in weights.items()})
    tokenizer = Tokenizer.from_file(str(path / "tokenizer.json"))
    closing = processors.TemplateProcessing("$A <|endoftext|>", None, [("<|endoftext|>", 0)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), closing])
    tokenizer.save(str(path / "tokenizer.json"))
    roles = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    write_json(path / "tokenizer_config.json", {"tokenizer_class": "TokenizersBackend"} | roles)
    write_modules(path, QWEN["hidden_size"], "lasttoken", "Normalize")
    return path


def write_qwen_gguf(path: Path) -> Path:
    metadata = {
        "qwen3.pooling_type": int(gguf.PoolingType.LAST),
        "tokenizer.ggml.add_eos_token": True,
        "tokenizer.ggml.eos_token_id": 0,
    }
    return tiny_models.write_gguf(path, QWEN, metadata=metadata)


def write_qwen_judge(path: Path) -> Path:
    """As Qwen3-Reranker is published: a chat model, here with two more ordinary tokens."""
    tiny_models.write_folder(path, QWEN_JUDGE)
    spec = json.loads((path / "tokenizer.json").read_text())
    for added in spec["added_tokens"][-2:]:
        added["special"] = False
    write_json(path / "tokenizer.json", spec)
    return path


def write_qwen_judge_gguf(path: Path) -> Path:
    """The converter adds the output rows of the two answers."""
    weights = tiny_models.make_weights(QWEN_JUDGE)
    weights["cls.output.weight"] = weights["model.embed_tokens.weight"][-2:]
    kinds = [3] * 3 + [1] * (QWEN["vocab_size"] - 3) + [4] * 2
    metadata = {"qwen3.pooling_type": 4, "tokenizer.ggml.token_type": kinds}
    return tiny_models.write_gguf(path, QWEN_JUDGE, weights, metadata)
