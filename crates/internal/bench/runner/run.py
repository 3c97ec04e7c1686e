"""Builds this library's contestant and its peers, runs them, and prints times and targets.

Run it with a Python that has torch and numpy. Environment: PEERS_CACHE (where the peers are built;
default: target/peers), CXX, RUSTFLAGS. Exits with 1 if a contestant fails or its check differs
from libtorch's. A missed target is printed, and is no failure.

`cargo xtask bench embed` times the sentence encoder beside transformers instead.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import chart
import document
from contest import Row, compete, medians
from contestants import (
    OURS,
    RIVALS,
    YARDSTICK,
    build_ours,
    build_peers,
    kernel_set,
    log,
    target_dir,
)
from tables import as_text, times_table
from targets import verdicts
from workloads import all_workloads

PEERS = (*RIVALS, YARDSTICK)


def counts(text: str) -> list[int]:
    return list(dict.fromkeys(int(count) for count in text.split(",")))


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "cargo xtask bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--threads", type=counts, default="1,2", metavar="N,..", help="default: %(default)s")
    add("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    add("--only", default="", metavar="PREFIX,..", help="workloads that start with one of these")
    add("--peers", default=",".join(PEERS), metavar="NAME,..", help="default: %(default)s")
    add("--capability", choices=["default", "avx2", "avx512"], help="force our kernel set")
    add("--seed", type=int, default=1, metavar="N", help="of random.*; default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="also write every round here")
    add("--docs", action="store_true", help="rewrite the figures and the chart in docs/")
    args = parser.parse_args()
    args.peers = list(dict.fromkeys(args.peers.split(",")))
    prefixes = tuple(args.only.split(","))
    args.workloads = [name for name in all_workloads(args.seed) if name.startswith(prefixes)]
    if unknown := [name for name in args.peers if name not in PEERS]:
        parser.error(f"unknown peer {unknown[0]!r}; choose from {', '.join(PEERS)}")
    if not args.workloads:
        parser.error(f"no workload starts with {args.only!r}")
    if min(*args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if args.docs and (args.only or len(args.peers) < len(PEERS)):
        parser.error("--docs needs every workload and every peer")
    return args


def failures(results: dict[int, dict[str, Row]]) -> list[str]:
    return [
        f"FAIL {name} {workload} on {threads} thread(s): {cell.failure}"
        for threads, table in results.items()
        for workload, row in table.items()
        for name, cell in row.items()
        if cell.failure
    ]


def main() -> int:
    args = parse_args()
    try:
        contestants = build_ours(args.capability) | build_peers(args.peers)
    except (OSError, subprocess.CalledProcessError) as error:
        log(f"cannot build the contestants (this needs torch, g++ and cargo): {error}")
        return 2
    names, kernels = list(contestants), kernel_set(contestants[OURS])
    results = {n: compete(contestants, args.workloads, n, args.rounds) for n in args.threads}
    tables = {n: {w: medians(row) for w, row in table.items()} for n, table in results.items()}
    for threads, table in tables.items():
        print(f"{threads} thread(s), {kernels} kernels, median of {args.rounds} round(s)")
        print(as_text(times_table(table, names)), end="\n\n")
    print(as_text(verdicts(tables)))
    if args.json:
        args.json.write_text(json.dumps(results, default=dataclasses.asdict, indent=1) + "\n")
    if failed := failures(results):
        log("\n".join(failed))
        return 1

    first = args.threads[0]
    caption = f"{document.processor()}, {first} thread{'s' * (first > 1)}, {kernels} kernels"
    if svg := chart.draw(tables[first], YARDSTICK, caption):
        path = document.CHART if args.docs else target_dir() / "performance.svg"
        path.write_text(svg, encoding="utf-8")
        log(f"drew {path}")
    if args.docs:
        document.update(tables, names, kernels, args.seed, args.rounds)
    return 0


if __name__ == "__main__":
    sys.exit(main())
