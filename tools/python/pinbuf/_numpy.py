# SPDX-License-Identifier: MIT
"""NumPy's arrays on the pinned heap."""
import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native


def _numpy_calls() -> object:
    version = importlib.import_module("numpy").__version__
    major, minor = map(int, version.split(".")[:2])
    if not (1, 22) <= (major, minor) < (3, 0):
        raise ImportError(f"NumPy is {version}; numpy_allocator() needs 1.22 or later, before 3")
    core = "numpy.core" if major == 1 else "numpy._core"
    return importlib.import_module(f"{core}._multiarray_umath")._ARRAY_API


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
    calls = _numpy_calls()
    previous = _native.set_numpy_handler(calls, _native.numpy_handler)
    _take_refusal()
    try:
        yield
    except MemoryError as error:
        error.__cause__ = error.__cause__ or _take_refusal()
        raise
    finally:
        _native.set_numpy_handler(calls, previous)
