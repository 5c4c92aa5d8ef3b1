"""Well-formed requests of every kind, each a function of a number."""

import base64
import io
import json
import random
from functools import lru_cache
from typing import Any

from dialects import CHAT_TOOL, WEATHER
from PIL import Image
from serving import CHAT, COMPLETIONS, NATIVE

# Encoded images are kept in up to 512 MiB, which would still be filling when the soak ends.
PICTURES = 200

Request = tuple[str, bytes]  # a path and a body
WORDS = [
    "the",
    "rain",
    "in",
    "Zürich",
    "or",
    "there",
    "at",
    "ten",
    "雨",
    "🌧",
    "again",
    "<|im_end|>",
]


def prose(chooser: random.Random, most_words: int) -> str:
    return " ".join(chooser.choices(WORDS, k=chooser.randint(1, most_words)))


def picture(chooser: random.Random) -> dict[str, Any]:
    file = io.BytesIO()
    pixels = Image.frombytes(
        "RGB", (8, 8), random.Random(chooser.randrange(PICTURES)).randbytes(192)
    )
    pixels.save(file, chooser.choice(["PNG", "JPEG", "WEBP"]))
    return {"type": "image_url", "image_url": base64.b64encode(file.getvalue()).decode()}


def kinds(chooser: random.Random) -> list[tuple[str, dict[str, Any]]]:
    opening = prose(random.Random(chooser.randrange(8)), 25)  # so that prefixes are shared
    text = f"{opening} {prose(chooser, 12)}"
    chat = [{"role": "user", "content": text}]
    schema = {"properties": {prose(chooser, 3): WEATHER, "n": {"maximum": chooser.random()}}}
    forced = {"tools": [CHAT_TOOL], "tool_choice": "required"}
    return [
        (CHAT, {"messages": chat, "logprobs": True, "top_logprobs": 2}),
        (CHAT, {"messages": chat, "n": 3, "stop": ["a", "zz"]}),
        (CHAT, {"messages": chat, "json_schema": schema}),
        (CHAT, {"messages": chat} | forced),
        (CHAT, {"messages": [{"role": "user", "content": [picture(chooser)]}], "logprobs": True}),
        (COMPLETIONS, {"prompt": [text, opening], "logprobs": 1, "cache_salt": prose(chooser, 2)}),
        (NATIVE, {"prompt": text, "n_probs": 1, "temperature": 0}),
        ("/v1/messages", {"messages": chat}),
        ("/v1/responses", {"input": text}),
    ]


@lru_cache(maxsize=4096)
def well_formed(number: int) -> Request:
    chooser = random.Random(number)
    path, fields = chooser.choice(kinds(chooser))
    length = "max_output_tokens" if path == "/v1/responses" else "max_tokens"
    fields |= {length: chooser.randint(1, 40), "seed": number, "stream": chooser.random() < 0.5}
    return path, json.dumps(fields).encode()


def torrent(number: int) -> Request:
    """Its reply is more than a socket holds."""
    fields = {"prompt": f"Number {number}", "n": 16, "logprobs": 20, "max_tokens": 500}
    settings = {"ignore_eos": True, "seed": number, "stream": True}
    return COMPLETIONS, json.dumps(fields | settings).encode()
