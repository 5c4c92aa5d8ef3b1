#!/usr/bin/env python3
"""Measure `brisk serve` and llama-server with `brisk bench --url`, on conversations.

The servers take turns. In each round one starts afresh, and gets a warm-up and one timed iteration.
The table gives the medians of the rounds.
"""

import argparse
import json
import shlex
import statistics
from pathlib import Path

from programs import run
from servers import serving

COLUMNS = {
    "prompt_tokens": "Prompt tokens",
    "cached_tokens": "Cached",
    "first_token_ms": "First token, ms",
    "first_token_p50_ms": "p50",
    "first_token_p95_ms": "p95",
    "second_token_ms": "Second token, ms",
    "second_token_p99_ms": "p99",
    "output_tokens_per_second": "Output tokens/s",
}


def measure(args: argparse.Namespace, server: list[str], workload: str) -> dict[str, float]:
    flags = ["--workload", workload, "--streams", str(args.streams), "-n", "1", "--json"]
    with serving([*server, "-m", args.model]) as url:
        load = json.loads(run([args.brisk, "bench", "--url", url, *flags]).stdout)["loads"][0]
    return {key: load[key] for key in COLUMNS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--llama", type=Path, required=True, help="llama.cpp's programs")
    parser.add_argument("--llama-flags", default="-np 4 -c 16384")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--workloads", nargs="+", default=["chat", "agent"])
    parser.add_argument("--streams", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    servers = {
        "brisk": [args.brisk, "serve"],
        "llama-server": [str(args.llama / "llama-server"), *shlex.split(args.llama_flags)],
    }
    print(f"| Workload | Server | {' | '.join(COLUMNS.values())} |")
    print("|---" * (2 + len(COLUMNS)) + "|")
    for workload in args.workloads:
        rounds = [
            {name: measure(args, server, workload) for name, server in servers.items()}
            for _ in range(args.rounds)
        ]
        for name in servers:
            medians = [statistics.median(each[name][key] for each in rounds) for key in COLUMNS]
            cells = [f"{value:.{int(value < 100)}f}" for value in medians]
            print(f"| {workload} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
