"""Times `COMMAND run` beside eager PyTorch and ONNX Runtime, in turns, and checks its results.

    cargo xtask exported race --only 'op.conv* model.*' --threads 2

Without a command it times the peers alone.
"""

import argparse
import json
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import cases
import onnxruntime
import torch
from workloads import WORKLOADS, Workload

ROUNDS = 3
PEERS = ("pytorch", "onnxruntime")
Row = dict[str, float]
# Times more contestants once, from the case, its module and inputs, the threads and the repeats.
More = Callable[[cases.Case, torch.nn.Module, list[torch.Tensor], int, int], Row]


def median_ms(call: Callable[[], Any], repeat: int) -> float:
    call()
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def with_onnxruntime(
    program: Any, inputs: list[torch.Tensor], threads: int, path: Path
) -> Callable[[], Any] | None:
    if any(tensor.dtype == torch.bfloat16 for tensor in [*inputs, *program.state_dict.values()]):
        return None  # It has next to no bfloat16 kernels for the CPU.
    torch.onnx.export(program, (), path, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    feed = {
        given.name: tensor.numpy()
        for given, tensor in zip(session.get_inputs(), inputs, strict=False)
    }
    return lambda: session.run(None, feed)


@torch.no_grad()
def race(
    name: str,
    workload: Workload,
    command: Sequence[str],
    threads: int,
    folder: Path,
    more: More | None,
) -> Row:
    """Each contestant's time in milliseconds. A wrong result of ours is an error."""
    torch.manual_seed(1)
    torch.set_num_threads(threads)
    module, inputs = workload()
    program = torch.export.export(module.eval(), tuple(inputs))
    wanted = module(*inputs)
    # Sums of thousands of terms, and deep models, lose more digits than the usual tolerance allows.
    case = cases.Case(name, folder / "program.pt2", [wanted], slack=10.0)
    torch.export.save(program, case.program)
    calls = dict(
        zip(
            PEERS,
            [
                lambda: module(*inputs),
                with_onnxruntime(program, inputs, threads, folder / "model.onnx"),
            ],
            strict=False,
        )
    )
    repeat = min(200, max(3, round(300 / median_ms(lambda: module(*inputs), 1))))
    times: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for peer, call in calls.items():
            if call:
                times.setdefault(peer, []).append(median_ms(call, repeat))
                time.sleep(0.25)  # Its threads spin for a while.
        if command:
            fault, printed = cases.run(
                command, case, ["--threads", str(threads), "--repeat", str(repeat)]
            )
            if fault:
                raise SystemExit(f"{name}: {fault}")
            times.setdefault("ours", []).append(json.loads(printed.splitlines()[-1])["median_ms"])
    row = {contestant: statistics.median(rounds) for contestant, rounds in times.items()}
    return row | (more(case, module, inputs, threads, repeat) if more else {})


def race_all(
    workloads: dict[str, Workload], command: Sequence[str], threads: int, more: More | None = None
) -> dict[str, Row]:
    logging.disable(logging.CRITICAL)
    table = {}
    for name, workload in workloads.items():
        with tempfile.TemporaryDirectory() as folder:
            row = table[name] = race(name, workload, command, threads, Path(folder), more)
        row["best peer"] = min(row[peer] for peer in PEERS if peer in row)
        print(
            f"{name:22}",
            *(f"{contestant} {ms:8.2f} ms" for contestant, ms in row.items()),
            sep="  ",
            flush=True,
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", help="globs of names, with spaces between them")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("command", nargs="*")
    args = parser.parse_args()
    chosen = {
        name: make
        for name, make in WORKLOADS.items()
        if any(fnmatchcase(name, p) for p in args.only.split())
    }
    rows = race_all(chosen, args.command, args.threads).values()
    for contestant in ["pytorch", *["ours"] * bool(args.command)]:
        ratios = [row[contestant] / row["best peer"] for row in rows]
        mean, worst = statistics.geometric_mean(ratios), max(ratios)
        print(f"{contestant} / best peer: mean {mean:.2f}, worst {worst:.2f}")


if __name__ == "__main__":
    main()
