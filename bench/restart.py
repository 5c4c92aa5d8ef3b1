#!/usr/bin/env python3
"""Time a prompt's first token cold, and again from --cache-dir after a restart.

Each restart is timed with the saved files still in the system's page cache, and with them dropped
from it. The replies must be identical, log-probabilities included. The table gives medians.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple


class Life(NamedTuple):
    seconds: float  # from sending the prompt to its first token
    cached_tokens: int
    reply: Any


def complete(url: str, prompt: list[int], tokens: int) -> Any:
    body = {"prompt": prompt, "max_tokens": tokens, "seed": 1, "logprobs": 5, "ignore_eos": True}
    request = urllib.request.Request(
        f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def live_once(command: list[str], prompt: list[int]) -> Life:
    """Starts a server, whose first request is the one timed, and stops it."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            line = server.stdout.readline() if server.stdout else ""
            if not line.startswith("Listening on "):
                sys.exit(f"{' '.join(command)} did not start")
            url = line.split()[-1]
            start = time.monotonic()
            first = complete(url, prompt, 1)
            seconds = time.monotonic() - start
            reply = first["choices"], complete(url, prompt, 16)["choices"]
            return Life(seconds, first["usage"]["prompt_tokens_details"]["cached_tokens"], reply)
        finally:
            server.terminate()


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.rglob("*.kv"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(args: argparse.Namespace, model: Path, length: int) -> list[str]:
    prompt = random.Random(length).choices(range(300, 30000), k=length)
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        command = [args.brisk, "serve", str(model), "--port", "0", "--cache-dir", folder]
        cold = live_once(command, prompt)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*.kv"))
        cells = [model.stem, str(length), f"{size / 1e6:.0f}", f"{cold.seconds:.2f}"]
        for dropped in False, True:
            lives = []
            for _ in range(args.rounds):
                if dropped:
                    drop_from_page_cache(Path(folder))
                lives.append(live_once(command, prompt))
            if any(life.reply != cold.reply for life in lives):
                sys.exit(f"{model} replied differently after a restart")
            seconds = statistics.median(life.seconds for life in lives)
            cells += [f"{seconds:.3f}", f"{cold.seconds / seconds:.0f}"]
        return [*cells, str(length - lives[0].cached_tokens)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--lengths", nargs="+", type=int, default=[3983, 4000, 4031])
    parser.add_argument("--rounds", type=int, default=3, help="of each kind of restart")
    parser.add_argument("--dir", default=".", help="a folder on the disk to measure")
    args = parser.parse_args()

    print(
        "| Model | Tokens | Saved, MB | Cold, s | Page cache, s | Ratio | Disk, s | Ratio ", end=""
    )
    print("| Computed |")
    print("|---" * 9 + "|")
    for model in args.models:
        for length in args.lengths:
            print(f"| {' | '.join(measure(args, model, length))} |", flush=True)


if __name__ == "__main__":
    main()
