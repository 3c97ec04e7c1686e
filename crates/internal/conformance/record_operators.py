#!/usr/bin/env python3
"""Record calls of ATen's overloads from PyTorch, as JSON Lines (see FORMAT-operators.md)."""

import argparse
import json
import math
import random
import warnings
from typing import Any

import torch
from recorder import overload_calls

NAMES = {
    torch.bool: "bool", torch.uint8: "u8", torch.int8: "i8", torch.int16: "i16", torch.int32: "i32",
    torch.int64: "i64", torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32",
    torch.float64: "f64", torch.complex64: "c64", torch.complex128: "c128",
}  # fmt: skip


def number(value: float) -> Any:
    return value if math.isfinite(value) else str(value)


def encoded(value: Any) -> Any:
    if torch.is_tensor(value):
        parts = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
        return {
            "dtype": NAMES[value.dtype],
            "sizes": list(value.shape),
            "strides": list(value.stride()),
            "values": [number(it) for it in parts.flatten().tolist()],
        }
    if isinstance(value, list | tuple):
        return [encoded(it) for it in value]
    if isinstance(value, complex):
        return {"re": number(value.real), "im": number(value.imag)}
    if isinstance(value, float):
        return {"re": number(value)}
    return {"dtype": NAMES[value]} if isinstance(value, torch.dtype) else value


def record(name: str, arguments: tuple[Any, ...], seed: int) -> dict[str, Any] | None:
    """None where PyTorch merely lacks a kernel, or gives a dtype that has no arithmetic here."""
    base, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, base), overload or "default")
    pairs = list(zip(operator._schema.arguments, arguments, strict=False))
    case = {"name": name, "seed": seed, "arguments": encoded(arguments)}
    written = [it for parameter, it in pairs if parameter.is_write]
    before = [it._version for it in written]
    torch.manual_seed(seed)
    try:
        results = operator(
            *(it for parameter, it in pairs if not parameter.kwarg_only),
            **{parameter.name: it for parameter, it in pairs if parameter.kwarg_only},
        )
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        return None if "not implemented for" in str(error) else case | {"error": True}
    results = list(results) if isinstance(results, list | tuple) else [results]
    if any(it.dtype not in NAMES for it in results):
        return None
    versions = [it._version - version for it, version in zip(written, before, strict=True)]
    return case | {"results": encoded(results), "versions": versions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    rng = random.Random(seed)
    for name, *arguments in overload_calls.calls(rng):
        if case := record(name, tuple(arguments), rng.randrange(2**31)):
            print(json.dumps(case, separators=(",", ":")))


if __name__ == "__main__":
    main()
