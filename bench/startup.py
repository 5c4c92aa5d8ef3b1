#!/usr/bin/env python3
"""Time a server from its start to its first token, and read its peak memory, beside llama-server.

Both run with their default flags and the file in the page cache. The table gives medians.
"""

import argparse
import json
import re
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

TIME_LIMIT_SECONDS = 300


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def gives_a_token(port: int) -> bool:
    # Random weights emit stray bytes and end tokens, which have the lowest ids.
    banned = dict.fromkeys(map(str, range(261)), -100)
    body = json.dumps({"prompt": "hello", "max_tokens": 1, "logit_bias": banned}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/completions", body, {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request, timeout=TIME_LIMIT_SECONDS) as reply:
            return bool(json.load(reply)["usage"]["completion_tokens"])
    except OSError:  # not listening yet, or still loading
        return False


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds to the first token, and the peak resident memory in MB."""
    port = free_port()
    start = time.monotonic()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--port", str(port)], stdout=quiet, stderr=quiet) as server:
        try:
            while not gives_a_token(port):
                if server.poll() is not None or time.monotonic() - start > TIME_LIMIT_SECONDS:
                    sys.exit(f"{' '.join(command)} gave no token")
                time.sleep(0.02)
            seconds = time.monotonic() - start
            status = Path(f"/proc/{server.pid}/status").read_text()
            return seconds, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        finally:
            server.kill()


def read_into_page_cache(model: Path) -> None:
    with model.open("rb", buffering=0) as file:
        while file.read(1 << 22):
            pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--llama", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    print(
        "| Model | brisk, s | llama-server, s | Ratio | File, MB | brisk, MB | llama-server, MB |"
    )
    print("|---" * 7 + "|")
    servers = [[args.brisk, "serve"], [str(args.llama / "llama-server")]]
    for model in args.models:
        runs: list[list[tuple[float, float]]] = [[], []]
        for _ in range(args.rounds):
            for server, results in zip(servers, runs, strict=True):
                read_into_page_cache(model)
                results.append(measure([*server, "-m", str(model)]))
        seconds = [statistics.median(run[0] for run in results) for results in runs]
        peaks = [max(run[1] for run in results) for results in runs]
        cells = [f"{value:.2f}" for value in (*seconds, seconds[0] / seconds[1])]
        cells += [f"{value:.0f}" for value in (model.stat().st_size / 1e6, *peaks)]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
