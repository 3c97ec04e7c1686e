"""Files made just now by PyTorch, NumPy and safetensors go through `repack`, and back to them."""

import functools
import itertools
import os
import random
import subprocess
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
import torch
from probe import probe
from repack_reference import DTYPES, KERNEL_SETS, assert_same_bits, repack
from safetensors import safe_open
from safetensors.torch import load_file, save_file


def random_tensors(seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)

    def tensor(rank, dtype=torch.float):
        return (torch.randn([choose.randint(1, 19) for _ in range(rank)]) * 100).to(dtype)

    tensors = {"step": torch.tensor(7), "empty": torch.empty(0, 3), "mask": tensor(2, torch.bool)}
    for layer in range(12):
        tensors[f"{layer}.conv.weight"] = tensor(4, choose.choice(list(DTYPES.values())))
        tensors[f"{layer}.dense.weight"] = tensor(2)
        tensors[f"{layer}.table"] = tensor(3, torch.int16)
        tensors[f"{layer}.bias"] = tensor(1)
    return tensors


def load(path):
    if path.suffix == ".npz":
        return {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    return load_file(path)


class Files(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("ignore", ".*nested tensors.*")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_repack(self, source, output, options, kernels="default"):
        command = [os.environ["REPACK"], source, output, *options]
        environment = os.environ | {"ATEN_CPU_CAPABILITY": kernels}
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
        return load(output)

    def test_repack_agrees_with_pytorch_between_all_formats(self):
        savers = {
            "in.safetensors": save_file,
            "in.pt": lambda it, path: torch.save(
                {k: v.t() if v.dim() == 2 else v for k, v in it.items()}, path
            ),
            "in.npz": lambda it, path: np.savez_compressed(
                path, **{k: v.numpy() for k, v in it.items()}
            ),
        }
        cases = [
            ("in.safetensors", "out.safetensors", "bf16"),
            ("in.safetensors", "out.npz", "f16"),
            ("in.pt", "out.safetensors", "f64"),
            ("in.pt", "out.npz", "f32"),
            ("in.npz", "out.safetensors", "bf16"),
            ("in.npz", "out.npz", "f16"),
        ]
        for seed, (source, output, dtype) in enumerate(cases):
            with self.subTest(source=source, output=output):
                tensors = random_tensors(seed)
                if source == "in.npz":
                    tensors = {k: v for k, v in tensors.items() if v.dtype != torch.bfloat16}
                savers[source](tensors, self.folder / source)
                if source == "in.pt":
                    tensors = torch.load(self.folder / source)
                options = (
                    f"--permute *.weight=0,2,3,1 --permute *.weight=1,0 --permute 1*=-1,0,1 "
                    f"--dtype {dtype} --pack *.dense.*=dense --pad *.bias=biases --pad *.table=t"
                ).split()
                paths = self.folder / source, self.folder / output
                found = self.run_repack(*paths, options, KERNEL_SETS[seed % 3])
                assert_same_bits(found, repack(tensors, options))

    def test_metadata_passes_through(self):
        path, metadata = self.folder / "both.safetensors", {"format": "pt", "note": 'é "\n'}
        save_file({"w": torch.ones(2)}, path, metadata)
        self.run_repack(path, path, ["--dtype", "f16"])
        with safe_open(path, "pt") as file:
            self.assertEqual(file.metadata(), metadata)

    def test_numpy_reads_every_form_that_is_written(self):
        base = np.arange(24).reshape(2, 3, 4)
        codes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
        arrays = [base.astype(code) for code in codes]
        arrays += [base.T, base[:, 1:, ::2], np.array(1.5), np.zeros((0, 2)), np.arange(3)]
        forms = [("npy", False), ("npz", False), ("npz", True)]
        for array in arrays:
            for (extension, compressed), big in ((f, big) for f in forms for big in (False, True)):
                path = self.folder / f"array.{extension}"
                probe.take(array).save(path, compressed, big)
                found = np.load(path)["tensor"] if extension == "npz" else np.load(path)
                self.assertEqual(found.dtype, array.dtype.newbyteorder(">" if big else "<"))
                self.assertEqual(np.isfortran(found), np.isfortran(array))
                np.testing.assert_array_equal(found.astype(array.dtype), array, strict=True)


class CommandLine(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        save_file({"w": torch.ones(300, 300)}, self.folder / "in.safetensors")

    def run_repack(self, arguments, **options):
        command = [os.environ["REPACK"], *arguments.split()]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **options)

    def check_failure(self, arguments, status, words, **options):
        before = {path: path.read_bytes() for path in self.folder.iterdir()}
        result = self.run_repack(arguments, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, words)
        self.assertEqual(len(result.stderr.splitlines()) == 1, status == 1, result.stderr)
        self.assertEqual({path: path.read_bytes() for path in self.folder.iterdir()}, before)

    def test_without_arguments_it_checks_itself(self):
        result = self.run_repack("", check=True)
        self.assertRegex(result.stdout, "(?s)kernels.*plain copy.*every element is right")

    def test_bad_usage_has_status_2(self):
        self.check_failure("in.safetensors", 2, "OUT")
        for option in ("--permute w", "--permute w=a,b", "--dtype i32", "--pack w=", "--threads 0"):
            self.check_failure(f"in.safetensors out.npz {option}", 2, option.split()[0])

    def test_a_failure_has_status_1_and_leaves_nothing(self):
        (self.folder / "cut.safetensors").write_bytes(
            (self.folder / "in.safetensors").read_bytes()[:-1]
        )
        self.check_failure("cut.safetensors in.safetensors", 1, "cut.safetensors: it is cut short")
        self.check_failure("in.safetensors out.npz --pack x*=n", 1, r"x\*=n.*selects nothing")
        self.check_failure("in.safetensors out.npz --permute w=1,1", 1, "w=1,1.*no permutation")
        self.check_failure("in.safetensors out.npz --dtype bf16", 1, "out.npz.*bfloat16")
        self.check_failure("in.safetensors out.npz --device cuda:200", 1, "(?i)cuda")

    @unittest.skipIf(os.name == "nt", "limits the size of files as only Unix can")
    def test_running_out_of_room(self):
        import resource

        # The second limit leaves room for the data, and none for what surrounds it.
        for limit, output in itertools.product((1000, 360_010), ("in.safetensors", "out.npz")):
            restrict = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
            arguments = f"in.safetensors {output}"
            self.check_failure(arguments, 1, f"{output}: cannot write it", preexec_fn=restrict)
