#!/usr/bin/env python3
"""Time the first token of each turn of a chat that outgrows its context many times over.

Each kind of client gets a server of its own. Times are the client's, as medians over a range of
turns. The last column is the most that any turn computed beyond its new tokens.
"""

import argparse
import json
import operator
import random
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

Messages = list[dict[str, str]]

# Each client's "truncation", and whether it drops old turns itself.
CLIENTS = {
    "resends all": ("auto", False),
    "drops turns": ("auto", True),
    "drops turns, no sliding": ("disabled", True),
}
SYSTEM = "You are a patient teacher. Answer each question in one plain sentence, without lists."
QUESTIONS = ["Tell me one fact about {}.", "Why do people study {}?", "What is odd about {}?"]
TOPICS = ["rivers", "the moon", "old bridges", "bees", "volcanoes", "chess", "glass", "whales"]
REPLY_TOKENS = 16
RANGES = 5


@dataclass
class Turn:
    seconds: float
    computed: int
    new: int


@contextmanager
def serve(command: list[str]) -> Iterator[str]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline() if server.stdout else ""
            if not line.startswith("Listening on "):
                sys.exit(f"{' '.join(command)} did not start")
            yield line.split()[-1]
        finally:
            server.terminate()


def post(url: str, **body: Any) -> Any:
    return urllib.request.urlopen(url, json.dumps(body).encode())


def tokenize(url: str, messages: Messages) -> Any:
    with post(f"{url}/apply-template", messages=messages) as reply:
        prompt = json.load(reply)["prompt"]
    with post(f"{url}/tokenize", content=prompt, add_special=True) as reply:
        return json.load(reply)["tokens"]


def ask(url: str, messages: Messages, truncation: str) -> tuple[float, list[Any]]:
    """Seconds to the first chunk, which brisk sends with the first token, and all the chunks."""
    fields = {"max_tokens": REPLY_TOKENS, "seed": 1, "logprobs": True, "truncation": truncation}
    start = time.monotonic()
    with post(f"{url}/v1/chat/completions", messages=messages, stream=True, **fields) as reply:
        events = [(time.monotonic(), line) for line in reply if line.startswith(b"data: {")]
    return events[0][0] - start, [json.loads(line.removeprefix(b"data: ")) for _, line in events]


def converse(url: str, context: int, truncation: str, trims: bool) -> Iterator[Turn]:
    chooser = random.Random(1)
    messages = [{"role": "system", "content": SYSTEM}]
    known: list[int] = []  # the last prompt, and its reply as it was generated
    while True:
        question = chooser.choice(QUESTIONS).format(chooser.choice(TOPICS))
        messages.append({"role": "user", "content": question})
        tokens = tokenize(url, messages)
        new = len(tokens) - sum(takewhile(bool, map(operator.eq, tokens, known)))
        while trims and len(tokens) + REPLY_TOKENS > context:
            del messages[1:3]
            tokens = tokenize(url, messages)
        seconds, chunks = ask(url, messages, truncation)
        parts = [chunk["choices"][0] for chunk in chunks]
        text = "".join(part["delta"].get("content", "") for part in parts)
        messages.append({"role": "assistant", "content": text})
        known = tokens + [t["id"] for p in parts if p["logprobs"] for t in p["logprobs"]["content"]]
        yield Turn(seconds, chunks[-1]["context_usage"]["computed_tokens"], new)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to brisk serve.")
    parser.add_argument("model")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--context", type=int, default=512)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--client", choices=CLIENTS, action="append", help="default: each")
    args, flags = parser.parse_known_args()

    size = -(-args.turns // RANGES)
    starts = range(0, args.turns, size)
    heads = [f"{start + 1}-{min(start + size, args.turns)}, ms" for start in starts]
    print(f"| Client | Turns {' | '.join(heads)} | Computed a turn | Most beyond new |")
    print("|---" * (len(heads) + 3) + "|")
    command = [args.brisk, "serve", args.model, "-q", "--port", "0", "-c", str(args.context)]
    for client in args.client or CLIENTS:
        with serve(command + flags) as url:
            chat = converse(url, args.context, *CLIENTS[client])
            turns = [next(chat) for _ in range(args.turns)]
        cells = [statistics.median(t.seconds for t in turns[at : at + size]) * 1e3 for at in starts]
        cells += [statistics.median(turn.computed for turn in turns)]
        cells += [max(turn.computed - turn.new for turn in turns)]
        print(f"| {client} | {' | '.join(f'{cell:.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
