# SPDX-License-Identifier: MIT
"""A checkpoint of 1 GiB in 3 shards, loaded and saved beside safetensors."""
from harness import with_torch  # noqa: F401

import ctypes
import json
import mmap
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pinbuf
import safetensors.torch
import torch
from harness import sample
from pinbuf.safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]

# A layer of 84 MiB, as in a Llama with 1.1 billion weights.
LAYER = {"q": (2048, 2048), "k": (256, 2048), "v": (256, 2048), "o": (2048, 2048),
         "gate": (5632, 2048), "up": (5632, 2048), "down": (2048, 5632), "norm": (2048,)}
SHAPES = {"embedding": (4096, 2048)} | {
    f"{layer}.{name}": shape for layer in range(12) for name, shape in LAYER.items()}

libc = ctypes.CDLL(None)
libc.mlock.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def columns(name: str, shape: Any) -> Any:
    return (slice(None), slice(shape[1] // 2)) if len(shape) == 2 else slice(None)


def warm_free_memory() -> None:
    """A virtual machine gives free memory back to its host, and the next to touch it pays."""
    with mmap.mmap(-1, 2 << 30, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, len(memory), 2 << 20):
            memory[offset] = 1


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tensors = {name: torch.empty(shape, dtype=torch.int16)
                        for name, shape in SHAPES.items()}
        for tensor in self.tensors.values():
            pinbuf.fill(tensor, os.urandom(100_003))
        places = {name: f"{3 * n // len(SHAPES)}.safetensors" for n, name in enumerate(SHAPES)}
        self.shards = [folder / shard for shard in sorted(set(places.values()))]
        for shard in self.shards:
            save_file({name: tensor for name, tensor in self.tensors.items()
                       if places[name] == shard.name}, shard)
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))

    def rate(self, load: Callable[[], Tensors], cold: bool = False, halves: bool = False) -> float:
        """Into memory that comes fresh from the kernel."""
        pinbuf.trim()
        libc.munlockall()
        libc.malloc_trim(0)
        for shard in self.shards:
            with open(shard, "rb") as file:
                if cold:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                else:
                    with open(os.devnull, "wb") as nowhere:
                        os.sendfile(nowhere.fileno(), file.fileno(), 0, 1 << 30)
        warm_free_memory()
        start = time.perf_counter()
        loaded = load()
        seconds = time.perf_counter() - start
        for name, tensor in self.tensors.items():
            if not loaded[name].equal(tensor[columns(name, tensor.shape)] if halves else tensor):
                sys.exit(f"{name} was loaded wrongly")
        return sum(int(tensor.nbytes) for tensor in loaded.values()) / seconds / 1e9

    def their_load(self) -> Tensors:
        loaded = {name: tensor.clone() for shard in self.shards
                  for name, tensor in safetensors.torch.load_file(shard).items()}
        if any(libc.mlock(tensor.data_ptr(), tensor.nbytes) for tensor in loaded.values()):
            sys.exit("mlock() failed")
        return loaded

    def their_columns(self) -> Tensors:
        loaded = {}
        for shard in self.shards:
            with safetensors.safe_open(shard, "pt") as file:
                for name in file.keys():
                    part = file.get_slice(name)
                    loaded[name] = part[columns(name, part.get_shape())].contiguous()
        return loaded

    def delay(self, save: Callable[[Tensors, Path], Any]) -> float:
        """For how long a save holds up its caller."""
        path = self.folder / "saved"
        pinbuf.trim()
        warm_free_memory()
        start = time.perf_counter()
        fence = save(self.tensors, path)
        seconds = time.perf_counter() - start
        if fence:
            fence.wait()
        saved = safetensors.torch.load_file(path)
        if not all(saved[name].equal(tensor) for name, tensor in self.tensors.items()):
            sys.exit("the tensors were saved wrongly")
        path.unlink()
        return seconds * 1e3


def their_save(tensors: Tensors, path: Path) -> None:
    safetensors.torch.save_file(tensors, path)
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def run(model: Checkpoint) -> None:
    def load_row(name: str, title: str, speedup: float, cold: bool) -> None:
        sample.run(f"checkpoint/{name}", title, "GB/s", {
            "pinbuf load_file": lambda: model.rate(lambda: load_file(model.folder), cold),
            "safetensors load_file, clone, mlock": lambda: model.rate(model.their_load, cold),
        }, rounds=3, speedup=speedup)

    load_row("warm", "1 GiB in 3 shards, from the page cache to tensors", 3.5, False)
    load_row("cold", "the same from a cold cache", 2.5, True)
    sample.run("checkpoint/columns", "half the columns of each matrix, warm", "GB/s", {
        "pinbuf load_file": lambda: model.rate(lambda: load_file(model.folder, slices=columns),
                                               halves=True),
        "safetensors get_slice, contiguous": lambda: model.rate(model.their_columns, halves=True),
    }, rounds=5, speedup=1)
    sample.run("checkpoint/save", "the time for which saving 1 GiB holds up its caller", "ms", {
        "pinbuf save_file, in the background": lambda: model.delay(
            lambda tensors, path: save_file(tensors, path, background=True)),
        "safetensors save_file, fsync": lambda: model.delay(their_save),
    }, rounds=3, speedup=5)


if os.geteuid() and resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] != resource.RLIM_INFINITY:
    sample.skip("checkpoint/", "needs root, or ulimit -l unlimited")
else:
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as scratch:
        run(Checkpoint(Path(scratch)))
