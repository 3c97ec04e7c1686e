"""The project's speed targets, each as a figure from one run."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from contest import Times, best_peer
from contestants import OURS, REFERENCE, YARDSTICK
from workloads import FIXED, VIEWS

BEST = "the best peer"
SMALL = ["meta.empty", "meta.resize_pair", "meta.copy_4x4", "meta.contiguous_4x4"]
UNBIND = "nested.many_unbind"


@dataclass
class Target:
    """A bound on the ratio of our time to a peer's, over some workloads."""

    title: str
    workloads: Sequence[str]
    summary: Literal["mean", "worst"]
    peer: str
    # At most this many times the peer's time. Below 1, it is shown as a speed-up.
    bound: float
    ours: str = OURS
    one_thread_only: bool = False

    def describe(self) -> str:
        return f"{self.title}, {self.summary}: {self.phrase(self.bound)} {self.peer}"

    def phrase(self, ratio: float) -> str:
        return f"{1 / ratio:.3g}× as fast as" if self.bound < 1 else f"{ratio:.3g}× the time of"

    def measure(self, table: dict[str, Times]) -> tuple[float, str] | None:
        """The ratio, and how to print it. A run that left out a workload gives no figure."""
        ratios = {}
        for workload in self.workloads:
            times = table.get(workload, {})
            peer = best_peer(times) if self.peer == BEST else self.peer
            if self.ours not in times or peer not in times:
                return None
            ratios[workload] = times[self.ours] / times[peer]
        if not ratios:
            return None
        worst = max(ratios, key=ratios.__getitem__)
        is_mean = self.summary == "mean"
        ratio = statistics.geometric_mean(ratios.values()) if is_mean else ratios[worst]
        figure = f"{1 / ratio if self.bound < 1 else ratio:.2f}"
        return ratio, figure if is_mean or len(ratios) == 1 else f"{figure} ({worst})"


def targets(workloads: Sequence[str]) -> Iterator[Target]:
    copies = [name for name in FIXED if name.startswith("copy.")]
    fresh = [name for name in FIXED if name.startswith(("alloc.", "nested."))]
    permutations = [name for name in workloads if name.startswith("random.")]
    counted_views = [name for name in VIEWS if name != "meta.detach"]
    yield Target("Views", VIEWS, "mean", REFERENCE, 1 / 10)
    yield Target("Views but detach", counted_views, "worst", "candle", 1)
    yield Target("Small operators", SMALL, "worst", REFERENCE, 1 / 2)
    yield Target("A small sum", ["meta.add_16"], "worst", REFERENCE, 1 / 5)
    yield Target("Dispatch", ["meta.dispatch"], "worst", REFERENCE, 1)
    yield Target("Copies", copies, "mean", YARDSTICK, 1.3)
    yield Target("Copies", copies, "worst", YARDSTICK, 2.5, one_thread_only=True)
    yield Target("Copies", copies, "worst", BEST, 1.1)
    yield Target("Copies on AVX2", copies, "mean", BEST, 1, ours="ours-avx2")
    yield Target("Copies on portable kernels", copies, "mean", "ndarray", 1, ours="ours-default")
    yield Target("New and nested tensors", fresh, "mean", REFERENCE, 1 / 5)
    yield Target("Those but unbind", [n for n in fresh if n != UNBIND], "worst", BEST, 1.1)
    yield Target("Unbind", [UNBIND], "worst", REFERENCE, 1 / 10)
    yield Target("Random permutations", permutations, "mean", YARDSTICK, 1.6)
    yield Target("Random permutations", permutations, "worst", REFERENCE, 1.1)


def verdicts(tables: dict[int, dict[str, Times]]) -> list[list[str]]:
    """A row for each target that was measured, with a cell for each number of threads."""
    rows = [["target", *(f"{threads} thread{'s' * (threads > 1)}" for threads in tables)]]
    for target in targets(list(next(iter(tables.values())))):
        cells = []
        for threads, table in tables.items():
            result = None if target.one_thread_only and threads > 1 else target.measure(table)
            cells.append(result[1] + " MISSED" * (result[0] > target.bound) if result else "-")
        if set(cells) != {"-"}:
            rows.append([target.describe(), *cells])
    return rows
