#!/usr/bin/env python3
"""Compare the CPU time that `brisk serve` and llama-server spend on each streamed token.

Use a model of the `tiny` shape, whose arithmetic is slight. The time is the whole process's, user
and system, from Linux's clock for it. Both servers stay up and take turns, and the table gives the
medians of the rounds. Every request has its own short prompt, and the same sampling settings.
"""

import argparse
import ctypes
import json
import shlex
import statistics
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from servers import Server, started

PROMPT_TOKENS = 8
FIRST_WORD = 261  # random weights would otherwise emit stray bytes and end tokens
SETTINGS = {
    "stream": True,
    "stream_options": {"include_usage": True},
    "temperature": 0.8,
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "logit_bias": {str(token): -100 for token in range(FIRST_WORD)},
}
serial_numbers = count()


def cpu_seconds(server: Server) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(server.pid, ctypes.byref(clock)) != 0:
        sys.exit("cannot read the server's CPU time")
    return time.clock_gettime(clock.value)


def stream_reply(server: Server, tokens: int) -> None:
    prompt = [FIRST_WORD + next(serial_numbers) % 500] * PROMPT_TOKENS
    body = json.dumps(SETTINGS | {"prompt": prompt, "max_tokens": tokens}).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{server.url}/v1/completions", body, headers)
    with urllib.request.urlopen(request, timeout=600) as response:
        last_event = response.read().split(b"\n\ndata: ")[-2]
    if json.loads(last_event)["usage"]["completion_tokens"] != tokens:
        sys.exit(f"a reply stopped short of {tokens} tokens")


def microseconds_a_token(server: Server, streams: int, requests: int, tokens: int) -> float:
    before = cpu_seconds(server)
    with ThreadPoolExecutor(streams) as clients:
        list(clients.map(stream_reply, [server] * requests, [tokens] * requests))
    return 1e6 * (cpu_seconds(server) - before) / (requests * tokens)


def measure(args: argparse.Namespace, threads: int, streams: int) -> list[float]:
    """Gives brisk's figure and the peer's."""
    context = 2 * args.tokens
    common = ["-m", args.model, *(["-t", str(threads)] if threads else [])]
    slots = ["-np", str(streams), "-c", str(streams * context)]
    commands = [
        [args.brisk, "serve", *common, "--spec", "off", "-c", str(context)],
        [str(args.llama / "llama-server"), *common, *slots, *shlex.split(args.llama_flags)],
    ]
    requests = max(streams, args.requests)
    with ExitStack() as stack:
        servers = [stack.enter_context(started(command)) for command in commands]
        for server in servers:
            microseconds_a_token(server, streams, streams, 8)
        rounds = [
            [microseconds_a_token(server, streams, requests, args.tokens) for server in servers]
            for _ in range(args.rounds)
        ]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--llama", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--llama-flags", default="")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--threads", type=int, nargs="+", default=[0, 1], help="0 for the default")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--tokens", type=int, default=128, help="in each reply")
    parser.add_argument("--requests", type=int, default=16, help="the fewest in a round")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    print("| Threads | Streams | brisk, microseconds a token | llama-server | Ratio |")
    print("|---" * 5 + "|")
    for threads in args.threads:
        for streams in args.streams:
            ours, theirs = measure(args, threads, streams)
            cells = f"{ours:.0f} | {theirs:.0f} | {ours / theirs:.2f}"
            print(f"| {threads or 'default'} | {streams} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
