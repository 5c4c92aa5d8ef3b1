#!/usr/bin/env python3
"""Check the doctor's bandwidth probe against likwid-bench, and its predictions against real runs.

The tools take turns, so that a change in the machine's load falls on both. The tables give medians.
Exits with 1 if the bandwidths differ by over 15%, or a decode prediction misses by over 25%.
"""

import argparse
import json
import re
import statistics
import sys
from pathlib import Path
from typing import Any

from programs import run

BANDWIDTH_TOLERANCE = 0.15
DECODE_TOLERANCE = 0.25


def doctor(args: argparse.Namespace, *operands: str) -> Any:
    command = [args.brisk, "doctor", "--json", "--threads", str(args.threads), *operands]
    report = json.loads(run(command).stdout)
    for finding in report["findings"]:
        if finding["severity"] != "info":
            print(f"warning: {finding['message']}", file=sys.stderr)
    return report


def likwid_kernel() -> str:
    """Its loop of the widest loads that this CPU has."""
    flags = Path("/proc/cpuinfo").read_text().split()
    return "load_avx512" if "avx512f" in flags else "load_avx" if "avx" in flags else "load"


def likwid_bandwidth(threads: int) -> float:
    command = ["likwid-bench", "-t", likwid_kernel(), "-w", f"N:1GB:{threads}", "-i", "32"]
    return float(re.findall(r"MByte/s:\s*([\d.]+)", run(command).stdout)[0]) * 1e6


def compare_bandwidth(args: argparse.Namespace) -> bool:
    pairs = [
        (doctor(args)["memory"]["read_bytes_per_second"], likwid_bandwidth(args.threads))
        for _ in range(args.bandwidth_rounds)
    ]
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"| Threads | brisk, GB/s | likwid-bench {likwid_kernel()}, GB/s | Difference |")
    print("|---" * 4 + "|")
    print(
        f"| {args.threads} | {ours / 1e9:.1f} | {theirs / 1e9:.1f} | {ours / theirs - 1:+.0%} |\n"
    )
    return bool(abs(ours / theirs - 1) <= BANDWIDTH_TOLERANCE)


def compare_model(args: argparse.Namespace, model: Path) -> bool:
    runs = [doctor(args, str(model))["model"] for _ in range(args.rounds)]
    cells, misses = [model.stem], {}
    for phase in ("decode", "prefill"):
        predicted, measured = (
            statistics.median(run[phase][f"{side}_tokens_per_second"] for run in runs)
            for side in ("predicted", "measured")
        )
        misses[phase] = predicted / measured - 1
        cells += [f"{predicted:.1f}", f"{measured:.1f}", f"{misses[phase]:+.0%}"]
    print(f"| {' | '.join(cells)} |", flush=True)
    return bool(abs(misses["decode"]) <= DECODE_TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="for each model")
    parser.add_argument("--bandwidth-rounds", type=int, default=21, help="0 skips that check")
    args = parser.parse_args()

    agreed = [compare_bandwidth(args)] if args.bandwidth_rounds else []
    if args.models:
        print(
            "| Model | Decode, predicted | Measured | Miss | Prefill, predicted | Measured | Miss |"
        )
        print("|---" * 7 + "|")
        agreed += [compare_model(args, model) for model in args.models]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
