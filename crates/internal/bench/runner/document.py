"""Writes a run's figures into docs/performance.md."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

from contest import Times
from contestants import ROOT
from tables import as_markdown, times_table
from targets import verdicts

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/performance.svg"
START, END = "<!-- figures -->", "<!-- end of figures -->"
SECTIONS = {
    "Views and small operators": ("meta.",),
    "Copies": ("copy.",),
    "New and nested tensors": ("alloc.", "nested."),
    "Random permutations": ("random.",),
}


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    facts = cpuinfo.read_text() if cpuinfo.exists() else ""
    found = re.search(r"cpu family\s*: (\d+).*?model name\s*: (.*?)\n", facts, re.DOTALL)
    return f"{found[2]} (family {found[1]})" if found else platform.machine()


def update(
    tables: dict[int, dict[str, Times]], names: list[str], kernels: str, seed: int, rounds: int
) -> None:
    rustc = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    parts = [
        f"Measured on {os.cpu_count()} cores of an {processor()} under {platform.system()}, "
        f"on the `{kernels}` kernels, with rustc {rustc}, PyTorch {version('torch')} and NumPy "
        f"{version('numpy')}; seed {seed}, {rounds} rounds.",
        "### Targets",
        as_markdown(verdicts(tables)),
    ]
    for title, prefixes in SECTIONS.items():
        # A view takes no threads, so one table of those is enough.
        for threads in list(tables)[: 1 if prefixes == ("meta.",) else None]:
            rows = {name: row for name, row in tables[threads].items() if name.startswith(prefixes)}
            parts.append(f"### {title}, {threads} thread{'s' * (threads > 1)}")
            parts.append(as_markdown(times_table(rows, names)))
    page = PAGE.read_text(encoding="utf-8")
    before, after = page[: page.index(START)], page[page.index(END) :]
    PAGE.write_text(before + "\n\n".join([START, *parts, after]), encoding="utf-8")
