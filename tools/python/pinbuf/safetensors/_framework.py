# SPDX-License-Identifier: MIT
"""What loading and saving need of torch or NumPy."""
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from .._heap import Heap
from .._native import Buffer

Made = TypeVar("Made")
# Bytes, or else how many there are and a function that writes them.
Contents = Any | tuple[int, Callable[[Buffer], object]]


class Saved(Protocol):
    """What saving needs."""

    def describe(self, tensor: Any) -> tuple[str, tuple[int, ...]]:
        """The name of a tensor's type, and its shape. Raises ValueError if it cannot be saved."""

    def contents(self, tensors: Mapping[str, Any]) -> AbstractContextManager[list[Contents]]:
        """Each tensor's items as packed, little-endian bytes, to be taken in this order."""


class Framework(Protocol):
    """What loading needs."""
    name: str
    max_dimensions: int
    more_types: str  # the remedy for a type that it lacks
    has_read_only: bool  # whether it can refuse a write

    def dtype(self, name: str) -> Any:
        """The type of this name, or None."""

    def device(self, device: Any) -> Any:
        """The device that an argument names; None for the CPU."""

    def obtain(self, make: Callable[[Heap], Made], private: bool) -> Made:
        """Call make() with the heap that has the best pinned memory."""

    def tensor(self, buffer: Buffer, dtype: Any, shape: Sequence[int], pinned: bool) -> Any:
        """A tensor over a buffer, which came by obtain() if it is pinned."""
