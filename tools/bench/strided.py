# SPDX-License-Identifier: MIT
"""Changes of layout of about 256 MiB, beside torch, oneDNN and libxsmm on the same arrays."""
import ctypes
import math
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path

from harness import with_torch  # noqa: F401

# flake8: noqa: E402
# Before torch, which would bring in an older C++ library than this needs.
dnnl = ctypes.CDLL(subprocess.check_output([Path(__file__).parents[1] / "dev/conda", "onednn"],
                                           text=True).strip() + "/lib/libdnnl.so")

from harness import arrays, sample

import torch

import pinbuf

Copy = Callable[[], object]
SIDE = 8192
DNNL_TYPES = {torch.float32: 3, torch.uint8: 6}
DNNL_CPU, DNNL_IN_ORDER, DNNL_FROM, DNNL_TO = 1, 1, 1, 17

library = ctypes.CDLL(pinbuf.library_path())
xsmm = ctypes.CDLL(str((sample.BUILD / "bench/libxsmm.so").resolve()))
threads = ThreadPoolExecutor(arrays.THREADS)


class Argument(ctypes.Structure):
    _fields_ = [("role", c_int), ("memory", c_void_p)]


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def numbers(values: tuple[int, ...], unit: int = 1) -> "ctypes.Array[c_int64]":
    return (c_int64 * 12)(*(value * unit for value in values))


def with_pinbuf(dst: torch.Tensor, src: torch.Tensor) -> Copy:
    return partial(library.pinbuf_copy_strided, address(dst), None, address(src),
                   numbers(src.stride(), src.itemsize), numbers(src.shape), c_size_t(src.ndim),
                   c_size_t(src.itemsize))


def dnnl_new(kind: str, *arguments: object) -> c_void_p:
    made = c_void_p()
    if getattr(dnnl, f"dnnl_{kind}")(byref(made), *arguments):
        sys.exit(f"dnnl_{kind} failed")
    return made


def with_dnnl(dst: torch.Tensor, src: torch.Tensor) -> Copy:
    """Its code is generated here, outside the time."""
    if src.dtype not in DNNL_TYPES:  # as pairs of bytes, which it has code for on every CPU
        dst, src = (side.unsqueeze(-1).view(torch.uint8) for side in (dst, src))
    engine = dnnl_new("engine_create", DNNL_CPU, c_size_t(0))
    read, written = (
        dnnl_new("memory_desc_create_with_strides", side.ndim, numbers(side.shape),
                 DNNL_TYPES[side.dtype], numbers(side.stride())) for side in (src, dst))
    reorder = dnnl_new("primitive_create", dnnl_new("reorder_primitive_desc_create", read, engine,
                                                    written, engine, None))
    sides = (Argument * 2)(
        Argument(DNNL_FROM, dnnl_new("memory_create", read, engine, address(src))),
        Argument(DNNL_TO, dnnl_new("memory_create", written, engine, address(dst))))
    return partial(dnnl.dnnl_primitive_execute, reorder,
                   dnnl_new("stream_create", engine, DNNL_IN_ORDER), 2, sides)


def with_xsmm(dst: torch.Tensor, src: torch.Tensor) -> Copy:
    """For a matrix, or a batch of them, whose last two dimensions were swapped."""
    columns, rows = src.shape[-2:]
    pairs = list(zip(dst.view(-1, columns, rows), src.view(-1, columns, rows)))

    def share(thread: int) -> None:
        for to, matrix in pairs:
            xsmm.libxsmm_otrans_thread(address(to), address(matrix), src.itemsize, columns, rows,
                                       columns, rows, thread, arrays.THREADS)
    return lambda: list(threads.map(share, range(arrays.THREADS)))


def packed(array: torch.Tensor, dtype: torch.dtype, *shape: int, skip: int = 0) -> torch.Tensor:
    return array.view(dtype)[skip:skip + math.prod(shape)].view(shape)


def row(name: str, title: str, src: torch.Tensor, of_straight: float = 0, skip: int = 0) -> None:
    if not sample.wanted(name) and not sample.wanted(f"{name}-limit"):
        return
    dst = packed(target, src.dtype, *src.shape, skip=skip)
    wanted = src.contiguous()
    flat = packed(source, src.dtype, *src.shape)
    copies = {"pinbuf_copy_strided": with_pinbuf(dst, src), "torch's copy_": lambda: dst.copy_(src),
              "oneDNN's reorder": with_dnnl(dst, src)}
    if src.stride(-2) == 1:
        copies["libxsmm"] = with_xsmm(dst, src)
    entries: dict[str, Callable[[], float]] = {
        key: partial(arrays.rate, copy, dst, wanted) for key, copy in copies.items()}
    limit = {"limit: our straight copy": partial(arrays.rate, with_pinbuf(dst, flat), dst, flat)}
    sample.run(name, title, "GB/s", entries | limit, aside=limit, rounds=5, speedup=1)
    if of_straight:
        sample.run(f"{name}-limit", title, "GB/s",
                   {"pinbuf_copy_strided": entries["pinbuf_copy_strided"]} | limit, rounds=15,
                   speedup=of_straight)


source, target = arrays.pinned(2 * arrays.BYTES), arrays.pinned()
row("strided/tile", "the left half of a matrix, in rows of 32 KiB",
    packed(source, torch.float32, SIDE, 2 * SIDE)[:, :SIDE])
row("strided/heads", "tokens by heads to heads by tokens, in rows of 512 B",
    packed(source, torch.float32, 8, 2048, 32, 128).transpose(1, 2))
row("strided/transpose4", "8,192 rows of 4-byte items, transposed",
    packed(source, torch.float32, SIDE, SIDE).T, of_straight=0.5)
row("strided/transpose2", "8,192 rows of 2-byte items, transposed",
    packed(source, torch.bfloat16, SIDE, 2 * SIDE).T, of_straight=0.4)
row("strided/odd", "8,191 by 8,189 items of 4 bytes, off a cache line, transposed",
    packed(source, torch.float32, SIDE - 1, SIDE - 3, skip=1).T, skip=1)
row("strided/nhwc", "85 images of 3 by 1,024 by 1,024 bytes, from NCHW to NHWC",
    packed(source, torch.uint8, 85, 3, 1 << 20).transpose(1, 2))
