# SPDX-License-Identifier: MIT
"""Stands in for safetensors.numpy."""
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from .. import _memory
from .._fence import Fence
from .._heap import Heap
from .._native import Buffer
from . import _load, _save
from ._checkpoint import Path
from ._errors import Unsupported
from ._framework import Contents, Made
from ._load import Mode, Names, Slices
from ._open import safe_open
from ._progress import Progress

__all__ = ["load", "load_file", "safe_open", "save", "save_file"]


def _pack(array: NDArray[Any], buffer: Buffer) -> None:
    _OURS.tensor(buffer, array.dtype.newbyteorder("<"), array.shape, False)[...] = array


def _contents(array: NDArray[Any]) -> Contents:
    if array.flags.c_contiguous and array.dtype.byteorder != ">":
        return array.reshape(-1).view(numpy.uint8)
    return array.nbytes, functools.partial(_pack, array)


class _NumPy:
    name = "NumPy"
    max_dimensions = 32 if numpy.__version__.startswith("1.") else 64
    more_types = "use torch, import ml_dtypes first for BF16 and F8"
    has_read_only = True

    def dtype(self, name: str) -> Any:
        """NumPy learns bfloat16 and the 8-bit floats when the program imports ml_dtypes."""
        try:
            return numpy.dtype(name)
        except TypeError:
            return None

    def device(self, device: Any) -> Any:
        if device not in ("cpu", None):
            raise Unsupported(f"NumPy has no device {device!r}; use 'cpu', or torch")

    def obtain(self, make: Callable[[Heap], Made], private: bool) -> Made:
        return _memory.best(make, private)

    def tensor(self, buffer: Any, dtype: Any, shape: Sequence[int], pinned: bool) -> Any:
        return numpy.ndarray(shape, dtype, buffer)

    def describe(self, tensor: Any) -> tuple[str, tuple[int, ...]]:
        if not isinstance(tensor, (numpy.ndarray, numpy.generic)):
            raise ValueError(f"it is a {type(tensor).__name__}, not an array of NumPy's")
        return tensor.dtype.name, tensor.shape

    @contextlib.contextmanager
    def contents(self, tensors: Mapping[str, Any]) -> Iterator[list[Contents]]:
        yield [_contents(numpy.asarray(array)) for array in tensors.values()]


_OURS = _NumPy()


def load_file(filename: Path, *, backend: str = "mmap", variant: str | None = None,
              names: Names = None, slices: Slices = None, mode: Mode = "auto",
              pin_memory: bool = False, private: bool | None = None, writable: bool | None = None,
              keep: str | None = None, timeout: float | None = None,
              progress: Progress = None) -> dict[str, NDArray[Any]]:
    """As load_file() of the module torch, but that kept arrays are read-only by default."""
    loader = _load.Loader(_OURS, "cpu", backend, mode, pin_memory, private, writable, keep, timeout)
    return loader.load_named(_load.choose_parts(filename, variant, names, slices), progress)


def save_file(tensor_dict: Mapping[str, NDArray[Any]], filename: Path,
              metadata: dict[str, str] | None = None, *, background: bool = False,
              progress: Progress = None) -> Fence | None:
    """Replace a file atomically. In the background: take a snapshot, and return the Fence."""
    return _save.save_file(_OURS, tensor_dict, filename, metadata, background, progress)


def load(data: bytes) -> dict[str, NDArray[Any]]:
    """The arrays in the contents of a file."""
    return _load.load_bytes(_OURS, data)


def save(tensor_dict: Mapping[str, NDArray[Any]], metadata: dict[str, str] | None = None) -> bytes:
    """The contents of a file."""
    return _save.save_bytes(_OURS, tensor_dict, metadata)
