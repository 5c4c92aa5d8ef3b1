#!/usr/bin/env python3
"""Check `brisk bench` against a stopwatch. The exit status is 1 if a figure is over 5% out.

Both time the same requests, since two runs can differ by more than that on a shared machine.
With --url, a plain client passes each request on to `brisk serve` and times the reply itself.
With a model, the stopwatch is read as each iteration's end appears in the log.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from servers import serving

TOLERANCE = 0.05
PROMPT_TOKENS, REPLY_TOKENS = 512, 128

Row = tuple[str, float, float]  # a figure's name, and its ms by the stopwatch and by bench


def bench(args: argparse.Namespace, *flags: object) -> tuple[float, Any]:
    """The mean ms of an iteration, as seen from outside, and the figures."""
    words = [args.brisk, "bench", "-m", args.model, "-n", args.iterations, "-v", "--json", *flags]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            list(map(str, words)), stdout=output, stderr=subprocess.PIPE
        ) as child:
            log = [(time.perf_counter(), line) for line in child.stderr or []]
        if child.returncode != 0:
            sys.exit(log[-1][1].decode())
        output.seek(0)
        figures = json.load(output)["loads"][0]
    ends = [when for when, line in log if line.endswith(b" is done\n")]
    return 1e3 * (ends[-1] - ends[0]) / args.iterations, figures


def relay_to(url: str, replies: list[list[float]]) -> HTTPServer:
    """For each reply, records the ms from its request to each chunk of text."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            stamped = []
            start = time.perf_counter()
            with urllib.request.urlopen(url + self.path, body) as reply:
                for line in reply:
                    stamped.append((1e3 * (time.perf_counter() - start), line))
                    self.wfile.write(line)
            chunks = [(ms, json.loads(line[6:])) for ms, line in stamped if line[:7] == b"data: {"]
            replies.append([ms for ms, chunk in chunks if any(c["text"] for c in chunk["choices"])])

    return HTTPServer(("127.0.0.1", 0), Relay)


def check_server(args: argparse.Namespace) -> Iterator[Row]:
    replies: list[list[float]] = []
    with serving([args.brisk, "serve", args.model]) as url, relay_to(url, replies) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        sizes = ["--prefill", PROMPT_TOKENS, "--decode", REPLY_TOKENS]
        _, figures = bench(args, "--url", f"127.0.0.1:{relay.server_port}", *sizes)
        relay.shutdown()
    first = statistics.mean(times[0] for times in replies[1:])
    later = statistics.mean(times[-1] - times[0] for times in replies[1:])
    yield "`--url`, first token", first, figures["first_token_ms"]
    yield "`--url`, second token", later / (REPLY_TOKENS - 1), figures["second_token_ms"]


def check_model(args: argparse.Namespace) -> Iterator[Row]:
    # The first token after a prompt of one token costs what a later token does.
    for name, prefill, decode in [("first", PROMPT_TOKENS, 1), ("second", 1, REPLY_TOKENS)]:
        iteration, figures = bench(args, "--prefill", prefill, "--decode", decode)
        yield f"MODEL, {name} token", iteration / decode, figures[f"{name}_token_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--iterations", type=int, default=20)
    args = parser.parse_args()

    rows = [*check_server(args), *check_model(args)]
    print("| Figure | Stopwatch, ms | bench, ms | Difference |\n|---|---|---|---|")
    for name, watched, reported in rows:
        print(f"| {name} | {watched:.2f} | {reported:.2f} | {reported / watched - 1:+.1%} |")
    sys.exit(any(abs(reported / watched - 1) > TOLERANCE for _, watched, reported in rows))


if __name__ == "__main__":
    main()
