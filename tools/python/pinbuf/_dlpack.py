# SPDX-License-Identifier: MIT
"""DLPack: buffers with a type and a shape, and other libraries' tensors."""
import math
import operator
from collections.abc import Iterable
from typing import Any

from . import _native

# By name: DLPack's code, the bits, and NumPy's letter if it has the type.
_TYPES = {
    **{f"int{bits}": (0, bits, "i") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits, "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits, "f") for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits, "c") for bits in (64, 128)},
    "bfloat16": (4, 16, ""),
    "bool": (6, 8, "b"),
    "float8_e4m3fn": (10, 8, ""),
    "float8_e4m3fnuz": (11, 8, ""),
    "float8_e5m2": (12, 8, ""),
    "float8_e5m2fnuz": (13, 8, ""),
    "float8_e8m0fnu": (14, 8, ""),
}


def capsule_of(array: Any) -> object:
    """Ask a producer for its tensor, in place."""
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"give a bytes-like object or a tensor, not {type(array).__name__}")
    try:
        return array.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__()


class View:
    """A buffer as an array, for numpy.asarray(), torch.from_dlpack() and the like. No copy."""

    def __init__(self, buffer: _native.Buffer, dtype: object,
                 shape: int | Iterable[int] = -1) -> None:
        name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").rstrip("_")
        if name not in _TYPES:
            raise ValueError(f"the type is {dtype!r}; choose one of {', '.join(_TYPES)}")
        sizes = list(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        wanted, item_size = tuple(sizes), _TYPES[name][1] // 8
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = len(buffer) // (-math.prod(sizes) * item_size)
        if min(sizes, default=0) < 0 or math.prod(sizes) * item_size != len(buffer):
            raise ValueError(f"{name} of shape {wanted} does not fill the buffer's {len(buffer)} "
                             "bytes; change the shape, or slice the buffer")
        self._buffer, self._dtype, self._shape = buffer, name, tuple(sizes)

    @property
    def buffer(self) -> _native.Buffer:
        return self._buffer

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def __repr__(self) -> str:
        return f"<pinbuf.View of {self.dtype}, shape {self.shape}>"

    @property
    def __array_interface__(self) -> dict[str, Any]:
        _, bits, letter = _TYPES[self.dtype]
        if not letter:
            raise TypeError(f"NumPy has no {self.dtype}; view the buffer as uint{bits}")
        return {"version": 3, "data": self.buffer, "shape": self.shape,
                "typestr": f"={letter}{bits // 8}"}

    def __dlpack__(self, **options: Any) -> Any:
        code, bits, _ = _TYPES[self.dtype]
        return _native.export(self.buffer, code, bits, self.shape, options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.buffer.__dlpack_device__()
