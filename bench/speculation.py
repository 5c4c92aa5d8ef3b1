#!/usr/bin/env python3
"""Measure what speculation gains or costs, on a real chat model.

One server answers each prompt greedily with drafts and without, in alternation and under a fresh
salt each time, so that no reply is drafted from an earlier copy of itself. The table gives the
median ratio of the decoding speeds, and the replies are checked to be the same.
"""

import argparse
import json
import secrets
import shlex
import statistics
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from servers import serving

PASSAGE = (
    "The harbour office opens at seven, an hour before the first ferry. Passengers with bicycles "
    "should wait by the red gate until a member of the crew waves them aboard. In rough weather "
    "the crossing to the outer island is cancelled, and tickets remain valid for the next three "
    "days. Dogs travel free, but must stay on the lower deck. The cafe sells tea, soup and "
    "sandwiches, and closes ten minutes before arrival. Lost property is kept at the harbour "
    "office for one month, after which it is given to the lifeboat station's spring sale."
)
CODE = """def summarise(orders, tax_rate):
    total = 0
    by_customer = {}
    for order in orders:
        price = order["quantity"] * order["unit_price"]
        if order.get("discount"):
            price = price * (1 - order["discount"])
        total += price
        name = order["customer"]
        by_customer[name] = by_customer.get(name, 0) + price
    best = max(by_customer, key=by_customer.get)
    return {"total": total * (1 + tax_rate), "best_customer": best}
"""
SUBJECTS = [
    "a lighthouse keeper",
    "why leaves change colour",
    "a lost violin",
    "how bread rises",
    "life on Mars",
    "the Roman roads",
    "a stubborn goat",
    "how bees talk",
    "a night train",
    "volcanoes",
    "an old map",
    "the first telephone",
    "a chess match",
    "desert plants",
    "a winter market",
    "the deep sea",
]
PROSE = [f"Write three paragraphs about {subject}." for subject in SUBJECTS]
# Each work is some groups of prompts, and a group is sent at once.
WORKS = {
    "quoting": [[f"Repeat the following text exactly, word for word.\n\n{PASSAGE}"]],
    "editing": [[f"Rename the function to report, and show all of it.\n\n```python\n{CODE}```"]],
    "prose": [[prompt] for prompt in PROSE[:4]],
    "16 streams": [PROSE],
}


def ask(url: str, prompt: str, settings: dict[str, Any]) -> Any:
    body = {"messages": [{"role": "user", "content": prompt}], "cache_salt": secrets.token_hex(8)}
    data = json.dumps(body | settings).encode()
    with urllib.request.urlopen(f"{url}/v1/chat/completions", data) as reply:
        return json.load(reply)


def run_group(url: str, prompts: list[str], settings: dict[str, Any]) -> list[Any]:
    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(lambda prompt: ask(url, prompt, settings), prompts))


def total(replies: list[Any], name: str) -> float:
    return float(sum(reply["timings"].get(name, 0) for reply in replies))


def measure(url: str, work: str, args: argparse.Namespace) -> str:
    settings = {"temperature": args.temperature, "seed": 1, "max_tokens": args.tokens}
    ratios, drafted = [], []
    for turn, group in enumerate(group for group in WORKS[work] for _ in range(args.rounds)):
        order = [-1, 0] if turn % 2 else [0, -1]
        runs = {n: run_group(url, group, settings | {"speculative.n_max": n}) for n in order}
        if [reply["choices"] for reply in runs[0]] != [reply["choices"] for reply in runs[-1]]:
            sys.exit(f"speculation changed a reply in {work}")
        ratios.append(total(runs[0], "predicted_ms") / total(runs[-1], "predicted_ms"))
        drafted += runs[-1]
    counts = [total(drafted, name) for name in ("predicted_n", "draft_n", "draft_n_accepted")]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    cells = [work, f"{statistics.median(ratios):.2f}", spread, *(f"{n:.0f}" for n in counts)]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--brisk", default="build/brisk")
    parser.add_argument("--flags", default="", help="more for the server, such as --draft MODEL")
    parser.add_argument("--works", nargs="+", default=list(WORKS), choices=WORKS)
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Work | Speed-up | Range | Tokens | Drafted | Accepted |\n|---|---|---|---|---|---|")
    with serving([args.brisk, "serve", args.model, *shlex.split(args.flags)]) as url:
        for work in args.works:
            print(measure(url, work, args), flush=True)


if __name__ == "__main__":
    main()
