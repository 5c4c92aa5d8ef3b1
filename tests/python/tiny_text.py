"""The tiny models' tokens, as the `tokenizers` library gives them."""

import json

from tiny_models import TOKENS, byte_spellings, tokenizer_json
from tokenizers import Tokenizer

TOKENIZER = Tokenizer.from_str(json.dumps(tokenizer_json()))


def encode(text: str) -> list[int]:
    return list(TOKENIZER.encode(text).ids)


def token_of(byte: int) -> int:
    return TOKENS.index(byte_spellings()[byte])
