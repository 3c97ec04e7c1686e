"""Tensors cross between Rust and real PyTorch and NumPy without a copy."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
import torch
from probe import Refused, probe

NUMPY_DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
).split()
CASTABLE_DTYPES = NUMPY_DTYPES + (
    "bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz".split()
)
TORCH_DTYPES = [*CASTABLE_DTYPES, "complex32", "float8_e8m0fnu", "float4_e2m1fn_x2"]
FORMS = (True, False)


def raw(tensor):
    """The bytes of a tensor's elements, as a view with one more dimension."""
    return tensor.unsqueeze(-1).view(torch.uint8)


def describe(tensor):
    name = str(tensor.dtype).removeprefix("torch.")
    return name, list(tensor.shape), list(tensor.stride()), raw(tensor).numpy().tobytes()


class Exchange(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("ignore", ".*ComplexHalf.*")
        self.first = len(probe.deletions)

    def tearDown(self):
        self.assertEqual(set(probe.deletions[self.first :]), {1}, "each deleter runs once")
        self.assertEqual(probe.live_buffers(), 0)

    def check_shared(self, ours, theirs, dtype):
        """`theirs` is a PyTorch view of the other side's memory."""
        self.assertEqual(ours.address(), theirs.data_ptr())
        raw(theirs).fill_(0)
        raw(theirs)[1, 0, 0] = 1
        self.assertEqual(ours.describe(), describe(theirs))
        if dtype in CASTABLE_DTYPES:
            ours.fill(3)
            expected = torch.full(theirs.shape, 3.0).to(theirs.dtype)
            self.assertTrue(torch.equal(raw(theirs), raw(expected)))

    def test_from_pytorch(self):
        for dtype, versioned in itertools.product(TORCH_DTYPES, FORMS):
            with self.subTest(dtype=dtype, versioned=versioned):
                theirs = torch.empty(4, 5, dtype=getattr(torch, dtype))[1:, ::2].t()
                ours = probe.take(theirs, versioned)
                self.check_shared(ours, theirs, dtype)
                self.assertEqual(probe.deletions[-1], 0)

    def test_to_pytorch(self):
        for dtype, versioned in itertools.product(TORCH_DTYPES, FORMS):
            with self.subTest(dtype=dtype, versioned=versioned):
                ours = probe.new(dtype, versioned)
                self.check_shared(ours, torch.from_dlpack(ours), dtype)

    def test_from_numpy(self):
        for dtype, versioned in itertools.product(NUMPY_DTYPES, FORMS):
            with self.subTest(dtype=dtype, versioned=versioned):
                theirs = np.empty((4, 5), dtype)[1:, ::2].T
                self.check_shared(probe.take(theirs, versioned), torch.from_numpy(theirs), dtype)

    def test_to_numpy(self):
        for dtype, versioned in itertools.product(NUMPY_DTYPES, FORMS):
            with self.subTest(dtype=dtype, versioned=versioned):
                ours = probe.new(dtype, versioned)
                theirs = np.from_dlpack(ours)
                if versioned:
                    self.check_shared(ours, torch.from_numpy(theirs), dtype)
                else:
                    # NumPy takes whatever comes in the legacy form as read-only.
                    ours.fill(1)
                    self.assertEqual(theirs.ctypes.data, ours.address())
                    np.testing.assert_array_equal(theirs, np.ones((3, 2), dtype), strict=True)

    def test_either_side_keeps_the_memory_alive(self):
        theirs = torch.from_dlpack(probe.new("int32"))
        self.assertEqual((probe.live_buffers(), probe.deletions[-1]), (1, 0))
        del theirs
        self.assertEqual((probe.live_buffers(), probe.deletions[-1]), (0, 1))
        ours = probe.take(np.full(1 << 12, 7, np.uint8))
        self.assertEqual(ours.describe()[3], b"\x07" * (1 << 12))

    def test_scalars_and_empty_tensors(self):
        for sizes, versioned in itertools.product([(), (0,), (2, 0, 3)], FORMS):
            for theirs in (torch.ones(sizes), np.ones(sizes, np.float32)):
                ours = probe.take(theirs, versioned)
                self.assertEqual(torch.from_dlpack(ours).shape, sizes)
                np.testing.assert_array_equal(np.from_dlpack(ours), np.asarray(theirs), strict=True)

    def test_read_only(self):
        frozen = np.frombuffer(b"abcd", np.uint8)
        with self.assertRaisesRegex(Refused, "read-only"):
            probe.take(frozen).fill(0)
        self.assertFalse(np.from_dlpack(probe.new("int8", read_only=True)).flags.writeable)
        with self.assertRaisesRegex(Refused, "legacy"):
            probe.new("int8", versioned=False, read_only=True).__dlpack__()

    def test_negative_strides_need_a_copy(self):
        backwards = np.arange(24, dtype=np.int16).reshape(2, 3, 4)[::-1, :, ::-2]
        with self.assertRaisesRegex(Refused, "negative"):
            probe.take(backwards)
        self.assertEqual(probe.take(backwards, copy=True).describe()[3], backwards.tobytes())


class Header(unittest.TestCase):
    def test_structs_match_dlpack_h(self):
        """Compiles assertions, written by the Rust side, against PyTorch's copy of the header."""
        compiler = shutil.which("c++")
        folders = [Path(torch.__file__).parent / "include", Path(sys.base_prefix) / "include"]
        headers = [it for folder in folders if (it := folder / "ATen/dlpack.h").exists()]
        if not compiler or not headers:
            self.skipTest("needs a C++ compiler and PyTorch's headers")
        command = [
            compiler,
            "-fsyntax-only",
            "-std=c++17",
            "-include",
            str(headers[0]),
            "-x",
            "c++",
            "-",
        ]
        self.assertIn("static_assert", probe.layout_assertions())
        subprocess.run(command, input=probe.layout_assertions(), text=True, check=True)


class Distributed(unittest.TestCase):
    def test_two_processes_all_reduce_in_place(self):
        script = Path(__file__).with_name("all_reduce.py")
        with tempfile.TemporaryDirectory() as folder:
            commands = [[sys.executable, str(script), str(rank), folder] for rank in (0, 1)]
            processes = [subprocess.Popen(command) for command in commands]
            for process in processes:
                self.addCleanup(process.kill)
            self.assertEqual([process.wait(timeout=120) for process in processes], [0, 0])
