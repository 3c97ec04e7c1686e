"""Times as tables, for the terminal and for Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from contest import Times, best_peer
from contestants import OURS, YARDSTICK

Rows = list[list[str]]


def duration(ns: float | None) -> str:
    if ns is None:
        return "-"
    unit, scale = next((pair for pair in (("ms", 1e6), ("µs", 1e3)) if ns >= pair[1]), ("ns", 1.0))
    value = ns / scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def times_table(table: dict[str, Times], names: Sequence[str]) -> Rows:
    """The time of each contestant that took part, and ours as a share of two others."""
    names = [name for name in names if any(name in times for times in table.values())]
    rows = [["workload", *names, "ours / best peer", "ours / memcpy"]]
    for workload, times in table.items():
        ratios = [
            f"{times[OURS] / times[peer]:.2f}" if OURS in times and peer in times else "-"
            for peer in (best_peer(times), YARDSTICK)
        ]
        rows.append([workload, *(duration(times.get(name)) for name in names), *ratios])
    filled = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    return [list(row) for row in zip(*filled, strict=True)]


def as_text(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def as_markdown(rows: Rows) -> str:
    rule = ["---", *["---:"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])
