#!/usr/bin/env python3
"""Put servers through an agent's load: many short turns over one long system prompt, from cold.

The clients start together, and each resends its history with the server's own replies. Before them
comes a small warm-up on other text. The servers take turns, and the table gives the medians of the
rounds. Counts of tokens are totals; those computed are the prompts' tokens that were not cached.
"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from chat_client import Client, Message, Reply, message
from contest import Figures, hold, make_parser

WARM_UP_WORDS = 16


def converse(client: Client, system: Message, tokens: int, questions: list[Message]) -> list[Reply]:
    history, replies = [system], []
    for question in questions:
        replies.append(client.ask([*history, question], tokens))
        history += [question, {"role": "assistant", "content": replies[-1].text}]
    return replies


def run_load(
    args: argparse.Namespace, client: Client, chooser: random.Random, depth: int, turns: int
) -> list[list[Reply]]:
    system = message("system", depth, chooser)
    scripts = [
        [message("user", args.prefill, chooser) for _ in range(turns)] for _ in range(args.clients)
    ]
    with ThreadPoolExecutor(args.clients) as pool:
        return list(pool.map(partial(converse, client, system, args.decode), scripts))


def measure(args: argparse.Namespace, client: Client, chooser: random.Random) -> Figures:
    run_load(args, client, chooser, WARM_UP_WORDS, 1)
    start = time.perf_counter()
    chats = run_load(args, client, chooser, args.depth, args.turns)
    seconds = time.perf_counter() - start

    replies = [reply for chat in chats for reply in chat]
    later = [reply.first_token_ms for chat in chats for reply in chat[1:]]
    prompt_tokens = sum(reply.prompt_tokens for reply in replies)
    cached = [reply.cached_tokens for reply in replies if reply.cached_tokens is not None]
    return {
        "Turns/s": len(replies) / seconds,
        "First token of turn 1, ms": statistics.median(chat[0].first_token_ms for chat in chats),
        "Of later turns, ms": statistics.median(later) if later else None,
        "Prompt tokens": prompt_tokens,
        "Computed": prompt_tokens - sum(cached) if cached else None,
    }


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--depth", type=int, default=1000, help="words in the system prompt")
    parser.add_argument("--prefill", type=int, default=40, help="new words in each turn")
    parser.add_argument("--decode", type=int, default=16, help="tokens in each reply")
    args = parser.parse_args()
    hold(args, partial(measure, args))


if __name__ == "__main__":
    main()
