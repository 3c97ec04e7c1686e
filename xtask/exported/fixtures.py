"""Writes the small archives that the tests of aten-export run, each with PyTorch's results.

`NAME.safetensors` has the inputs of `NAME.pt2`, and its results as `0`, `1`, and so on. With a
PyTorch before 2.14 it writes just two archives, whose names end in that version.
"""

import json
import logging
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import forms
import torch
from cases import Case
from safetensors.torch import save_file

FOLDER = Path(__file__).parents[2] / "crates/aten-export/tests/archives"
TINY = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "head_dim": 4}


def without_metadata(entry: dict[str, Any]) -> dict[str, Any]:
    """A node's metadata has the paths of whoever exported it."""
    return entry | {"metadata": {}} if "metadata" in entry else entry


def keep(case: Case, name: str) -> None:
    with zipfile.ZipFile(case.program) as old, zipfile.ZipFile(FOLDER / f"{name}.pt2", "w") as new:
        for member in old.namelist():
            data = old.read(member)
            if "/models/" in member:
                data = json.dumps(json.loads(data, object_hook=without_metadata)).encode()
            method = zipfile.ZIP_DEFLATED if member.endswith(".json") else zipfile.ZIP_STORED
            new.writestr(zipfile.ZipInfo(member), data, method)
    tensors = (case.inputs or {}) | {str(at): result for at, result in enumerate(case.wanted)}
    copies = {key: tensor.contiguous().clone() for key, tensor in tensors.items()}
    save_file(copies, FOLDER / f"{name}.safetensors")


class WrittenInput(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.as_strided((2, 2), (1, 2), 0) * x.add_(1).sum()


def written_input(folder: Path) -> Case:
    x = torch.arange(6.0).view(2, 3)
    torch.export.save(torch.export.export(WrittenInput(), (x.clone(),)), path := folder / "w.pt2")
    return Case("written-input", path, [WrittenInput()(x.clone())], {"x": x})


def models(folder: Path) -> Iterator[Case]:
    import architectures  # It needs transformers, which an older PyTorch may lack.

    yield written_input(folder)
    stages = {"hidden_sizes": [4, 8], "depths": [1, 1], "layer_type": "basic", "embedding_size": 4}
    chosen: architectures.Models = {"bert": ("text", TINY), "llama": ("text", TINY)}
    yield from architectures.cases(1, folder, chosen)
    module = architectures.FirstResult(
        architectures.small_model("resnet", stages), ["pixel_values"]
    )
    image = torch.randn(1, 3, 24, 20)
    program = torch.export.export(module.eval(), (image,))
    torch.export.save(program, path := folder / "resnet.pt2")
    yield Case("resnet", path, [module(image)], {"inputs_0": image})


@torch.no_grad()
def main() -> None:
    logging.disable(logging.CRITICAL)
    FOLDER.mkdir(parents=True, exist_ok=True)
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    with tempfile.TemporaryDirectory() as scratch:
        for case in forms.cases(1, Path(scratch)):
            if release >= (2, 14):
                keep(case, case.name)
            elif case.name in ("encoder", "cond"):
                keep(case, f"{case.name}-{release[0]}.{release[1]}")
        for case in models(Path(scratch)) if release >= (2, 14) else ():
            keep(case, case.name)


if __name__ == "__main__":
    main()
