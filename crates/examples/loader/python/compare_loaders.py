"""Times `loader` beside the same operators in PyTorch, and exits with 1 if a bit differs."""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

sys.path.append(str(Path(__file__).resolve().parents[3] / "internal/bench/runner"))
from example_figures import build, machine, publish  # noqa: E402

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
TESTS = Path(__file__).resolve().parents[1] / "tests"

Named = dict[str, torch.Tensor]
Map = Callable[[Callable[[int], None], range], Iterator[None]]


class Samples:
    def __init__(self, count: int, least: int, most: int) -> None:
        torch.manual_seed(0)
        sizes = torch.randint(least, most + 1, (count, 2)).tolist()
        self.images = [torch.randint(256, (*it, 3), dtype=torch.uint8) for it in sizes]
        self.tokens = [
            torch.randint(1, 30000, (it,)) for it in torch.randint(60, (count,)).tolist()
        ]

    def save(self, path: Path) -> None:
        parts = {}
        for name, tensors in {"images": self.images, "tokens": self.tokens}.items():
            parts[f"{name}.values"] = torch.cat([it.flatten() for it in tensors])
            parts[f"{name}.sizes"] = torch.tensor([it.shape for it in tensors])
        save_file(parts, path)

    def fill(self, out: torch.Tensor, sample: int) -> None:
        generator = torch.Generator().manual_seed(sample)

        def draw(low: int, high: int) -> int:
            return int(torch.randint(low, high, (), generator=generator))

        def most_of(size: int) -> slice:
            length = draw(size - size // 2, size + 1)
            return slice(start := draw(0, size - length + 1), start + length)

        image = self.images[sample][None].permute(0, 3, 1, 2)
        crop = image[:, :, most_of(image.size(2)), most_of(image.size(3))]
        image = torch.nn.functional.interpolate(
            crop, out.shape[2:], mode="bilinear", antialias=True
        )
        out.copy_(image.flip(3) if draw(0, 2) else image).div_(255).sub_(MEAN).div_(DEVIATION)

    def batch(self, samples: range, side: int, each: Map) -> Named:
        pixels = torch.empty(len(samples), 3, side, side, memory_format=torch.channels_last)
        list(each(lambda it: self.fill(pixels[it - samples.start, None], it), samples))
        tokens = self.tokens[samples.start : samples.stop]
        ids = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True)
        mask = torch.arange(ids.size(1)) < torch.tensor([len(it) for it in tokens])[:, None]
        return {"pixels": pixels, "ids": ids, "mask": mask}

    def batches(self, size: int, side: int, each: Map = map) -> Iterator[Named]:
        for first in range(0, len(self.images), size):
            yield self.batch(range(first, min(first + size, len(self.images))), side, each)


def flat(batches: Iterator[Named]) -> Named:
    return {
        f"{n}.{key}": it.contiguous() for n, one in enumerate(batches) for key, it in one.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser("cargo xtask bench loader", description=__doc__)
    for name, value in {"count": 512, "batch": 32, "side": 224, "threads": 2, "rounds": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=value, metavar="N")
    parser.add_argument("--docs", action="store_true", help="rewrite docs/performance.md")
    parser.add_argument("--record", action="store_true", help="rewrite the files of the test")
    args = parser.parse_args()
    if args.record:
        (tiny := Samples(7, 1, 60)).save(TESTS / "samples.safetensors")
        save_file(flat(tiny.batches(4, 19)), TESTS / "expected.safetensors")
        return 0
    samples = Samples(args.count, 200, 640)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.threads) as workers:
        dataset, out = Path(scratch, "in.safetensors"), Path(scratch, "out.safetensors")
        samples.save(dataset)
        command = [build("loader"), str(dataset)]
        command += [f"--{it}={getattr(args, it)}" for it in ("batch", "side", "threads")]

        def ours() -> float:
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            return float(re.findall(r"(\d+) a second", printed)[0])

        def theirs(threads: int, each: Map) -> float:
            torch.set_num_threads(threads)
            start = time.perf_counter()
            count = sum(len(it["ids"]) for it in samples.batches(args.batch, args.side, each))
            return count / (time.perf_counter() - start)

        contestants: dict[str, Callable[[], float]] = {
            "`loader`": ours,
            "PyTorch, with worker threads": lambda: theirs(1, workers.map),
            "PyTorch, with threads in its operators": lambda: theirs(args.threads, map),
        }
        rounds = [[run() for run in contestants.values()] for _ in range(args.rounds)]
        subprocess.run([*command, f"--out={out}"], capture_output=True, check=True)
        found, wanted = load_file(out), flat(samples.batches(args.batch, args.side))
        is_equal = found.keys() == wanted.keys() and all(
            found[it].equal(wanted[it]) for it in found
        )
    speeds = [statistics.median(it) for it in zip(*rounds, strict=True)]
    lines = [
        f"{args.count} images with sides of 200 to 640, to batches of {args.batch} × {args.side}², "
        f"on {args.threads} threads: {machine()}. The median of {args.rounds} rounds. "
        + ("The results have the same bits." if is_equal else "THE RESULTS DIFFER."),
        "",
        "| Contestant | Samples a second | `loader` is faster by |",
        "|---|---:|---:|",
    ]
    for name, speed in zip(contestants, speeds, strict=True):
        lines.append(f"| {name} | {speed:,.0f} | {speeds[0] / speed:.2f}× |")
    publish("loader", "\n".join(lines), args.docs and is_equal)
    return int(not is_equal)


if __name__ == "__main__":
    sys.exit(main())
