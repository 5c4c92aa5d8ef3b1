"""The kinds of large request that scaling.py sends, each made to any size."""

import base64
import io
import json
import random
import string
from collections.abc import Callable
from typing import Any, NamedTuple

from chat_client import WORDS
from PIL import Image

Body = dict[str, Any]

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"


class Kind(NamedTuple):
    name: str
    usual: int
    unit: str
    body: Callable[[int], Body]
    path: str = CHAT
    model: str = "chat"


def prose(words: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(WORDS.split(), k=words))


def letters(count: int, seed: int = 0) -> str:
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=count))


def token_ids(count: int) -> list[int]:
    return random.Random(0).choices(range(10, 250), k=count)


def biases(count: int) -> list[list[int]]:
    return [[token, 0] for token in token_ids(count)]


def asking(content: object) -> Body:
    return {"messages": [{"role": "user", "content": content}]}


def turns(count: int) -> list[Body]:
    return [
        {"role": "assistant" if i % 2 else "user", "content": prose(20, i)}
        for i in range(count + 1)
    ]


def record(width: int) -> Body:
    properties = {f"field_{i}": {"type": "string"} for i in range(width)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def tools(count: int) -> Body:
    functions = [
        {"name": f"tool_{i}", "description": prose(40, i), "parameters": record(5), "strict": True}
        for i in range(count)
    ]
    return asking("Hi") | {"tools": [{"type": "function", "function": f} for f in functions]}


def tool_history(calls: int) -> Body:
    body = tools(1)
    for i in range(calls):
        function = {"name": "tool_0", "arguments": json.dumps({"field_0": prose(10, i)})}
        call = {"id": f"{i:09}", "type": "function", "function": function}
        body["messages"] += [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": prose(40, i)},
        ]
    return body


def held_to(schema: Body) -> Body:
    return asking("Hi") | {"json_schema": schema}


def images(count: int) -> Body:
    parts = []
    for i in range(count):
        file = io.BytesIO()
        Image.frombytes("RGB", (128, 128), random.Random(i).randbytes(3 << 14)).save(file, "PNG")
        url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return asking([*parts, {"type": "text", "text": prose(300)}])


def embedding_inputs(count: int) -> Body:
    """The last is too long, so all are tokenized and none is computed."""
    return {"input": [*(prose(40, i) for i in range(count)), prose(300)]}


def plain(key: str, make: Callable[[int], object], **more: object) -> Callable[[int], Body]:
    return lambda size: {key: make(size), **more}


KINDS = [
    Kind("Prose", 100_000, "words", lambda n: asking(prose(n))),
    Kind("One word", 400_000, "letters", lambda n: asking(letters(n))),
    Kind("Spaces", 400_000, "spaces", lambda n: asking(f"a{' ' * n}b")),
    Kind("Escapes", 100_000, "characters", lambda n: asking("é\n😀," * (n // 4))),
    Kind("Messages, chat", 2000, "messages", plain("messages", turns)),
    Kind("Messages, Responses", 2000, "messages", plain("input", turns), "/v1/responses"),
    Kind("Messages, Anthropic", 2000, "messages", plain("messages", turns), "/v1/messages"),
    Kind("Sliding chat", 2000, "messages", plain("messages", turns, truncation="auto")),
    Kind("Tool history", 500, "calls", tool_history),
    Kind("Tools", 100, "strict tools", tools),
    Kind("Wide schema", 200, "properties", lambda n: held_to(record(n))),
    Kind("Enum", 1000, "values", lambda n: held_to({"enum": [letters(12, i) for i in range(n)]})),
    Kind("JSON keys", 50_000, "keys", lambda n: asking("Hi") | {f"k{i}": i for i in range(n)}),
    Kind("Biases", 20_000, "tokens", lambda n: asking("Hi") | {"logit_bias": biases(n)}),
    Kind("Images", 5, "images", images, model="vision"),
    Kind("Token ids", 100_000, "tokens", plain("prompt", token_ids), COMPLETIONS),
    Kind("Raw prompt far over the context", 500_000, "words", plain("prompt", prose), COMPLETIONS),
    Kind("Embedding", 800, "inputs", embedding_inputs, "/v1/embeddings", "embedder"),
    Kind("/tokenize", 100_000, "words", plain("content", prose), "/tokenize"),
    Kind("/detokenize", 100_000, "tokens", plain("tokens", token_ids), "/detokenize"),
]
