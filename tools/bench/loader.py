# SPDX-License-Identifier: MIT
"""An epoch of image batches into pinned memory, beside torch's DataLoader."""
from harness import with_torch  # noqa: F401

import itertools
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

import pinbuf.torch
from harness import sample

BATCHES, BATCH, SHAPE = 60, 32, (3, 224, 224)
OPTIONS: dict[str, Any] = {"batch_size": BATCH, "num_workers": 2}

images = torch.arange(256.0).view(-1, 1, 1, 1).expand(-1, *SHAPE).contiguous()
dataset = [(images[index % len(images)], index) for index in range(BATCHES * BATCH)]
# As torch's pinned allocator keeps its blocks, the peer pays for the copy alone.
pinned = [pinbuf.torch.empty(BATCH, *SHAPE) for _ in range(3)]


def pinning(loader: Iterable[Any]) -> Iterator[Any]:
    """What pin_memory=True does, which needs a GPU: a thread copies each batch, on one core."""
    batches = zip(loader, itertools.cycle(pinned))

    def pin_next() -> Any:
        for (pixels, labels), target in batches:
            return target.copy_(pixels), labels
        return None

    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as thread:
        coming = thread.submit(pin_next)
        while batch := coming.result():
            coming = thread.submit(pin_next)
            yield batch


def rate(batches: Iterable[Any]) -> float:
    start, size = time.perf_counter(), 0
    for pixels, labels in batches:
        if not torch.equal(pixels[:, -1, -1, -1].long(), labels % len(images)):
            sys.exit("a batch arrived with the wrong pixels")
        size += pixels.nbytes
    if size != BATCHES * pinned[0].nbytes:
        sys.exit("a batch is missing")
    return size / (time.perf_counter() - start) / 1e9


warnings.filterwarnings("ignore", "This DataLoader will create")
ours: Iterable[Any] = pinbuf.torch.DataLoader(dataset, **OPTIONS)
sample.run("loader/images", "60 batches of 18 MiB from 2 new workers, into pinned memory", "GB/s", {
    "pinbuf.torch.DataLoader": lambda: rate(ours),
    "torch's, and a thread that pins": lambda: rate(
        pinning(torch.utils.data.DataLoader(dataset, **OPTIONS))),
    "ours in its first epoch": lambda: rate(pinbuf.torch.DataLoader(dataset, **OPTIONS)),
}, aside=["ours in its first epoch"], rounds=5, speedup=4)

rows = [(torch.full((64,), float(index)), index) for index in range(32 * 1000)]


def batches_per_second(kind: Any) -> float:
    start = time.perf_counter()
    batches = [labels for _, labels in kind(rows, BATCH)]
    seconds = time.perf_counter() - start
    if not torch.equal(torch.cat(batches), torch.arange(len(rows))):
        sys.exit("a label is wrong")
    return len(batches) / seconds


sample.run("loader/small", "1,000 batches of 8 KiB, with no workers", "batches/s", {
    "pinbuf.torch.DataLoader": lambda: batches_per_second(pinbuf.torch.DataLoader),
    "torch's, which does not pin": lambda: batches_per_second(torch.utils.data.DataLoader),
}, speedup=1)
