# SPDX-License-Identifier: GPL-2.0
"""The steps of make check-gpu that use torch. They compare on the CPU, as the stand-in must."""
import contextlib
import functools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

import pinbuf.torch
from pinbuf.safetensors.torch import load_file, safe_open, save_file

Tensors = dict[str, torch.Tensor]
New = Callable[..., torch.Tensor]

MIB, COUNT, ITEMS = 1 << 20, 40, 1 << 16
SECOND = 2_000_000_000  # about, in a GPU's cycles


def blocks(new: New = pinbuf.torch.empty, count: int = COUNT) -> Iterator[torch.Tensor]:
    return (new(ITEMS, dtype=torch.int64).fill_(number) for number in range(count))


def batches() -> Iterable[torch.Tensor]:
    rows = torch.arange(COUNT).view(-1, 1).repeat(1, ITEMS)
    return pinbuf.torch.DataLoader(rows, None, num_workers=2)


def spoilt(tensors: Iterable[torch.Tensor]) -> int:
    """How many uploads go wrong behind a slow kernel. Tensor N is full of N, and dies at once."""
    uploads = torch.empty(COUNT, ITEMS, dtype=torch.int64, device="cuda")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SECOND)
        for upload, tensor in zip(uploads, tensors, strict=True):
            assert tensor.is_pinned() and pinbuf.lookup(tensor.data_ptr())
            upload.copy_(tensor, non_blocking=True)
    stream.synchronize()
    return sum(not (upload == number).all() for number, upload in enumerate(uploads.cpu()))


def check_graph(new: New) -> None:
    """Dropping tensors does not ruin a capture, and one that is made in it serves each replay."""
    target, graph = torch.empty(ITEMS, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    earlier = list(blocks(new))
    for tensor in earlier:
        target.copy_(tensor, non_blocking=True)
    with torch.cuda.graph(graph):
        earlier.clear()
        target.copy_(new(ITEMS, dtype=torch.int64).fill_(-7), non_blocking=True)
    for _ in range(3):
        assert not spoilt(blocks(new))
        others = [*blocks(new), *blocks(new)]
        graph.replay()
        assert (target.cpu() == -7).all() and others


def assert_same(got: Tensors, wanted: Tensors, device: str) -> None:
    assert got.keys() == wanted.keys()
    for name, tensor in got.items():
        assert tensor.device.type == device and tensor.cpu().equal(wanted[name]), name


def compare(contenders: dict[str, Callable[[], float]], unit: str) -> None:
    """Rates, in turn: three rounds unless they are slow. Ours is first, and aims at twice each."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    deadline = time.monotonic() + 20
    while len(rates["pinbuf"]) < 3 and time.monotonic() < deadline:
        for name, measure in contenders.items():
            rates[name].append(measure())
            print(f"{name}: {rates[name][-1]:.2f} {unit}")
    ours = statistics.median(rates.pop("pinbuf"))
    for name, theirs in rates.items():
        print(f"{ours / statistics.median(theirs):.2f} times as fast as {name}")


class Steps:
    """Each method with a docstring is a step. It runs in a process of its own."""

    def __init__(self, command: Path, folder: Path, model_mib: int) -> None:
        self.command, self.folder, self.model_mib = command, folder, model_mib
        self.path = folder / "small.safetensors"

    def write(self) -> Tensors:
        tensors = {"big": torch.rand(40 * MIB + 3), "half": torch.rand(7, 9).bfloat16(),
                   "one": torch.tensor(3), "none": torch.ones(0, 2),
                   **{f"small{number}": torch.rand(number) for number in range(600)}}
        save_file(tensors, self.path)
        return tensors

    def versions(self) -> None:
        """torch sees a GPU"""
        print("torch", torch.__version__, "on", torch.cuda.device_count(), "of",
              torch.cuda.get_device_name())

    def tensors(self) -> None:
        """tensors are pinned, and are not reused under a copy"""
        for private in False, True:
            assert pinbuf.torch.pin(torch.ones(ITEMS), private=private).is_pinned()
        # A registration may wait for the GPU, and so hide a reuse: have the memory beforehand.
        with contextlib.suppress(OSError):
            pinbuf.Heap.default().reserve(2 * COUNT * ITEMS * 8)
        assert not spoilt(blocks())
        pinbuf._native.defer_releases(None)
        assert spoilt(blocks()), "this check would not see a reuse"

    def epochs(self) -> None:
        """the loader's slots are not reused under a copy, in three epochs"""
        loader = batches()
        assert [spoilt(loader) for _ in range(3)] == [0, 0, 0]

    def waits(self) -> None:
        """the thread that waits for the GPU sleeps"""
        (heap := pinbuf.Heap(best_effort=True)).register_gpu()
        tensor = pinbuf.torch.empty(MIB)
        for name in "register", "unregister":
            torch.cuda._sleep(SECOND)
            start = time.monotonic()
            heap.reserve(64 * MIB) if name == "register" else heap.trim()
            print(f"to {name} behind a kernel of a second takes {time.monotonic() - start:.3f} s")
            torch.cuda.synchronize()
        torch.cuda._sleep(2 * SECOND)
        start = time.process_time()
        del tensor
        time.sleep(1)
        print(f"CPU time in a second of waiting: {(used := time.process_time() - start):.2f} s")
        assert used < 0.5

    def graph(self) -> None:
        """a graph is captured and replayed"""
        check_graph(pinbuf.torch.empty)

    def load(self) -> None:
        """load_file with pin_memory=True and device="""
        wanted = self.write()
        assert load_file(self.path, pin_memory=True)["big"].is_pinned()
        for device in {0, torch.cuda.device_count() - 1}:
            assert_same(load_file(self.path, device), wanted, "cuda")
        with safe_open(self.path, "pt", device=0) as file:
            assert file.get_slice("half")[:, 2:5].cpu().equal(wanted["half"][:, 2:5])

    def load_in_place(self, **options: Any) -> None:
        wanted = self.write()
        print("registered:", load_file(self.path, writable=False, **options)["big"].is_pinned())
        assert_same(load_file(self.path, "cuda", **options), wanted, "cuda")

    def load_mapped(self) -> None:
        """load_file with mode="map" """
        self.load_in_place(mode="map")

    def load_kept(self) -> None:
        """load_file with keep="""
        os.environ["PINBUF_KEEPER"] = socket = str(self.folder / "keeper")
        keeper = subprocess.Popen([self.command, "keep"])  # which ends with this step
        while not os.path.exists(socket) and keeper.poll() is None:
            time.sleep(0.05)
        self.load_in_place(keep="model")

    def save(self) -> None:
        """save_file from the GPU"""
        wanted = self.write()
        tensors = {name: tensor.cuda() for name, tensor in wanted.items()}
        if torch.full([9], 12345, device="cuda").cpu().eq(12345).all():
            wanted["half"], tensors["half"] = wanted["half"].T, tensors["half"].T
        else:
            print("left out: a strided tensor, since this GPU runs no kernels")
        for background in False, True:
            self.path.unlink()
            if fence := save_file(tensors, self.path, background=background):
                fence.wait()
            assert_same(load_file(self.path), wanted, "cpu")

    def intercept(self) -> None:
        """pinbuf run registers an unchanged program's tensors"""
        program = ("import torch; torch.cuda.current_stream().synchronize(); "
                   "ones = torch.ones(1 << 24); assert ones.cuda().cpu().equal(ones); "
                   "assert ones.is_pinned()")
        subprocess.run([self.command, "run", "--stats", sys.executable, "-Wignore", "-c", program],
                       env=os.environ | {"PINBUF_REGISTER": "cuda"}, check=True)

    def time_load(self, cold: bool = False, **options: Any) -> None:
        from safetensors.torch import load_file as theirs

        path = self.folder / "large.safetensors"
        if not path.exists():
            # Thirty-two layers, each of seven matrices and two small vectors.
            sizes = ([self.model_mib * MIB // 32 // 14] * 7 + [4096] * 2) * 32
            save_file({f"w{number}": torch.full([size], number, dtype=torch.bfloat16)
                       for number, size in enumerate(sizes)}, path)

        def rate(load: Callable[..., Tensors], **options: Any) -> float:
            torch.cuda.empty_cache()
            with open(path, "rb", buffering=0) as file:
                while not cold and file.read(16 * MIB):
                    pass
                if cold:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            start = time.perf_counter()
            tensors = load(path, device="cuda", **options)
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
            assert tensors["w200"].cpu().eq(200).all()
            return path.stat().st_size / seconds / 1e9

        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        compare({"pinbuf": lambda: rate(load_file, **options), "safetensors": lambda: rate(theirs),
                 "safetensors, pread": lambda: rate(theirs, backend="pread")}, "GB/s")
        read = resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before
        print(f"these loads of {self.model_mib} MiB read {read * 512 // MIB} MiB from the disk")

    def time_warm(self) -> None:
        """timing: load_file(device=), warm"""
        self.time_load()

    def time_mapped(self) -> None:
        """timing: load_file(device=, mode="map"), warm"""
        self.time_load(mode="map")

    def time_cold(self) -> None:
        """timing: load_file(device=), cold"""
        self.time_load(cold=True)

    def time_mapped_cold(self) -> None:
        """timing: load_file(device=, mode="map"), cold"""
        self.time_load(cold=True, mode="map")

    def time_loader(self) -> None:
        """timing: the loader, to the GPU"""
        images = torch.rand(3, 224, 224).expand(2 * self.model_mib, -1, -1, -1)

        def rate(loader: Any) -> float:
            start = time.perf_counter()
            for batch in loader:
                batch.cuda(non_blocking=True)
            torch.cuda.synchronize()
            return len(images) / (time.perf_counter() - start)

        compare({name: functools.partial(rate, kind(images, 32, num_workers=4, pin_memory=True,
                                                    persistent_workers=True))
                 for name, kind in (("pinbuf", pinbuf.torch.DataLoader),
                                    ("torch", torch.utils.data.DataLoader))}, "images/s")

    def install(self) -> None:
        """install(), and then for the CPU too"""
        if not shutil.which("c++"):
            print("left out, since there is no C++ compiler")
            return
        pinbuf.torch.install()
        assert not spoilt(blocks(pinned := functools.partial(torch.empty, pin_memory=True)))
        check_graph(pinned)
        pinbuf.torch.install(cpu=True)
        check_graph(torch.empty)


def steps(command: Path, folder: Path, model_mib: int) -> list[tuple[str, Callable[[], object]]]:
    def on_gpu(method: Callable[[Steps], None]) -> None:
        torch.cuda.synchronize()  # which raises, with the driver's reason, if torch sees no GPU
        method(Steps(command, folder, model_mib))

    return [(method.__doc__.strip(), functools.partial(on_gpu, method))
            for method in vars(Steps).values() if callable(method) and method.__doc__]
