"""Checkpoints as people save them go through `repack`, and back to PyTorch and transformers."""

import argparse
import collections
import copy
import dataclasses
import datetime
import enum
import io
import json
import os
import pathlib
import pickletools
import subprocess
import tempfile
import unittest
import warnings
import zipfile

import numpy as np
import torch
import transformers
from repack_reference import assert_same_bits
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

Point = collections.namedtuple("Point", "x y")


class Stage(enum.Enum):
    FIT = "fit"


@dataclasses.dataclass(slots=True)
class Slotted:
    best: torch.Tensor


class Attributes(dict):
    pass


class Callback:
    def __init__(self, best):
        self.best, self.folder, self.owner = best, pathlib.PurePosixPath("runs/a"), self


class Calls:
    """Pickles as a call."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten())
        self.head, self.twin = nn.Linear(3, 3, bias=False), nn.Linear(3, 3)
        self.twin.weight = self.head.weight
        self.register_buffer("passing", torch.ones(3), persistent=False)

    def forward(self, x):
        return self.twin(self.head(self.body(x))) * self.passing


def as_python2(path):
    """Its text is byte strings, whose opcode has the same layout."""
    data = bytearray(path.read_bytes())
    stream = io.BytesIO(data)
    for _ in range(5):  # Magic number, version, system, the object, the storages' keys.
        for opcode, _, at in pickletools.genops(stream):
            if opcode.name == "BINUNICODE":
                data[at] = ord("T")
    path.write_bytes(data)


class Case(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source = self.folder / "in.pt"

    def repack(self, source, output, *options):
        command = [os.environ["REPACK"], source, self.folder / output, *options]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.notes = done.stderr
        return self.folder / output

    def rewritten(self, value, *options):
        torch.save(value, self.source)
        output = self.repack(self.source, "out.pt", *options)
        self.assertIsNone(zipfile.ZipFile(output).testzip())
        return torch.load(output, weights_only=True, mmap=True)


class Reading(Case):
    def check(self, tensors, metadata=None, left_out=()):
        output = self.repack(self.source, "out.safetensors")
        assert_same_bits(load_file(output), tensors)
        with safe_open(output, "pt") as file:
            self.assertLessEqual((metadata or {}).items(), file.metadata().items())
        for name in left_out:
            self.assertIn(f"`{name}`", self.notes)
        torch.load(self.repack(self.source, "out.pt"), weights_only=True)

    def check_every_encoding(self, value, *expected, **more):
        for is_zip, protocol in ((is_zip, it) for is_zip in (False, True) for it in range(6)):
            with self.subTest(is_zip=is_zip, protocol=protocol):
                options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
                torch.save(value, self.source, **options)
                self.check(*expected, **more)

    def test_a_state_dict(self):
        weights = Net().state_dict() | {"view": torch.randn(4, 5)[1:, ::2].t()}
        self.check_every_encoding(weights, weights)

    def test_python_2(self):
        weights = Net().state_dict()
        pairs = Calls(collections.OrderedDict, [list(item) for item in weights.items()])
        torch.save(pairs, self.source, _use_new_zipfile_serialization=False)
        as_python2(self.source)
        self.check(weights)

    def test_objects_are_data(self):
        w = torch.randn(3, 4)
        value = {
            "args": argparse.Namespace(lr=0.5, mean=w),
            "stop": Callback(w),
            "point": Point(w, 2),
            "by_name": collections.defaultdict(list, a=[w]),
            "settings": Attributes(w=w, depth=2),
            "queue": collections.deque([w]),
            "stage": Stage.FIT,
            "day": datetime.date(2020, 1, 2),
            "by": torch.__version__,
            "epoch": 3,
        }
        names = ["args.mean", "stop.best", "point.0", "by_name.a.0", "settings.w", "queue.0"]
        metadata = {"args.lr": "0.5", "epoch": "3", "stage": "fit", "settings.depth": "2"}
        self.check_every_encoding(value, dict.fromkeys(names, w), metadata, ["args.__class__"])
        torch.save({"slots": Slotted(w)}, self.source)
        self.check({"slots.best": w})

    def test_nothing_is_executed_or_laundered(self):
        witness = self.folder / "executed"
        torch.save({"w": torch.ones(2), "x": Calls(os.mkdir, str(witness))}, self.source)
        self.check({"w": torch.ones(2)}, left_out=["x.__class__"])
        torch.load(self.folder / "out.pt", weights_only=False)
        self.assertFalse(witness.exists())

    def test_a_module_gives_its_state_dict(self):
        net = Net().eval()
        self.check_every_encoding(net, net.state_dict(), left_out=["passing"])
        for made in (torch.jit.script(net), torch.jit.trace(net, torch.randn(2, 2, 3, 3))):
            made.save(self.source)
            self.check(torch.jit.load(self.source).state_dict())

    def test_numpy_values(self):
        grid = np.arange(120_000.0).reshape(400, 300)
        arrays = {"large": grid, "fortran": grid[:5, :3].copy("F"), "empty": np.zeros((0, 2))}
        arrays |= {"mask": grid[0] > 5, "big": grid[:2].astype(">i4"), "none": np.array(2.5, "f2")}
        numbers = {"step": np.int64(7), "loss": np.float32(0.25), "done": np.bool_(True)}
        tensors = {k: torch.tensor(v.astype(v.dtype.newbyteorder("="))) for k, v in arrays.items()}
        value = arrays | numbers | {"labels": np.array(["a", "b"])}
        self.check_every_encoding(value, tensors, {"step": "7", "loss": "0.25"}, ["labels"])

    def test_keys_of_every_kind(self):
        w = torch.randn(2)
        value = {(1, "a"): w, 0.5: w, b"raw": w, None: w, 7: w}
        names = ["(1, 'a')", "0.5", "b'raw'", "None", "7"]
        self.check_every_encoding(value, dict.fromkeys(names, w))
        self.assertEqual(list(self.rewritten(value)), list(value))

    def test_storages_and_tensors_of_other_devices(self):
        w = torch.randn(2, 3)
        rebuild = torch._utils._rebuild_device_tensor_from_cpu_tensor
        value = {"xla": Calls(rebuild, w, torch.float, "xla:0", False), "storage": w.storage()}
        self.check_every_encoding(value, {"xla": w, "storage": w.flatten()})

    def test_an_entry_that_is_no_tensor_here_stops_no_other(self):
        w = torch.randn(2, 3)
        others = {
            "coo": w.to_sparse(),
            "csr": w.to_sparse_csr(),
            "quantized": torch.quantize_per_tensor(w, 0.1, 0, torch.qint8),
            "meta": w.to("meta"),
        }
        self.check_every_encoding(others | {"w": w}, {"w": w}, left_out=others)


class Writing(Case):
    def test_every_dtype(self):
        dtypes = {it for it in vars(torch).values() if isinstance(it, torch.dtype)}
        tensors = {}
        for dtype in (it for it in dtypes if not str(it).startswith("torch.q")):
            tensor = (torch.arange(6 * dtype.itemsize) % 2).byte().view(dtype).reshape(2, 3)
            try:
                torch.save(tensor, self.source)
                torch.load(self.source, weights_only=True)
            except Exception:  # PyTorch has dtypes that it cannot save.
                continue
            tensors[str(dtype)] = tensor
        self.assertGreater(len(tensors), 25)
        for name, found in self.rewritten(tensors).items():
            self.assertEqual(found.dtype, tensors[name].dtype)
            self.assertTrue(torch.equal(found.view(torch.uint8), tensors[name].view(torch.uint8)))

    def test_strides_ties_and_flags(self):
        base, numbers = torch.randn(300, 300), torch.randn(3, dtype=torch.cfloat)
        value = {"base": base, "tied": base, "window": base[1:, ::2].t(), "conj": numbers.conj()}
        value |= {"wide": base[0].expand(5, 300), "parameter": nn.Parameter(torch.ones(2))}
        for options, dtype in (((), torch.float), (("--dtype", "bf16"), torch.bfloat16)):
            found = self.rewritten(value, *options)
            for name, tensor in value.items():
                expected = tensor if tensor.is_complex() else tensor.to(dtype)
                self.assertTrue(torch.equal(found[name], expected), name)
                self.assertEqual(found[name].stride(), tensor.stride(), name)
                self.assertIs(type(found[name]), type(tensor))
            self.assertEqual(found["window"].data_ptr(), found["tied"][1].data_ptr())
            self.assertLess((self.folder / "out.pt").stat().st_size, 1.05 * found["base"].nbytes)

    def test_plain_values_and_nested_tensors(self):
        values = [1 << 80, -300, 1j, 0.5, None, True, "é", b"\xff", {1}, (), {}, torch.Size([2])]
        values += [torch.bfloat16, torch.device("cuda:1"), collections.Counter([3]), bytearray(2)]
        parts = [torch.randn(2, 3), torch.randn(0, 3), torch.randn(4, 3)]
        found = self.rewritten({"values": values, "nested": torch.nested.nested_tensor(parts)})
        self.assertEqual(found["values"], values)
        self.assertEqual(list(map(type, found["values"])), list(map(type, values)))
        self.assertTrue(all(map(torch.equal, found["nested"].unbind(), parts)))
        self.assertEqual(self.notes, "")

    def test_renaming_keeps_the_tree(self):
        weights = nn.DataParallel(Net()).state_dict()
        found = self.rewritten({"model": weights, "n": 1}, "--rename", "model.module.*=model.*")
        Net().load_state_dict(found["model"])
        Net().load_state_dict(self.rewritten({"model": weights}, "--rename", "model.module.*=*"))
        lightning = {"state_dict": Net().state_dict(), "epoch": 1}
        options = "--only", "state_dict", "--rename", "state_dict.*=*"
        Net().load_state_dict(self.rewritten(lightning, *options))
        wrapped = self.rewritten(Net().state_dict(), "--rename", "*=module.*")
        nn.DataParallel(Net()).load_state_dict(wrapped)

    def test_training_resumes_with_the_same_next_step(self):
        def start():
            net = Net()
            optimizer = torch.optim.AdamW(net.parameters(), 0.01, amsgrad=True)
            return net, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])

        def step(net, optimizer, schedule):
            optimizer.zero_grad()
            net(torch.randn(4, 2, 3, 3)).square().sum().backward()
            optimizer.step()
            schedule.step()

        run, resumed = start(), start()
        for _ in range(3):
            step(*run)
        states = [copy.deepcopy(part.state_dict()) for part in run]
        others = {"args": argparse.Namespace(lr=0.01), "best": np.float64(0.5)}
        found = self.rewritten({"states": states, "random": torch.get_rng_state()} | others)
        step(*run)
        for part, state in zip(resumed, found["states"], strict=True):
            part.load_state_dict(state)
        torch.set_rng_state(found["random"].clone())
        step(*resumed)
        assert_same_bits(resumed[0].state_dict(), run[0].state_dict())
        self.assertEqual(resumed[2].state_dict(), run[2].state_dict())


class Shards(Case):
    def check(self, model, shard_bytes):
        tokens = torch.randint(model.config.vocab_size, (2, 16))
        torch.save(model.state_dict(), self.source)
        for name in ("model.safetensors", "pytorch_model.bin"):
            with self.subTest(name), torch.no_grad():
                folder = self.folder / name.split(".")[1]
                model.config.save_pretrained(folder)
                self.repack(self.source, folder / name, "--shard", str(shard_bytes // 2))
                self.repack(folder, folder / name, "--shard", str(shard_bytes))
                index = json.loads((folder / f"{name}.index.json").read_text())
                shards = set(index["weight_map"].values())
                self.assertGreater(len(shards), 2)
                self.assertEqual(len(list(folder.iterdir())), len(shards) + 2)
                found, report = type(model).from_pretrained(folder, output_loading_info=True)
                self.assertFalse(any(report.values()), report)
                self.assertTrue(torch.equal(found(tokens).logits, model(tokens).logits))

    def test_from_pretrained_loads_a_small_model(self):
        config = transformers.GPT2Config(n_embd=16, n_layer=3, n_head=2, n_positions=16)
        self.check(transformers.GPT2LMHeadModel(config).eval(), 20_000)

    @unittest.skipIf("SKIP_DOWNLOADS" in os.environ, "it downloads a model")
    def test_from_pretrained_loads_distilgpt2(self):
        self.check(transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2"), 10**8)
