"""Time in PyTorch the copies that `cuda-bench FILE` has recorded: torch_peer.py FILE"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch


def batch(dst: torch.Tensor, src: torch.Tensor, calls: int) -> float:
    """Microseconds for one of so many copies."""
    start = time.perf_counter()
    for _ in range(calls):
        dst.copy_(src)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / calls


def main() -> None:
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    print(f"{'copy.':<22} {'ours, us':>11} {'torch, us':>11} {'speed-up':>9}")
    for line in Path(sys.argv[1]).read_text().splitlines():
        case = json.loads(line)
        sizes, strides, ours = case["sizes"], case["strides"], case["microseconds"]
        length = 1 + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
        values = torch.randint(1, 256, (length,), device="cuda").to(getattr(torch, case["from"]))
        src = values.as_strided(sizes, strides)
        dst = torch.zeros(sizes, dtype=getattr(torch, case["to"]), device="cuda")
        batch(dst, src, 1)
        calls = min(max(int(10e3 / batch(dst, src, 1)), 1), 500)
        theirs = statistics.median(batch(dst, src, calls) for _ in range(15))
        print(f"{case['name']:<22} {ours:>11.1f} {theirs:>11.1f} {theirs / ours:>8.2f}x")


if __name__ == "__main__":
    main()
