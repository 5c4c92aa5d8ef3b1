#!/usr/bin/env python3
"""Runs the fuzz targets of a build, and prints a table of how far each got."""

import argparse
import hashlib
import importlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
# No input may take longer, or more memory, even under the sanitizers.
BOUNDS = ["-timeout=20", "-rss_limit_mb=3072", "-malloc_limit_mb=1024"]


def write_seeds(name: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in importlib.import_module(f"seeds_{name}").seeds(Path(scratch)):
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def fuzz(name: str, args: argparse.Namespace) -> bool:
    corpus = args.build / "fuzz" / name
    command = [
        str(args.build / f"tests/fuzz/fuzz_{name}"),
        str(corpus),
        *BOUNDS,
        "-print_final_stats=1",
    ]
    command += [f"-max_total_time={args.seconds}", f"-seed={args.seed}"]
    command += [f"-artifact_prefix={corpus}-"]
    command += [f"-dict={words}" for words in HERE.glob(f"{name}.dict")]
    log = corpus.with_suffix(".log")
    with log.open("wb") as out:
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        status = subprocess.call(command, stdout=out, stderr=out, env=environment)
    text = log.read_text(errors="replace")
    if status != 0:
        print(f"{name} failed; {log} ends with:", *text.splitlines()[-60:], sep="\n", flush=True)
        return False
    inputs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", text)[-1]
    print(f"| {name} | {int(inputs):,} | {int(edges):,} |", flush=True)
    return True


def main() -> int:
    known = sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="one that has BRISK_FUZZ; it keeps the corpora")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)} [all]")
    parser.add_argument("--seconds", type=int, default=300, help="for each target [300]")
    parser.add_argument("--seed", type=int, default=0, help="for the mutations [random]")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at once")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"there is no target {', '.join(sorted(unknown))}")

    sys.path.append(str(HERE.parent / "python"))  # the seeds come from the tests' generators
    names = args.names or known
    for name in names:
        write_seeds(name, args.build / "fuzz" / name)
    print("| Target | Inputs | Edges |\n|---|---|---|", flush=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(lambda name: fuzz(name, args), names))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
