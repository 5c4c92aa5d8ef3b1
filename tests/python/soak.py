#!/usr/bin/env python3
"""Keeps a server busy with clients that also cancel, stall, overflow its limits and send garbage.

It fails if the server dies, keeps a page, a descriptor or a thread, or grows; or if any answer
differs from the one that a fresh server gives to the same request alone.
"""

import argparse
import asyncio
import re
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import tiny_vision
from serving import Server, serve, wait_until
from soak_clients import Crowd, digest

CONTEXT = 1024  # it sizes the cache, which must soon be full
IDLE_SECONDS = 10
SAMPLES = 60
MOST_GROWTH = 1.05  # of the resident memory, from the run's middle third to its last


class Holdings(NamedTuple):
    descriptors: int
    threads: int
    cache_share: float
    sequences: float


def holdings(server: Server) -> Holdings:
    process = Path(f"/proc/{server.process.pid}")
    descriptors, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
    gauges = dict(re.findall(r"^vllm:(\w+)\{.*\} (\S+)$", server.scrape(), re.MULTILINE))
    sequences = float(gauges["num_requests_running"]) + float(gauges["num_requests_waiting"])
    time.sleep(0.05)  # for that connection to close
    return Holdings(descriptors, threads, float(gauges["kv_cache_usage_perc"]), sequences)


def resident_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) / 1024


async def watch_memory(server: Server, seconds: float) -> list[float]:
    samples = []
    for _ in range(SAMPLES):
        await asyncio.sleep(seconds / SAMPLES)
        samples.append(resident_mib(server))
    return samples


async def besiege(server: Server, crowd: Crowd, clients: int, seconds: float) -> list[float]:
    deadline = time.monotonic() + seconds
    visits = asyncio.gather(*(crowd.visit_until(deadline, number) for number in range(clients)))
    return (await asyncio.gather(watch_memory(server, seconds), visits))[0]


def compare_with_lone_answers(server: Server, crowd: Crowd) -> None:
    for (path, body), heard in crowd.answers.items():
        with closing(server.send(path, body)) as connection:
            assert heard == {digest(connection.getresponse().read())}, (path, body)


def soak(brisk: Path, model: Path, clients: int, seconds: float, idle: int, seed: int) -> Crowd:
    """Makes every check but that of the memory, whose samples it leaves in the crowd."""
    flags = ["-c", CONTEXT, "--timeout", idle, "--max-queue", clients // 4]
    with serve(brisk, model, *flags) as server:
        at_rest = holdings(server)
        crowd = Crowd(server.port, seed, idle)
        crowd.resident = asyncio.run(besiege(server, crowd, clients, seconds))
        wait_until(lambda: all(a <= b for a, b in zip(holdings(server), at_rest, strict=True)), 30)
        assert not re.findall(r"^.*(?:\b500\b:|failed).*$", server.log(), re.MULTILINE)
    with serve(brisk, model, "-c", CONTEXT, "--no-cache-prompt", "--spec", "off") as server:
        compare_with_lone_answers(server, crowd)
    return crowd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brisk", type=Path, help="the program")
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=900)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = tiny_vision.write_gguf(Path(folder), tiny_vision.MODELS["llava-1.6"])
        crowd = soak(args.brisk, model, args.clients, args.seconds, IDLE_SECONDS, args.seed)

    for outcome, count in sorted(crowd.outcomes.items()):
        print(f"{count:9,} {outcome}")
    print(f"{len(crowd.answers):9,} different requests, each answered as it is alone")
    print("Resident MiB:", *(f"{sample:.0f}" for sample in crowd.resident))
    third = SAMPLES // 3
    middle, last = (statistics.median(crowd.resident[at : at + third]) for at in (third, 2 * third))
    print(f"Median of the middle third {middle:.0f} MiB, and of the last {last:.0f} MiB")
    if last > middle * MOST_GROWTH:
        sys.exit("The memory is not flat")


if __name__ == "__main__":
    main()
