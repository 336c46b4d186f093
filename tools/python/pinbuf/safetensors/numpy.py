# SPDX-License-Identifier: MIT
"""Stands in for safetensors.numpy."""
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from .. import _memory
from .._fence import Fence
from . import _load, _save
from ._checkpoint import Path
from ._framework import Made
from ._header import SafetensorError
from ._load import Mode, Names, Slices
from ._open import safe_open
from ._progress import Progress

__all__ = ["load_file", "safe_open", "save_file"]


class _NumPy:
    name = "NumPy"
    max_dimensions = 32 if numpy.__version__.startswith("1.") else 64
    more_types = "use torch, import ml_dtypes first for BF16 and F8"

    def dtype(self, name: str) -> Any:
        """NumPy learns bfloat16 and the 8-bit floats when the program imports ml_dtypes."""
        try:
            return numpy.dtype(name)
        except TypeError:
            return None

    def device(self, device: Any) -> Any:
        if device not in ("cpu", None):
            raise SafetensorError(f"NumPy has no device {device!r}; use 'cpu', or torch")

    def obtain(self, make: Callable[[Any], Made], private: bool) -> Made:
        return _memory.best(make, private)

    def tensor(self, buffer: Any, dtype: Any, shape: Sequence[int]) -> Any:
        return numpy.ndarray(shape, dtype, buffer)

    def describe(self, tensor: Any) -> tuple[str, tuple[int, ...]]:
        if not isinstance(tensor, (numpy.ndarray, numpy.generic)):
            raise ValueError(f"it is a {type(tensor).__name__}, not an array of NumPy's")
        return tensor.dtype.name, tensor.shape

    def bytes_of(self, tensor: Any) -> Any:
        packed = numpy.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<"))
        return packed.reshape(-1).view(numpy.uint8)


_OURS = _NumPy()


def load_file(filename: Path, *, backend: str = "mmap",
              names: Names = None, slices: Slices = None, private: bool = False,
              keep: str | None = None, mode: Mode = "auto",
              progress: Progress = None) -> dict[str, NDArray[Any]]:
    """Load a file, an index or a model's folder into pinned memory.

    names: a list of the tensors to load, or a function that says so of a name.
    slices: an index for each name, or a function of name and shape that gives one or None.
    private: a forked child gets a copy of the tensors, rather than the same bytes.
    keep: a name under which "pinbuf keep" holds one read-only copy for all.
    progress: True for a bar, or a function of the bytes done and the bytes in all.
    """
    return _load.load_file(_OURS, filename, "cpu", names, slices, backend, private=private,
                           keep=keep, mode=mode, progress=progress)


def save_file(tensor_dict: Mapping[str, NDArray[Any]], filename: Path,
              metadata: dict[str, str] | None = None, *, background: bool = False,
              progress: Progress = None) -> Fence | None:
    """Replace a file atomically. In the background: take a snapshot, and return the Fence."""
    return _save.save_file(_OURS, tensor_dict, filename, metadata, background, progress)
