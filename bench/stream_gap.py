#!/usr/bin/env python3
"""Time the longest gap in a running stream while a long prompt arrives, and the cost to the prompt.

The cost compares that prompt's first-token time with that of as much fresh text on an idle server.
The servers take turns, and the table gives the medians of the rounds.
"""

import argparse
import random
import statistics
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise

from chat_client import Client, Message, Reply, message
from contest import Figures, hold, make_parser

SHORT_WORDS = 32
LEAD_CHUNKS = 16  # that the stream gets before the prompt is sent
STREAM_TOKENS = 1500  # more than it lives to get


def interrupt(client: Client, short: Message, long: Message) -> tuple[Reply, Reply]:
    """The stream, up to its first chunk after the prompt is answered, and that answer."""
    stream = Reply()
    arrival: Future[Reply] | None = None
    with ThreadPoolExecutor(1) as pool:
        for chunk in client.chunks([short], STREAM_TOKENS):
            stream.take(chunk)
            if not arrival and len(stream.times) == LEAD_CHUNKS:
                arrival = pool.submit(client.ask, [long], 1)
            if arrival and arrival.done() and stream.times[-1] > arrival.result().times[0]:
                return stream, arrival.result()
    sys.exit(f"{client.url} ended the stream before it answered the prompt")


def measure(args: argparse.Namespace, client: Client, chooser: random.Random) -> Figures:
    def prompt(word_count: int) -> Message:
        return message("user", word_count, chooser)

    client.ask([prompt(SHORT_WORDS)], LEAD_CHUNKS)
    alone = client.ask([prompt(args.prefill)], 1)
    stream, beside = interrupt(client, prompt(SHORT_WORDS), prompt(args.prefill))
    gaps = [1e3 * (later - earlier) for earlier, later in pairwise(stream.times)]
    return {
        "Gap before, ms": statistics.median(gaps[: LEAD_CHUNKS - 1]),
        "Longest gap, ms": max(gaps[LEAD_CHUNKS - 1 :]),
        "Prompt tokens": beside.prompt_tokens,
        "First token alone, ms": alone.first_token_ms,
        "Beside the stream, ms": beside.first_token_ms,
        "Cost, %": 100 * (beside.first_token_ms / alone.first_token_ms - 1),
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--prefill", type=int, default=2000, help="words in the long prompt")
    args = parser.parse_args()
    hold(args, partial(measure, args))


if __name__ == "__main__":
    main()
