# SPDX-License-Identifier: MIT
"""Strided copies of 256 MiB, beside NumPy's copyto on the same arrays."""
import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any

from harness import sample

try:
    import numpy
except ImportError:
    sample.skip("strided/", "needs NumPy; install python3-numpy")
    sys.exit()

Array = numpy.ndarray[Any, Any]
SIDE = 8192

library = ctypes.CDLL(str((sample.BUILD / "libpinbuf.so").resolve()))
library.pinbuf_copy_strided.argtypes = [ctypes.c_void_p] * 5 + [ctypes.c_size_t] * 2
library.pinbuf_last_error.restype = ctypes.c_char_p


def pinbuf_copyto(dst: Array, src: Array) -> None:
    if library.pinbuf_copy_strided(dst.ctypes.data, dst.ctypes.strides, src.ctypes.data,
                                   src.ctypes.strides, dst.ctypes.shape, dst.ndim, dst.itemsize):
        sys.exit(library.pinbuf_last_error().decode())


def rate(copy: Callable[[Array, Array], None], dst: Array, src: Array, wanted: Array) -> float:
    dst.fill(0)
    start = time.perf_counter()
    copy(dst, src)
    seconds = time.perf_counter() - start
    if not numpy.array_equal(dst, wanted):
        sys.exit(f"{copy.__name__} copied wrongly")
    return dst.nbytes / seconds / 1e9


def row(name: str, title: str, view: Callable[[Array], Array], rounds: int = 7) -> None:
    if not sample.wanted(name):
        return
    src = view(numpy.arange(2 * SIDE * SIDE, dtype=numpy.uint32))
    dst, wanted = numpy.empty(src.shape, src.dtype), src.copy()
    sample.run(name, title, "GB/s", {
        "pinbuf_copy_strided": lambda: rate(pinbuf_copyto, dst, src, wanted),
        "numpy.copyto": lambda: rate(numpy.copyto, dst, src, wanted),
    }, rounds=rounds, speedup=1.5)


row("strided/tile", "the left half of a matrix, in rows of 32 KiB",
    lambda items: items.reshape(SIDE, 2 * SIDE)[:, :SIDE])
row("strided/heads", "tokens by heads to heads by tokens, in rows of 512 B",
    lambda items: items[:SIDE * SIDE].reshape(8, 2048, 32, 128).transpose(0, 2, 1, 3))
row("strided/transpose", "a square matrix of 4-byte items, transposed",
    lambda items: items[:SIDE * SIDE].reshape(SIDE, SIDE).T, rounds=3)
