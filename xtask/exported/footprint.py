"""What a process needs before its first result, and how much memory, for MiniLM."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import race
import torch
from workloads import WORKLOADS

PYTORCH = """
import sys, torch
program = torch.export.load(sys.argv[1])
with torch.no_grad():
    program.module()(*program.example_inputs[0])
"""
# It prints its own time, which leaves out Python and the imports.
ONNXRUNTIME = """
import sys, time, numpy, onnxruntime
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1])
given = session.get_inputs()[0]
session.run(None, {given.name: numpy.full(given.shape, 1000)})
print(time.perf_counter() - start)
"""
# A child starts with its parent's peak of memory, so a small process stands in between.
WATCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
printed = subprocess.check_output(sys.argv[1:], text=True)
seconds = float(printed or time.perf_counter() - start)
print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024]))
"""


def measure(command: Sequence[str | Path]) -> list[float]:
    """The median seconds and peak MiB of three runs."""
    watched = [sys.executable, "-S", "-c", WATCHER, *command]
    runs = [json.loads(subprocess.check_output(watched)) for _ in range(3)]
    return [statistics.median(figures) for figures in zip(*runs, strict=True)]


@torch.no_grad()
def table(aten: str, folder: Path) -> list[list[str]]:
    rows = [["workload", "contestant", "first result", "peak memory"]]
    archive, onnx = folder / "model.pt2", folder / "model.onnx"
    for name in ("model.minilm_query", "model.minilm"):
        module, inputs = WORKLOADS[name]()
        program = torch.export.export(module.eval(), tuple(inputs))
        torch.export.save(program, archive)
        race.with_onnxruntime(program, inputs, 1, onnx)
        commands: dict[str, list[str | Path]] = {
            "ours": [aten, "run", archive, "--out", folder / "out.npy"],
            "pytorch": [sys.executable, "-c", PYTORCH, archive],
            "onnxruntime": [sys.executable, "-c", ONNXRUNTIME, onnx],
        }
        for contestant, command in commands.items():
            time.sleep(0.25)
            seconds, peak = measure(command)
            rows.append([name, contestant, f"{1e3 * seconds:.0f} ms", f"{peak:.0f} MiB"])
    return rows


@torch.no_grad()
def growth(folder: Path) -> str:
    module, inputs = WORKLOADS["model.minilm"]()
    free = {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}
    program = torch.export.export(module.eval(), tuple(inputs), dynamic_shapes=((free,),))
    torch.export.save(program, archive := folder / "varying.pt2")
    command = ["cargo", "run", "-q", "--release", "-p", "aten-export", "--example", "growth"]
    return subprocess.check_output([*command, archive], text=True).strip()
