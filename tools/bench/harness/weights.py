# SPDX-License-Identifier: MIT
"""Timing a load of tensors, from a known state of the page cache into fresh memory."""
import ctypes
import gc
import mmap
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import pinbuf
import torch

Tensors = dict[str, torch.Tensor]

SCRATCH = os.environ.get("TMPDIR") or "/var/tmp"

libc = ctypes.CDLL(None)
libc.mlock.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def free_memory(size: int = 2 << 30) -> None:
    """A virtual machine gives free memory back to its host, and the next to touch it pays."""
    gc.collect()
    pinbuf.trim()
    libc.munlockall()
    libc.malloc_trim(0)
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, len(memory), 2 << 20):
            memory[offset] = 1


def set_cache(files: Iterable[Path], cold: bool) -> None:
    for path in files:
        with open(path, "rb") as file, open(os.devnull, "wb") as nowhere:
            if cold:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            else:
                while os.sendfile(nowhere.fileno(), file.fileno(), None, 1 << 30):
                    pass


def rate(load: Callable[[], Tensors], expected: Tensors) -> float:
    """In GB/s."""
    size = sum(int(tensor.nbytes) for tensor in expected.values())
    free_memory(2 * size)
    start = time.perf_counter()
    loaded = load()
    seconds = time.perf_counter() - start
    for name, tensor in expected.items():
        if not loaded[name].equal(tensor):
            sys.exit(f"{name} was loaded wrongly")
    return size / seconds / 1e9
