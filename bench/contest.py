"""Measuring several servers in turn, and printing the medians of the rounds."""

import argparse
import random
import shlex
import statistics
from collections.abc import Callable
from contextlib import nullcontext

from chat_client import Client
from servers import serving

Figures = dict[str, float | None]  # by heading; None if the server does not say


def contender(text: str) -> tuple[str, str]:
    name, _, server = text.partition("=")
    if not name or not server:
        raise argparse.ArgumentTypeError(f"{text!r} is neither NAME=COMMAND nor NAME=URL")
    return name, server


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "servers",
        nargs="+",
        type=contender,
        metavar="NAME=SERVER",
        help="a command, which is started afresh with --port in each round, or http://HOST:PORT",
    )
    parser.add_argument("--random-weights", action="store_true", help="ban ids 0 to 260")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--seed",
        type=int,
        default=random.getrandbits(32),
        help="picks the text; a server that stays up needs a new one each time (default: random)",
    )
    return parser


def median_cell(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return ""
    median = statistics.median(known)
    return f"{median:,.{(abs(median) < 100) + (abs(median) < 10)}f}"


def hold(args: argparse.Namespace, measure: Callable[[Client, random.Random], Figures]) -> None:
    """Each round has text of its own, which is the same for every server."""
    results: dict[str, list[Figures]] = {name: [] for name, _ in args.servers}
    for number in range(args.rounds):
        for name, server in args.servers:
            is_running = server.startswith("http://")
            with nullcontext(server) if is_running else serving(shlex.split(server)) as url:
                chooser = random.Random(f"{args.seed} {number}")
                results[name].append(measure(Client(url, args.random_weights), chooser))

    headings = list(next(iter(results.values()))[0])
    print(f"| Server | {' | '.join(headings)} |")
    print("|---" * (1 + len(headings)) + "|")
    for name, rounds in results.items():
        cells = [median_cell([each[heading] for each in rounds]) for heading in headings]
        print(f"| {name} | {' | '.join(cells)} |")
