#!/usr/bin/env python3
"""Show how the server's CPU time and memory grow when a large request is made ten times larger.

The context is tiny, so most prompts are parsed, rendered and tokenized in full and then refused,
and the model's own arithmetic stays out of the figures. Each request gets a new server, since
caches and freed memory would hide its cost. The table gives the least of the rounds.
"""

import argparse
import json
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

from large_requests import CHAT, KINDS, Body, Kind, asking
from server_cpu import cpu_seconds
from servers import Server, started

CONTEXT = 256
GROWTH = 10


def post(server: Server, path: str, data: bytes) -> None:
    request = urllib.request.Request(server.url + path, data, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=600) as response:
            response.read()
    except urllib.error.HTTPError as refusal:
        message = json.load(refusal)["error"]["message"]
        if "maximum context length" not in message and "prompt is too long" not in message:
            sys.exit(f"{path} refused the request: {message}")


def encode(body: Body) -> bytes:
    return json.dumps(body | {"max_tokens": 1}).encode()


def peak_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def measure(command: list[str], kind: Kind, data: bytes) -> tuple[float, float]:
    """Milliseconds of CPU time, and the megabytes by which the peak rose."""
    with started(command) as server:
        if kind.model == "embedder":
            post(server, kind.path, encode({"input": "Hi"}))
        else:
            post(server, CHAT, encode(asking("Hi")))
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # forgets the peak so far
        seconds, megabytes = cpu_seconds(server), peak_megabytes(server)
        post(server, kind.path, data)
        return 1e3 * (cpu_seconds(server) - seconds), peak_megabytes(server) - megabytes


def row(command: list[str], kind: Kind, rounds: int) -> str:
    bodies = [encode(kind.body(size)) for size in (kind.usual, GROWTH * kind.usual)]
    cells = [kind.name, f"{kind.usual:,} {kind.unit}", f"{len(bodies[1]) / 1e6:.1f}"]
    usual, large = (
        [min(figures) for figures in zip(*runs, strict=True)]
        for runs in ([measure(command, kind, data) for _ in range(rounds)] for data in bodies)
    )
    for before, after in zip(usual, large, strict=True):
        cells += [f"{before:.1f}", f"{after:.1f}", f"{after / before:.1f}" if before > 0.1 else ""]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a small chat model")
    parser.add_argument("--vision", help="a small model that sees; without one, no images are sent")
    parser.add_argument("--chat-template-file", help="in place of the chat model's own")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="the kinds whose names have this in them")
    args = parser.parse_args()
    template = ["--chat-template-file", args.chat_template_file] if args.chat_template_file else []
    models = {
        "chat": [args.model, *template],
        "embedder": [args.model, "--embeddings"],
        "vision": [args.vision] if args.vision else [],
    }

    print(
        "| Request | Usual size | Body at ten times, MB | CPU, ms | At ten times | Ratio "
        "| Memory, MB | At ten times | Ratio |"
    )
    print("|---" * 9 + "|")
    for kind in KINDS:
        if args.only in kind.name and models[kind.model]:
            command = [args.brisk, "serve", *models[kind.model], "-t", "1", "-c", str(CONTEXT)]
            print(row(command, kind, args.rounds), flush=True)


if __name__ == "__main__":
    main()
