# SPDX-License-Identifier: MIT
"""Checkpoints beside safetensors: 1 GiB in 3 shards, and many small reads."""
from harness import with_torch  # noqa: F401

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import pinbuf.safetensors.torch
import safetensors.torch
import torch
from harness import sample
from harness.weights import SCRATCH, Tensors, free_memory, libc, rate, set_cache
from pinbuf.safetensors.torch import load_file, save_file

# A layer of 84 MiB, as in a Llama with 1.1 billion weights.
LAYER = {"q": (2048, 2048), "k": (256, 2048), "v": (256, 2048), "o": (2048, 2048),
         "gate": (5632, 2048), "up": (5632, 2048), "down": (2048, 5632), "norm": (2048,)}
SHAPES = {"embedding": (4096, 2048)} | {
    f"{layer}.{name}": shape for layer in range(12) for name, shape in LAYER.items()}


def columns(name: str, shape: Any) -> Any:
    return (slice(None), slice(shape[1] // 2)) if len(shape) == 2 else slice(None)


def touched(tensors: Tensors) -> Tensors:
    for tensor in tensors.values():
        tensor.view(-1)[::4096 // tensor.element_size()].max()
    return tensors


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
        set_cache(self.shards, cold)
        return rate(load, {name: tensor[columns(name, tensor.shape)] if halves else tensor
                           for name, tensor in self.tensors.items()})

    def second_rate(self, load: Callable[[], Tensors]) -> float:
        """From the page cache as the same loader left it, after a cold start."""
        set_cache(self.shards, True)
        load()
        return rate(load, self.tensors)

    def our_maps(self) -> Tensors:
        """Locked, so every page is there without a touch."""
        tensors = load_file(self.folder, mode="map")
        if {(pinbuf.lookup(one) or ())[2:] for one in tensors.values()} != {("locked", "map")}:
            sys.exit("a tensor is not locked in place")
        return tensors

    def their_maps(self) -> Tensors:
        return touched({name: tensor for shard in self.shards
                        for name, tensor in safetensors.torch.load_file(shard).items()})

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
        free_memory()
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
    ours, theirs = "pinbuf load_file, mode=\"map\"", "safetensors load_file, every page touched"
    sample.run("checkpoint/map-cold", "1 GiB in place, to tensors, cold", "GB/s", {
        ours: lambda: model.rate(model.our_maps, cold=True),
        theirs: lambda: model.rate(model.their_maps, cold=True),
    }, rounds=5, speedup=1.5)
    sample.run("checkpoint/map-again", "the same, on a second start", "GB/s", {
        ours: lambda: model.second_rate(model.our_maps),
        theirs: lambda: model.second_rate(model.their_maps),
        "pinbuf, every page touched": lambda: model.second_rate(lambda: touched(model.our_maps())),
    }, aside=["pinbuf, every page touched"], rounds=5, speedup=8)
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


def small_row(path: Path, name: str, title: str, tensors: Tensors, speedup: float,
              read: Callable[[Any, Callable[[Any], Any]], Tensors]) -> None:
    """read() gets a package, and the call that turns one of its tensors into a packed copy."""
    def copy(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone(memory_format=torch.contiguous_format)

    if not sample.wanted(name := f"checkpoint/small-{name}"):
        return
    safetensors.torch.save_file(tensors, path)
    expected = read(safetensors.torch, copy)
    sample.run(name, title, "GB/s", {
        "pinbuf": lambda: rate(lambda: read(pinbuf.safetensors.torch, lambda one: one), expected),
        "safetensors, and a clone": lambda: rate(lambda: read(safetensors.torch, copy), expected),
    }, speedup=speedup)


def run_small(path: Path) -> None:
    def one_by_one(package: Any, own: Any) -> Tensors:
        with package.safe_open(path, "pt") as file:
            return {name: own(file.get_tensor(name)) for name in file.keys()}

    def rows(package: Any, own: Any) -> Tensors:
        with package.safe_open(path, "pt") as file:
            return {str(row): own(file.get_slice("table")[row]) for row in range(0, 17000, 17)}

    many = {f"layer.{number}.weight": torch.rand(64, 128) for number in range(1500)}
    small_row(path, "load", "load_file of 1,500 tensors of 32 KiB", many, 1.5,
              lambda package, own: {name: own(tensor)
                                    for name, tensor in package.load_file(path).items()})
    small_row(path, "get", "get_tensor for each of them", many, 1, one_by_one)
    small_row(path, "rows", "get_slice(name)[row] for 1,000 rows of 3 KiB",
              {"table": torch.rand(17000, 768)}, 1, rows)
    for layout, shape, index in ("last", (256, 256, 256, 3), numpy.s_[:, 16:240, 16:240, 0]), \
                                ("first", (256, 3, 256, 256), numpy.s_[:, 0, 16:240, 16:240]):
        small_row(path, f"crop-{layout}", f"a crop of 256 images, one of 3 channels {layout}",
                  {"images": torch.randint(256, shape, dtype=torch.uint8)}, 1,
                  lambda package, own: {
                      "": own(package.safe_open(path, "pt").get_slice("images")[index])})


with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
    if os.geteuid() and resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] != resource.RLIM_INFINITY:
        sample.skip("checkpoint/", "needs root, or ulimit -l unlimited")
    elif not sys.argv[1:] or not all("/small" in row for row in sys.argv[1:]):
        run(Checkpoint(Path(scratch)))
    run_small(Path(scratch) / "small")
