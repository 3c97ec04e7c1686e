"""What `repack` does, written with PyTorch, and a check of the two against each other.

    cargo build --release -p aten-interop --example repack
    "$TORCH_PYTHON" repack_reference.py target/release/examples/repack [MODELS]

It checks three Hugging Face models bit for bit on each kernel set, then times one of them and
measures its memory (on Linux). MODELS is a folder with a subfolder for each model, named as it is
after the slash. Without it, `huggingface_hub` downloads them.
"""

import argparse
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]

DTYPES = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}
KERNEL_SETS = ("default", "avx2", "avx512")
TIMED_MODEL = "distilbert/distilgpt2"
MODELS = {
    "timm/resnet18.a1_in1k": "--permute *.weight=0,2,3,1 --dtype bf16",
    TIMED_MODEL: "--permute *.weight=1,0 --dtype bf16",
    "sentence-transformers/all-MiniLM-L6-v2": "--pack *.dense.weight=dense --pad *.bias=biases",
}


def repack(tensors: Tensors, options: Sequence[str]) -> Tensors:
    parser = argparse.ArgumentParser()
    for rule in ("--permute", "--pack", "--pad"):
        parser.add_argument(rule, action="append", default=[], type=lambda it: it.rsplit("=", 1))
    parser.add_argument("--dtype")
    rules = parser.parse_args(options)

    result = {}
    for name, tensor in tensors.items():
        for glob, text in rules.permute:
            order = [int(dim) for dim in text.split(",")]
            if fnmatchcase(name, glob) and tensor.dim() == len(order):
                tensor = tensor.permute(order)
        if rules.dtype and tensor.is_floating_point():
            # Casting and reordering in one call is the quickest way that PyTorch has.
            tensor = tensor.to(DTYPES[rules.dtype], memory_format=torch.contiguous_format)
        result[name] = tensor.contiguous()

    joined = {}
    for padded, groups in ((False, rules.pack), (True, rules.pad)):
        for glob, name in groups:
            parts = [result.pop(key) for key in sorted(result) if fnmatchcase(key, glob)]
            nested = torch.nested.nested_tensor(parts)
            joined[f"{name}.sizes"] = nested._nested_tensor_size()
            if padded:
                joined[name] = nested.to_padded_tensor(0)
            else:
                joined[f"{name}.values"] = nested.values()
    return result | joined


def assert_same_bits(found: Tensors, expected: Tensors) -> None:
    def bits(tensor: torch.Tensor) -> torch.Tensor:
        return (
            torch.empty(tensor.numel(), dtype=tensor.dtype)
            .copy_(tensor.flatten())
            .view(torch.uint8)
        )

    assert sorted(found) == sorted(expected), (sorted(found), sorted(expected))
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(bits(found[name]), bits(tensor)), name


def find_model(model: str, folder: Path | None) -> Path:
    if folder:
        return folder / model.split("/")[1] / "model.safetensors"
    hub = importlib.import_module("huggingface_hub")
    return Path(hub.hf_hub_download(model, "model.safetensors"))


def check(program: Path, source: Path, output: Path, options: list[str]) -> None:
    expected = repack(load_file(source), options)
    for kernels in KERNEL_SETS:
        environment = os.environ | {"ATEN_CPU_CAPABILITY": kernels}
        command = [str(program), str(source), str(output), *options]
        summary = subprocess.check_output(command, env=environment, text=True)
        assert_same_bits(load_file(output), expected)
        print("  same bits:", summary.splitlines()[-1])


def compare_speed(program: Path, source: Path, output: Path, options: list[str]) -> None:
    def ours() -> None:
        command = [str(program), str(source), str(output), *options, "--threads", "2"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def theirs() -> None:
        save_file(repack(load_file(source), options), output)
        with open(output, "rb+") as file:
            os.fsync(file.fileno())

    def seconds(work: Callable[[], None]) -> float:
        output.unlink(missing_ok=True)
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    torch.set_num_threads(2)
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(12)][1:]
    for label, pick in (("median", statistics.median), ("best", min)):
        mine, pytorch = (pick(column) for column in zip(*rounds, strict=True))
        print(
            f"  {label}: repack {mine:.3f} s, PyTorch {pytorch:.3f} s, ratio {mine / pytorch:.2f}"
        )


def measure_memory(program: Path, source: Path, output: Path, options: list[str]) -> None:
    """Samples the resident memory that no file backs, which leaves out the mapped input."""
    command = [str(program), str(source), str(output), *options, "--threads", "2"]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    peak = max(peak, int(line.split()[1]) * 1024)
    largest = max(tensor.nbytes for tensor in load_file(output).values())
    print(f"  memory: {peak / 1e6:.1f} MB; the largest output tensor has {largest / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("models", type=Path, nargs="?")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for model, options in MODELS.items():
            print(model, options)
            source, output = find_model(model, arguments.models), Path(folder, "out.safetensors")
            job = arguments.program.resolve(), source, output, options.split()
            check(*job)
            if model == TIMED_MODEL:
                compare_speed(*job)
            if sys.platform == "linux":
                measure_memory(*job)


if __name__ == "__main__":
    main()
