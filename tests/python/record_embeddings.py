"""Records what sentence-transformers gives, so that the tests need no PyTorch.

Run it, with sentence-transformers installed, after changing tiny_embedding.py:

    python tests/python/record_embeddings.py
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tiny_embedding as tiny
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from tiny_embedding import LONG_QUERY, LONG_TEXT, QUERY, TEXTS
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]

# From the model card of Qwen3-Reranker.
JUDGE_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    'the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
    "<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that "
    "answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def embed(model: Path | str) -> Any:
    """The last text is cut where it is too long."""
    return SentenceTransformer(str(model), device="cpu").encode([*TEXTS, LONG_TEXT])


def rerank(model: Path | str) -> Any:
    pairs = [(QUERY, text) for text in [*TEXTS, LONG_TEXT]]
    pairs += [(LONG_QUERY, text) for text in [TEXTS[0], LONG_TEXT]]
    return CrossEncoder(str(model), device="cpu").predict(pairs)


def judge(folder: Path) -> Any:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompts = [tokenizer.encode(JUDGE_PROMPT.format(QUERY, text)).ids for text in TEXTS]
    with torch.no_grad():
        answers = [model(torch.tensor([ids])).logits[0, -1, -2:] for ids in prompts]
    return torch.stack(answers).softmax(1)[:, 0].numpy()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        qwen_mean = tiny.write_qwen(folder / "qwen-mean")
        tiny.write_modules(qwen_mean, tiny.QWEN["hidden_size"], "mean_tokens")
        recorded = {
            "bert-mean": embed(tiny.write_bert(folder / "mean")),
            "bert-cls": embed(tiny.write_bert(folder / "cls", "cls_token")),
            "bert-rank": rerank(tiny.write_bert(folder / "rank", None)),
            "qwen-last": embed(tiny.write_qwen(folder / "qwen")),
            "qwen-mean": embed(qwen_mean),
            "qwen-rank": judge(tiny.write_qwen_judge(folder / "judge")),
            "real-mean": embed(tiny.REAL_EMBEDDER).astype(np.float16),
            "real-rank": rerank(tiny.REAL_RERANKER),
        }
    np.savez_compressed(ROOT / "tests/data/embeddings.npz", **recorded)


if __name__ == "__main__":
    main()
