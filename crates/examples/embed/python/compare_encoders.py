"""Times the sentence encoder beside Hugging Face transformers on PyTorch, and compares the values.

Run it with a Python that has torch, safetensors and transformers. Exits with 1 if a value differs
by more than 1e-5. A missed speed target is printed, and is no failure.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from reference_encoder import ReferenceEncoder
from safetensors.torch import load_file

sys.path.append(str(Path(__file__).resolve().parents[3] / "internal/bench/runner"))
from example_figures import build, machine, publish  # noqa: E402

LICENCES = Path("/usr/share/common-licenses")
MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
TOLERANCE = 1e-5

OURS = "`embed`, the whole process"
ARRIVAL = "PyTorch, in arrival order"
SORTED = "PyTorch, sorted by length"
TARGETS = {ARRIVAL: 2.0, SORTED: 1.5}


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser("cargo xtask bench embed", description=__doc__)
    add = parser.add_argument
    default = "default: %(default)s"
    add("--model", default="sentence-transformers/all-MiniLM-L6-v2", help=f"or a folder; {default}")
    add("--texts", type=Path, metavar="FILE", help=f"one a line; default: those in {LICENCES}")
    add("--count", type=positive, default=640, metavar="N", help=f"texts at most; {default}")
    for name, value in {"threads": 2, "batch": 32, "max-tokens": 256, "rounds": 3}.items():
        add(f"--{name}", type=positive, default=value, metavar="N", help=default)
    add("--docs", action="store_true", help="rewrite the figures in docs/performance.md")
    args = parser.parse_args()
    if args.texts is None and not LICENCES.is_dir():
        parser.error(f"this system has no {LICENCES}; give --texts")
    if args.docs and args.texts:
        parser.error("--docs needs the default texts")
    return args


def read_texts(file: Path | None) -> list[str]:
    if file:
        return file.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    licences = [path for path in sorted(LICENCES.iterdir()) if not path.is_symlink()]
    paragraphs = [part for path in licences for part in re.split(r"\n\s*\n", path.read_text())]
    return [" ".join(part.split()) for part in paragraphs if part.strip()]


def model_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    return [Path(transformers.utils.cached_file(model, name)) for name in MODEL_FILES][0].parent


def compete(
    args: argparse.Namespace, folder: Path, encoder: ReferenceEncoder, texts: list[str]
) -> tuple[dict[str, float], float]:
    """Each contestant's median time, and the largest difference between ours and the others."""
    program = build("embed")

    def in_arrival_order() -> torch.Tensor:
        return encoder.encode(texts, args.batch, args.max_tokens)

    # Sorting by tokens pads less than sorting by characters does, and is not timed.
    order = torch.tensor(encoder.lengths(texts, args.max_tokens)).argsort(descending=True)
    by_length = [texts[index] for index in order.tolist()]

    def sorted_by_length() -> torch.Tensor:
        return encoder.encode(by_length, args.batch, args.max_tokens)[order.argsort()]

    with tempfile.TemporaryDirectory() as scratch:
        lines, out = Path(scratch, "texts.txt"), Path(scratch, "out.safetensors")
        lines.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        options = f"--threads {args.threads} --batch {args.batch} --max-tokens {args.max_tokens}"
        command = [program, *options.split(), "--model", str(folder), "--out", str(out), str(lines)]

        def ours() -> torch.Tensor:
            if (run := subprocess.run(command, capture_output=True, text=True)).returncode:
                sys.exit(run.stderr)
            return load_file(out)["embeddings"].clone()

        contestants: dict[str, Callable[[], torch.Tensor]] = {
            OURS: ours,
            ARRIVAL: in_arrival_order,
            SORTED: sorted_by_length,
        }
        encoder.encode(texts[: args.batch], args.batch, args.max_tokens)
        times: dict[str, list[float]] = {name: [] for name in contestants}
        results = {}
        for _ in range(args.rounds):
            for name, contestant in contestants.items():
                start = time.perf_counter()
                results[name] = contestant()
                times[name].append(time.perf_counter() - start)
                print(f"{name}: {times[name][-1]:.2f} s", file=sys.stderr)
    difference = torch.stack([results[name] - results[OURS] for name in TARGETS]).abs().max()
    return {name: statistics.median(each) for name, each in times.items()}, difference.item()


def slots(lengths: list[int], batch: int) -> int:
    batches = [lengths[start : start + batch] for start in range(0, len(lengths), batch)]
    return sum(len(part) * max(part) for part in batches)


def report(
    args: argparse.Namespace, lengths: list[int], times: dict[str, float], difference: float
) -> str:
    lines = [
        f"{Path(args.model).name} on {len(lengths)} texts of {min(lengths)} to "
        f"{max(lengths)} tokens, in batches of {args.batch}, on {args.threads} threads: "
        f"{machine()}, transformers {transformers.__version__}.",
        f"The median of {args.rounds} rounds. No value differs by more than {difference:.1e}.",
        "",
        "| Contestant | Token slots | Time | `embed` is faster by | Target |",
        "|---|---:|---:|---:|---|",
        f"| {OURS} | {sum(lengths):,} | {times[OURS]:.2f} s | | |",
    ]
    for name, ordered in {ARRIVAL: lengths, SORTED: sorted(lengths, reverse=True)}.items():
        ratio, target = times[name] / times[OURS], TARGETS[name]
        lines.append(
            f"| {name} | {slots(ordered, args.batch):,} | {times[name]:.2f} s | {ratio:.2f}× "
            f"| {target:g}×: {'met' if ratio >= target else 'MISSED'} |"
        )
    return "\n".join(lines)


def main() -> int:
    args = parse_args()
    torch.set_num_threads(args.threads)
    os.environ["RAYON_NUM_THREADS"] = str(args.threads)  # For the tokenizer.
    texts, folder = read_texts(args.texts)[: args.count], model_folder(args.model)
    encoder = ReferenceEncoder(folder)
    args.max_tokens = min(args.max_tokens, encoder.model.config.max_position_embeddings)
    times, difference = compete(args, folder, encoder, texts)
    figures = report(args, encoder.lengths(texts, args.max_tokens), times, difference)
    publish("encoder", figures, args.docs and difference <= TOLERANCE)
    if not difference <= TOLERANCE:
        print(f"FAIL: the values must agree within {TOLERANCE}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
