#!/usr/bin/env python3
"""Time brisk beside llama.cpp and ik_llama.cpp, and print the table of ratios.

The contenders take turns within each round. A ratio is brisk's speed over the best peer's in the
same round, and the table gives the medians over the rounds. Run nothing else meanwhile.
"""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from programs import run


class Load(NamedTuple):
    """Each of `streams` sequences takes a prompt, and then they decode together."""

    prompt: int
    decode: int
    streams: int

    def __str__(self) -> str:
        return f"{self.prompt},{self.decode},{self.streams}"


class Speed(NamedTuple):
    """Tokens a second, over all streams."""

    prefill: float
    decode: float


@dataclass(frozen=True)
class Peer:
    name: str
    programs: Path
    flags: tuple[str, ...] = ()

    def time(self, model: Path, load: Load, threads: int) -> Speed:
        context = (load.prompt + load.decode) * load.streams + 256
        command = [str(self.programs / "llama-batched-bench"), "-m", str(model), *self.flags]
        command += ["-t", str(threads), "-tb", str(threads), "-c", str(context)]
        # The first of the two rows is a short one that warms the peer up, as brisk's driver does.
        command += ["-npp", f"16,{load.prompt}", "-ntg", str(load.decode)]
        command += ["-npl", str(load.streams)]
        printed = run(command)
        lines = (printed.stdout + printed.stderr).splitlines()
        rows = [line.split("|") for line in lines if line.startswith("|")]
        cells = dict(zip((name.strip() for name in rows[0]), rows[-1], strict=True))
        return Speed(float(cells["S_PP t/s"]), float(cells["S_TG t/s"]))


def time_brisk(args: argparse.Namespace, model: Path, load: Load) -> tuple[Speed, float | None]:
    """The speed and, for one stream, the share of the memory bandwidth that decoding used."""
    probe = ["bandwidth"] if args.bandwidth and load.streams == 1 else []
    command = [args.speed, str(model), str(args.threads), args.kernels, "1", str(load), *probe]
    timed, *probed = (json.loads(line) for line in run(command).stdout.splitlines())
    read_rate = timed["weight_bytes"] * timed["decode"]
    share = read_rate / probed[0]["bytes_per_second"] if probed else None
    return Speed(timed["prefill"], timed["decode"]), share


def compare(args: argparse.Namespace, peers: list[Peer], model: Path, load: Load) -> None:
    speeds: dict[str, list[Speed]] = defaultdict(list)
    shares = []
    for round_number in range(args.rounds):
        turns: list[Peer | None] = [None, *peers]
        for peer in turns[::-1] if round_number % 2 else turns:
            if peer:
                speeds[peer.name].append(peer.time(model, load, args.threads))
                continue
            speed, share = time_brisk(args, model, load)
            speeds["brisk"].append(speed)
            shares += [share] if share else []

    cells = [model.stem, str(load)]
    for phase in range(len(Speed._fields)):
        rounds = {name: [speed[phase] for speed in runs] for name, runs in speeds.items()}
        medians = {name: statistics.median(runs) for name, runs in rounds.items()}
        best = max((peer.name for peer in peers), key=medians.__getitem__)
        ratios = [ours / theirs for ours, theirs in zip(rounds["brisk"], rounds[best], strict=True)]
        cells += [f"{medians['brisk']:.1f}", f"{medians[best]:.1f} {best}"]
        cells += [f"{statistics.median(ratios):.2f}x"]
        print(model.stem, load, Speed._fields[phase], rounds, file=sys.stderr)
    cells.append(f"{statistics.median(shares):.0%}" if shares else "")
    print("| " + " | ".join(cells) + " |", flush=True)


def parse_load(text: str) -> Load:
    try:
        return Load(*map(int, text.split(",")))
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError(f"{text!r} is not PROMPT,DECODE,STREAMS") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--llama", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's programs")
    parser.add_argument("--speed", default="build/speed", help="brisk's timing driver")
    parser.add_argument("--load", type=parse_load, action="append", help="PROMPT,DECODE,STREAMS")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--bandwidth", action="store_true", help="measure memory's read speed too")
    args = parser.parse_args()
    peers = [Peer("llama.cpp", args.llama)] if args.llama else []
    peers += [Peer("ik", args.ik), Peer("ik -rtr", args.ik, ("-rtr",))] if args.ik else []
    if not peers:
        parser.error("name a peer with --llama or --ik")

    columns = ["Model", "Load", "Prefill", "Best peer", "Ratio", "Decode", "Best peer", "Ratio"]
    print("| " + " | ".join([*columns, "Of bandwidth"]) + " |\n" + "|---" * 9 + "|", flush=True)
    for model in args.models:
        for load in args.load or [Load(256, 32, 1)]:
            compare(args, peers, model, load)


if __name__ == "__main__":
    main()
