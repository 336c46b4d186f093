# SPDX-License-Identifier: MIT
"""Pinning other libraries' arrays where they are."""
import contextlib
import weakref
from ctypes import c_int, c_size_t, c_void_p
from typing import Any

from . import _c, _native

_pin = _c.call("pinbuf_pin", c_int, c_void_p, c_size_t)
_unpin = _c.call("pinbuf_unpin", c_int, c_void_p, c_size_t)


def _end(view: memoryview) -> None:
    # An empty array has no pin, nor has a forked child.
    with view, contextlib.suppress(FileNotFoundError):
        _unpin(_native.address_of(view), view.nbytes)


class Pin:
    """From pin(). It keeps the array alive and pinned until it is closed or dropped."""

    def __init__(self, array: Any) -> None:
        view = _native.view_of(array)
        if view.nbytes:
            if not view.contiguous:
                raise BufferError("the array has gaps; pin the one that it is a part of")
            _pin(_native.address_of(view), view.nbytes)
        self._end = weakref.finalize(self, _end, view)
        self._end.atexit = False

    def __enter__(self) -> "Pin":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Unpin the array."""
        self._end()


def pin(array: Any) -> Pin:
    """Pin the pages of a contiguous array or tensor, without a copy."""
    return Pin(array)
