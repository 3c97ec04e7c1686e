"""Time in PyTorch what `cuda-bench` has timed: torch_peer.py CUDA_BENCH COPIES OPERATORS

Then export a few models, and time them in both.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "add": lambda a, b, _: a + b,
    "add_row": lambda a, _, row: a + row,
    "gelu": lambda a, *_: functional.gelu(a),
    "sum": lambda a, *_: a.sum(),
    "sum_rows": lambda a, *_: a.sum(1),
    "sum_columns": lambda a, *_: a.sum(0),
    "softmax": lambda a, *_: a.softmax(1),
    "layer_norm": lambda a, _, row: functional.layer_norm(a, row.shape, row, row),
    "rms_norm": lambda a, _, row: functional.rms_norm(a, row.shape, row),
    "linear": functional.linear,
}


def batch(call: Callable[[], Any], calls: int) -> float:
    """Microseconds for one of so many calls."""
    start = time.perf_counter()
    for _ in range(calls):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / calls


def report(name: str, ours: float, call: Callable[[], Any]) -> None:
    batch(call, 1)
    calls = min(max(int(10e3 / batch(call, 1)), 1), 500)
    theirs = statistics.median(batch(call, calls) for _ in range(15))
    print(f"{name:<40} {ours:>11.1f} {theirs:>11.1f} {theirs / ours:>8.2f}x", flush=True)


def cases(path: str) -> Iterator[dict[str, Any]]:
    return map(json.loads, Path(path).read_text().splitlines())


def time_copy(case: dict[str, Any]) -> None:
    sizes, strides = case["sizes"], case["strides"]
    length = 1 + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
    values = torch.randint(1, 256, (length,), device="cuda").to(getattr(torch, case["from"]))
    dst = torch.zeros(sizes, dtype=getattr(torch, case["to"]), device="cuda")
    copy = partial(dst.copy_, values.as_strided(sizes, strides))
    report(f"copy.{case['name']}", case["microseconds"], copy)


def time_operator(case: dict[str, Any]) -> None:
    dtype = getattr(torch, case["dtype"])
    operands = [torch.randn(sizes, dtype=dtype, device="cuda") for sizes in case["sizes"]]
    name = f"{case['name']} {case['dtype']} {case['sizes'][0]}"
    report(name, case["microseconds"], partial(OPERATORS[case["name"]], *operands))


def models() -> Iterator[tuple[str, nn.Module, torch.Tensor]]:
    """Encoders of MiniLM's and BERT's sizes, and a plain convolutional network."""
    for name, width, layers, tokens in [("query", 384, 6, (1, 16)), ("bert", 768, 12, (8, 128))]:
        layer = nn.TransformerEncoderLayer(width, 12, 4 * width, 0.0, "gelu", batch_first=True)
        encoder = nn.Sequential(nn.Embedding(30522, width), nn.TransformerEncoder(layer, layers))
        yield name, encoder, torch.randint(30522, tokens)
    blocks: list[nn.Module] = []
    for inputs, outputs in [(3, 64), (64, 128), (128, 256), (256, 512)]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        blocks += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    yield "convolutions", nn.Sequential(*blocks), torch.randn(4, 3, 224, 224)


def time_model(bench: str, name: str, model: nn.Module, sample: torch.Tensor) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.pt2"
        torch.export.save(torch.export.export(model.eval(), (sample,)), path)
        ours = float(subprocess.check_output([bench, "program", path]))
    with torch.inference_mode():
        report(f"model.{name}", ours, partial(model.cuda(), sample.cuda()))


def main() -> None:
    bench, copies, operators = sys.argv[1:]
    # Ours are in full float32 too.
    torch.backends.cudnn.allow_tf32 = False
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    print(f"{'':<40} {'ours, us':>11} {'torch, us':>11} {'speed-up':>9}")
    for case in cases(copies):
        time_copy(case)
    for case in cases(operators):
        time_operator(case)
    for name, model, sample in models():
        time_model(bench, name, model, sample)


if __name__ == "__main__":
    main()
