"""Who takes part, and how each is built."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parents[2]

REFERENCE, YARDSTICK, OURS = "libtorch", "memcpy", "ours"
RIVALS = (REFERENCE, "libtorch-inf", "candle", "ndarray", "ndarray-view", "numpy")
# Our slower kernel sets, by the name under which each takes part.
FORCED = {"ours-avx2": "avx2", "ours-default": "default"}
CAPABILITY = "ATEN_CPU_CAPABILITY"

TORCH_QUERY = """
import json, torch
from torch.utils import cpp_extension as ext
abi = int(torch.compiled_with_cxx11_abi())
print(json.dumps([torch.__version__, abi, ext.include_paths(), ext.library_paths()]))
"""


@dataclass
class Contestant:
    command: list[str]
    # The prefixes of the workloads that it is asked for.
    scope: tuple[str, ...] = ("",)
    environment: dict[str, str] = field(default_factory=dict)


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def target_dir() -> Path:
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def build_libtorch(cache: Path) -> str:
    query = [sys.executable, "-c", TORCH_QUERY]
    answer = subprocess.run(query, check=True, stdout=subprocess.PIPE)
    version, abi, includes, libraries = json.loads(answer.stdout.splitlines()[-1])
    source = PACKAGE / "peers/libtorch.cpp"
    flags = ["-std=c++20", "-O2", "-DNDEBUG", f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]
    flags += [f"-I{path}" for path in includes]
    for path in libraries:
        # Some distributions keep only links here, and the real libraries elsewhere.
        real = (Path(path) / "libc10.so").resolve().parent
        flags += [f"-L{real}", f"-Wl,-rpath,{real}"]
    flags += ["-ltorch_cpu", "-lc10"]
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    key = hashlib.sha256(source.read_bytes() + repr([version, compiler, flags]).encode())
    binary = cache / f"libtorch-{key.hexdigest()[:12]}"
    if not binary.exists():
        log(f"building the libtorch {version} peer")
        partial = binary.with_suffix(".partial")
        subprocess.run([*compiler, str(source), *flags, "-o", str(partial)], check=True)
        partial.replace(binary)
    return str(binary)


def cargo_build(target: Path, arguments: Sequence[str], environment: dict[str, str]) -> Path:
    command = ["cargo", "build", "--release", "-p", "bench", "--target-dir", str(target)]
    subprocess.run([*command, *arguments], check=True, cwd=ROOT, env=environment | dict(os.environ))
    return target / "release"


def build_peers(names: Sequence[str]) -> dict[str, Contestant]:
    """The peers of these names, and always libtorch, whose checks are the right ones."""
    cache = Path(os.environ.get("PEERS_CACHE") or target_dir() / "peers").resolve()
    cache.mkdir(parents=True, exist_ok=True)
    libtorch, fixed = build_libtorch(cache), ("meta.", "copy.", "alloc.", "nested.")
    peers = {
        REFERENCE: Contestant([libtorch]),
        # Inference mode changes only per-tensor overhead, so it sits out the bulk copies.
        "libtorch-inf": Contestant([libtorch, "--inference"], ("meta.", "nested.many_")),
        "numpy": Contestant([sys.executable, str(PACKAGE / "peers/numpy_peer.py")], fixed),
    }
    if set(names) - peers.keys():
        tuned = {
            "RUSTFLAGS": "-C target-cpu=native",
            "CARGO_PROFILE_RELEASE_LTO": "thin",
            "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "1",
        }
        built = cargo_build(cache, ["--no-default-features", "--features", "peers"], tuned)
        peers["candle"] = Contestant([str(built / "candle_peer")], fixed)
        peers["ndarray"] = Contestant([str(built / "ndarray_peer")], fixed)
        peers["ndarray-view"] = Contestant([str(built / "ndarray_peer"), "--borrowed"], fixed)
        peers[YARDSTICK] = Contestant([str(built / "memcpy_peer")])
    return {name: peers[name] for name in (REFERENCE, *names)}


def kernel_set(contestant: Contestant) -> str:
    """The name of the kernels that one of our contestants runs on."""
    command, environment = [*contestant.command, "--capability"], contestant.environment
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def build_ours(capability: str | None) -> dict[str, Contestant]:
    """Our contestant; and unless `capability` forces its kernels, one for each slower set."""
    command = [str(cargo_build(target_dir(), ["--bin", "contestant"], {}) / "contestant")]
    if capability:
        forced = Contestant(command, environment={CAPABILITY: capability})
        if kernel_set(forced) != capability:
            raise OSError(f"this CPU cannot run the {capability} kernels")
        return {OURS: forced}
    ours = {OURS: Contestant(command)}
    for name, kernels in FORCED.items():
        forced = Contestant(command, ("copy.",), {CAPABILITY: kernels})
        if kernel_set(forced) == kernels != kernel_set(ours[OURS]):
            ours[name] = forced
    return ours
