"""What the examples' benchmarks share."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[4]
PAGE = ROOT / "docs/performance.md"


def build(package: str) -> str:
    """The path of the package's program, built for release."""
    command = f"cargo build --release -p {package} --message-format json-render-diagnostics"
    messages = subprocess.check_output(command.split(), cwd=ROOT, text=True).splitlines()
    return next(path for line in messages if (path := json.loads(line).get("executable")))


def machine() -> str:
    cpu, vectors = torch.cpu.get_capabilities()["cpu_name"], torch.backends.cpu.get_cpu_capability()
    return f"{cpu} with {vectors}, PyTorch {torch.__version__}"


def publish(name: str, figures: str, rewrites_docs: bool) -> None:
    """Prints `figures`, and perhaps puts them in the place of the page's of that name."""
    print(figures)
    if rewrites_docs:
        start, end = f"<!-- {name} figures -->", f"<!-- end of {name} figures -->"
        page = PAGE.read_text(encoding="utf-8")
        before, after = page[: page.index(start)], page[page.index(end) :]
        PAGE.write_text(before + "\n\n".join([start, figures, after]), encoding="utf-8")
