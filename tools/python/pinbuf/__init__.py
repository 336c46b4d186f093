# SPDX-License-Identifier: MIT
"""Pinned memory for programs that move big buffers.

A call that the library refuses raises OSError, whose text gives the cause and the remedy.
"""
import json
from typing import Any

from . import _native
from ._native import (Block, Buffer, Chunk, Stream, copy, copyv, fill, load, load_ranges, lookup,
                      read_into, save, set_backend, set_limit, set_require, set_threads, stream,
                      trim)
from ._numpy import numpy_allocator
from ._slots import SlotPool

__all__ = ["Block", "Buffer", "Chunk", "SlotPool", "Stream", "copy", "copyv", "fill",
           "library_path", "load", "load_ranges", "lookup", "numpy_allocator", "read_into", "save",
           "set_backend", "set_limit", "set_require", "set_threads", "stats", "stream", "trim"]
__version__ = _native.__version__


def stats() -> dict[str, Any]:
    """What the heaps hold and have done, with the keys of pinbuf_stats_json()."""
    figures: dict[str, Any] = json.loads(_native.stats_json())
    return figures


def library_path() -> str:
    """The shared object whose C calls act on this module's heaps, for ctypes or cffi."""
    return _native.__file__
