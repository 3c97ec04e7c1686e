"""Writes the schemas of the overloads that aten-native declares, as `torch.ops` has them.

With `--check` it writes nothing, and fails if the file differs.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

SOURCE = Path(__file__).parents[2] / "crates/aten-native/src"
Schema = Any


def declared() -> list[str]:
    rows = (
        re.findall(r'^    "([\w.\s]+)"', path.read_text(), re.MULTILINE)
        for path in SOURCE.glob("families/*.rs")
    )
    return sorted(name for file in rows for row in file for name in row.split())


def overloads(name: str) -> list[Schema]:
    return torch._C._jit_get_schemas_for_operator(f"aten::{name}")


def full_name(schema: Schema) -> str:
    return ".".join(filter(None, [schema.name.removeprefix("aten::"), schema.overload_name]))


def inputs(schema: Schema) -> list[str]:
    return [str(argument.real_type) for argument in schema.arguments if not argument.is_out]


def forms(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """The overloads that do the same with the same arguments, and deliver the result otherwise."""
    name = schema.name.removeprefix("aten::")
    is_view = any(result.alias_info and not result.alias_info.is_write for result in schema.returns)
    in_place = f"__i{name[2:]}" if name.startswith("__") else f"{name}_"
    candidates = [
        ("in-place view" if is_view and "dropout" not in name else "in-place", it)
        for it in overloads(in_place)
    ]
    candidates += [("copy", it) for it in overloads(f"{name}_copy") if is_view]
    for label, other in candidates:
        if inputs(other) == inputs(schema) and not any(
            argument.is_out for argument in other.arguments
        ):
            yield label, other
    for other in overloads(name):
        outs = [str(argument.real_type) for argument in other.arguments if argument.is_out]
        if inputs(other) == inputs(schema) and set(outs) == {"Tensor"} and not schema.is_mutable:
            yield "out", other


def text() -> str:
    names = declared()
    taken, blocks = set(names), ["Written by `cargo xtask exported schemas`."]
    assert len(taken) == len(names), sorted({name for name in names if names.count(name) > 1})
    for name in names:
        found = [it for it in overloads(name.split(".")[0]) if full_name(it) == name]
        assert found, f"PyTorch has no {name}"
        lines = [str(found[0])]
        for label, other in forms(found[0]):
            if full_name(other) not in taken:
                taken.add(full_name(other))
                lines.append(f"{label} {other}")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    path = SOURCE / "declare/schemas.txt"
    if sys.argv[1:] != ["--check"]:
        path.write_text(text())
    elif path.read_text() != text():
        sys.exit(f"{path} differs from torch.ops; run `cargo xtask exported schemas`")
