"""One of two local processes that sum a Rust tensor in place: `all_reduce.py RANK FOLDER`."""

import os
import struct
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from probe import probe


def main(rank: int, folder: Path) -> None:
    if sys.platform in ("linux", "darwin"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    rendezvous, timeout = (folder / "rendezvous").as_uri(), timedelta(seconds=60)
    dist.init_process_group("gloo", rendezvous, timeout, world_size=2, rank=rank)

    ours = probe.new("float32", strided=False)
    ours.fill(rank + 1.5)
    dist.all_reduce(torch.from_dlpack(ours))
    dist.destroy_process_group()
    assert ours.describe()[3] == struct.pack("f", 1.5 + 2.5) * 12


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
