"""Runs the whole race, with candle and rten too, and writes its figures into the docs."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import cases
import footprint
import race
import torch
from safetensors.torch import load_file, save_file
from workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "crates/internal/bench/runner"))
import chart  # noqa: E402

RIVALS = ROOT / "crates/internal/rivals"
START, END = "<!-- race -->", "<!-- end of race -->"
COLUMNS = ("ours", *race.PEERS, "candle", "rten")
Table = dict[str, race.Row]


def rivals(
    case: cases.Case, module: torch.nn.Module, inputs: list[torch.Tensor], threads: int, repeat: int
) -> race.Row:
    """A rival that lacks the workload, or gets another result, has no time."""
    folder, row = case.program.parent, {}
    layer = {key: it for key, it in module.state_dict().items() if key in ("weight", "bias")}
    save_file({str(at): it for at, it in enumerate(inputs)} | layer, folder / "given.safetensors")
    environment = os.environ | dict.fromkeys(
        ["RAYON_NUM_THREADS", "RTEN_NUM_THREADS"], str(threads)
    )
    for rival in ("candle", "rten"):
        command = [
            str(it)
            for it in (RIVALS / "target/release/rivals", rival, case.name, folder, min(repeat, 15))
        ]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
        if done.stdout and not cases.difference(
            [load_file(folder / "found.safetensors")["0"]], case
        ):
            row[rival] = float(done.stdout)
    return row


def markdown(rows: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    )


def summary(tables: dict[int, Table]) -> list[list[str]]:
    rows = [["time over the best peer", "threads", "ours, mean", "ours, worst", "PyTorch, mean"]]
    for title, prefix in (("Models", "model."), ("Operators", "op.")):
        for threads, table in tables.items():
            own = {name: row for name, row in table.items() if name.startswith(prefix)}
            ours, theirs = (
                {name: row[who] / row["best peer"] for name, row in own.items()}
                for who in ("ours", "pytorch")
            )
            means = [f"{statistics.geometric_mean(it.values()):.2f}" for it in (ours, theirs)]
            worst = max(ours, key=ours.__getitem__)
            rows.append([title, str(threads), means[0], f"{ours[worst]:.2f} ({worst})", means[1]])
    return rows


def times(table: Table) -> list[list[str]]:
    rows = [["ms", *COLUMNS, "ours / best peer"]]
    for name, row in table.items():
        cells = [
            f"{row[who]:.{2 if row[who] < 100 else 0}f}" if who in row else "-" for who in COLUMNS
        ]
        rows.append([name, *cells, f"{row['ours'] / row['best peer']:.2f}"])
    return rows


def machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    found = re.search(r"cpu family\s*: (\d+).*?model name\s*: (.*?)\n", facts, re.DOTALL)
    name = f"{found[2]} (family {found[1]})" if found else "unknown CPU"
    return f"{os.cpu_count()} cores of an {name} with {torch.backends.cpu.get_cpu_capability()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aten")
    aten = parser.parse_args().aten
    tuned = {"RUSTFLAGS": "-C target-cpu=native", "CARGO_TARGET_DIR": str(RIVALS / "target")}
    subprocess.run(["cargo", "build", "--release"], cwd=RIVALS, env=os.environ | tuned, check=True)
    with tempfile.TemporaryDirectory() as folder:
        start, growth = footprint.table(aten, Path(folder)), footprint.growth(Path(folder))
    tables = {threads: race.race_all(WORKLOADS, [aten], threads, rivals) for threads in (1, 2)}
    parts = [
        f"Measured on {machine()}, with PyTorch {version('torch')}, ONNX Runtime "
        f"{version('onnxruntime')}, candle 0.11.1 and rten 0.28.0.",
        markdown(summary(tables)),
    ]
    for threads, table in tables.items():
        parts += [f"### On {threads} thread{'s' * (threads > 1)}", markdown(times(table))]
    parts += [
        "### Starting, and memory",
        markdown(start),
        f"On varying sizes, MiniLM has {growth}.",
    ]
    page = (path := ROOT / "docs/performance.md").read_text(encoding="utf-8")
    before, after = page[: page.index(START)], page[page.index(END) :]
    path.write_text(before + "\n\n".join([START, *parts, after]), encoding="utf-8")
    svg = chart.draw(tables[2], "best peer", f"{machine()}, 2 threads") or ""
    (ROOT / "docs/race.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
