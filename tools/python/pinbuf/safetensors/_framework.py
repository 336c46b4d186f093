# SPDX-License-Identifier: MIT
"""What loading and saving need of torch or NumPy."""
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from .._native import Buffer

Made = TypeVar("Made")


class Framework(Protocol):
    name: str
    max_dimensions: int
    more_types: str  # the remedy for a type that it lacks

    def dtype(self, name: str) -> Any:
        """The type of this name, or None."""

    def device(self, device: Any) -> Any:
        """The device that an argument names; None for the CPU."""

    def obtain(self, make: Callable[[Any], Made], private: bool) -> Made:
        """Call make(), which allocates from a default heap, for the best memory."""

    def tensor(self, buffer: Buffer, dtype: Any, shape: Sequence[int]) -> Any:
        """A tensor over a buffer."""

    def describe(self, tensor: Any) -> tuple[str, tuple[int, ...]]:
        """The name of a tensor's type, and its shape. Raises ValueError if it cannot be saved."""

    def bytes_of(self, tensor: Any) -> Any:
        """A tensor's items as packed, little-endian bytes on the CPU: a copy only if need be."""
