# SPDX-License-Identifier: MIT
"""safetensors' interface for those who have no framework: addresses in, and bytes out."""
import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _save
from ._checkpoint import Path
from ._errors import SafetensorError
from ._file import Bytes
from ._header import TYPES, read_header


class TensorSpec:
    """A tensor by the address of its bytes, which the caller keeps alive."""

    def __init__(self, *, dtype: str, shape: Sequence[int], data_ptr: int, data_len: int) -> None:
        self._given = dtype, tuple(shape)
        self.dtype, counted = _save.in_format(*self._given)
        self.shape, self.data_ptr, self.data_len = list(counted), data_ptr, data_len

    def __repr__(self) -> str:
        return (f"TensorSpec(dtype={self.dtype!r}, shape={self.shape}, data_ptr={self.data_ptr}, "
                f"data_len={self.data_len})")


class _Specs:
    def describe(self, spec: Any) -> tuple[str, tuple[int, ...]]:
        if not isinstance(spec, TensorSpec):
            raise TypeError(f"give a TensorSpec for each tensor, not a {type(spec).__name__}")
        if math.prod(spec.shape) * TYPES[spec.dtype][0] != spec.data_len * 8 \
                or min(spec.shape, default=0) < 0 or spec.data_len and not spec.data_ptr:
            raise SafetensorError(f"{spec!r} lacks the bytes for its type and shape")
        return spec._given

    @contextlib.contextmanager
    def contents(self, specs: Mapping[str, TensorSpec]) -> Iterator[list[Any]]:
        import ctypes
        yield [(ctypes.c_char * spec.data_len).from_address(spec.data_ptr) if spec.data_len else b""
               for spec in specs.values()]


def serialize(tensor_dict: Mapping[str, TensorSpec],
              metadata: dict[str, str] | None = None) -> bytes:
    """The contents of a file."""
    return _save.save_bytes(_Specs(), tensor_dict, metadata)


def serialize_file(tensor_dict: Mapping[str, TensorSpec], filename: Path,
                   metadata: dict[str, str] | None = None) -> None:
    """Replace a file atomically."""
    _save.save_file(_Specs(), tensor_dict, filename, metadata)


def deserialize(bytes: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each tensor's name, with its shape, dtype and data."""
    file = Bytes(bytes)
    return [(entry.name, {"shape": list(entry.shape), "dtype": entry.dtype,
                          "data": bytearray(file.view[entry.offset:entry.offset + entry.size])})
            for entry in read_header(file)[0]]
