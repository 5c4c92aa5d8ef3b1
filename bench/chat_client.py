"""Streaming a chat completion from any OpenAI-compatible server, and timing its chunks."""

import json
import random
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, str]

# Each is one token, even in the made-up vocabulary of a model with random weights.
WORDS = """
    act add age air all and arm art bad bag bed big box boy car cat cup cut day dog dry ear egg end
    eye far few fly fun gas hat hot ice job key law leg lot low map new oil old one pay red run sea
    set sky sun tax tea the top toy try two use war way web wet win yes
"""
TIME_LIMIT_SECONDS = 600


def message(role: str, word_count: int, chooser: random.Random) -> Message:
    return {"role": role, "content": " ".join(chooser.choices(WORDS.split(), k=word_count))}


@dataclass
class Reply:
    sent: float = field(default_factory=time.perf_counter)
    times: list[float] = field(default_factory=list)  # of the chunks that have text
    text: str = ""
    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int | None = None  # if the server says

    @property
    def first_token_ms(self) -> float:
        return 1e3 * (self.times[0] - self.sent)

    def take(self, chunk: Any) -> None:
        for choice in chunk["choices"]:
            if text := choice["delta"].get("content"):
                self.times.append(time.perf_counter())
                self.text += text
        if usage := chunk.get("usage"):
            self.prompt_tokens = usage["prompt_tokens"]
            self.output_tokens = usage["completion_tokens"]
            self.cached_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")


class Client:
    """Its replies are greedy and ignore end tokens, so every server does the same work."""

    def __init__(self, url: str, random_weights: bool) -> None:
        self.url = url
        with urllib.request.urlopen(f"{url}/v1/models", timeout=TIME_LIMIT_SECONDS) as listing:
            model = json.load(listing)["data"][0]["id"]
        self.fields = {"model": model, "temperature": 0, "ignore_eos": True, "stream": True}
        self.fields["stream_options"] = {"include_usage": True}
        if random_weights:  # they emit stray bytes and end tokens, which have the lowest ids
            self.fields["logit_bias"] = dict.fromkeys(map(str, range(261)), -100)

    def chunks(self, messages: list[Message], tokens: int) -> Iterator[Any]:
        """Closing the iterator hangs up."""
        body = json.dumps({**self.fields, "messages": messages, "max_tokens": tokens}).encode()
        request = urllib.request.Request(
            f"{self.url}/v1/chat/completions", body, {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.urlopen(request, timeout=TIME_LIMIT_SECONDS) as stream:
                for line in stream:
                    if line.startswith(b"data: {"):
                        chunk = json.loads(line.removeprefix(b"data: "))
                        if "error" in chunk:
                            sys.exit(f"{self.url} failed: {chunk['error']}")
                        yield chunk
        except urllib.error.HTTPError as refusal:
            sys.exit(f"{self.url} answered {refusal.code}: {refusal.read().decode()}")

    def ask(self, messages: list[Message], tokens: int) -> Reply:
        reply = Reply()
        for chunk in self.chunks(messages, tokens):
            reply.take(chunk)
        if reply.output_tokens != tokens:
            sys.exit(f"{self.url} gave {reply.output_tokens} tokens in place of {tokens}")
        if not reply.times:
            sys.exit(f"{self.url} gave no text")
        return reply
