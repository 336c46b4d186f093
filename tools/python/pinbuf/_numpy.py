# SPDX-License-Identifier: MIT
"""NumPy's arrays on the pinned heap."""
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native


def _take_refusal() -> OSError | None:
    try:
        _native.raise_numpy_refusal()
    except OSError as refusal:
        return refusal.with_traceback(None)
    return None


@contextmanager
def numpy_allocator() -> Iterator[None]:
    """Make the new arrays of this thread or task come from the pinned heap. They may outlive it.

    A MemoryError that leaves the block has our OSError as its __cause__.
    """
    previous = _native.set_numpy_handler(_native.numpy_handler)
    _take_refusal()
    try:
        yield
    except MemoryError as error:
        error.__cause__ = error.__cause__ or _take_refusal()
        raise
    finally:
        _native.set_numpy_handler(previous)
