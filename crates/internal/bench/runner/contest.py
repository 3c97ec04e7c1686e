"""Runs the contestants in interleaved rounds, and compares their checks."""

from __future__ import annotations

import json
import math
import os
import statistics
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass, field

from contestants import REFERENCE, RIVALS, YARDSTICK, Contestant, log

# These get a process each: whether a result page-faults depends on what was freed before it.
ISOLATED = ("alloc.", "nested.")
# A peer slower than this, and than this multiple of the best peer, runs in the first round only.
HOPELESS_NS, HOPELESS_FACTOR = 50e6, 2


@dataclass
class Cell:
    """One contestant's answers for one workload, one entry per round."""

    ns: list[float] = field(default_factory=list)
    checks: list[int | None] = field(default_factory=list)
    failure: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.ns) if self.ns and not self.failure else None


Row = dict[str, Cell]
# Nanoseconds by contestant.
Times = dict[str, float]


def medians(row: Row) -> Times:
    return {name: cell.median for name, cell in row.items() if cell.median is not None}


def best_peer(times: Times) -> str | None:
    rivals = [name for name in times if name in RIVALS]
    return min(rivals, key=times.__getitem__, default=None)


def competes(name: str, row: Row) -> bool:
    times = medians(row)
    best = best_peer(times)
    if name not in RIVALS or name not in times or best is None:
        return True
    return times[name] <= max(HOPELESS_NS, HOPELESS_FACTOR * times[best])


def run_contestant(name: str, contestant: Contestant, threads: int, rows: dict[str, Row]) -> None:
    """Runs one process on the workloads in `rows`, and records its answers there."""
    asked, unanswered = list(rows), set(rows)
    try:
        argv = [*contestant.command, "--threads", str(threads), *asked]
        environment = os.environ | contestant.environment
        done = subprocess.run(argv, env=environment, check=False, stdout=subprocess.PIPE, text=True)
        for line in done.stdout.splitlines():
            answer = json.loads(line)
            workload, ns, check = answer["workload"], float(answer["ns"]), answer["check"]
            if workload not in unanswered or not 0 < ns < math.inf:
                raise ValueError(f"unexpected answer {line}")
            cell = rows[workload].setdefault(name, Cell())
            cell.ns.append(ns)
            cell.checks.append(check)
            unanswered.remove(workload)
        failure = f"exit status {done.returncode}" if done.returncode else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        failure = f"{type(error).__name__}: {error}"
    if failure:
        for workload in unanswered or asked:
            rows[workload].setdefault(name, Cell()).failure = failure


def verify(row: Row) -> None:
    """Fails every contestant whose check differs from libtorch's."""
    expected = row.get(REFERENCE, Cell()).checks[:1]
    for name, cell in row.items():
        wrong = [check for check in cell.checks if [check] != expected]
        if wrong and name != YARDSTICK and not cell.failure:
            reference = expected[0] if expected else "missing"
            cell.failure = f"check {wrong[0]!r}, but libtorch's is {reference}"


def compete(
    contestants: dict[str, Contestant],
    workloads: list[str],
    threads: int,
    rounds: int,
) -> dict[str, Row]:
    table: dict[str, Row] = {workload: {} for workload in workloads}
    groups: dict[str, dict[str, Row]] = defaultdict(dict)
    for workload, row in table.items():
        group = workload if workload.startswith(ISOLATED) else workload.partition(".")[0]
        groups[group][workload] = row
    names = list(contestants)
    for index in range(rounds):
        start, shift = time.monotonic(), index % len(names)
        for rows in groups.values():
            for name in names[shift:] + names[:shift]:
                scope = contestants[name].scope
                asked = {w: r for w, r in rows.items() if w.startswith(scope) and competes(name, r)}
                if asked:
                    run_contestant(name, contestants[name], threads, asked)
        log(f"{threads} thread(s), round {index + 1} of {rounds}: {time.monotonic() - start:.0f} s")
    for row in table.values():
        verify(row)
    return table
