# SPDX-License-Identifier: MIT
"""Pinned memory for programs that move big buffers.

A call that the library refuses raises OSError, whose text gives the cause and the remedy.
"""
import json
from typing import Any

from . import _native
from ._dlpack import View
from ._fence import Fence
from ._heap import Heap
from ._hooks import Hook, Region
from ._keeper import Kept, attach, kept, publish, withdraw
from ._memory import set_require
from ._native import (Block, Buffer, Chunk, Pin, Room, Stream, copy, copy_rows, copyv, fill,
                      library_path, load, load_pieces, load_ranges, lookup, pin, read_into, room,
                      set_backend, set_limit, set_threads, stream, stream_pieces, trim)
from ._numpy import numpy_allocator
from ._pieces import Piece
from ._queue import Queue
from ._save import save, save_async
from ._share import SharedBuffer, receive, send
from ._slots import SlotPool
from ._switch import install

__all__ = [
    "Block", "Buffer", "Pin", "View", "lookup", "pin",
    "Chunk", "Stream", "load", "load_ranges", "read_into", "save", "stream",
    "Piece", "load_pieces", "save_async", "stream_pieces",
    "Fence", "Queue", "copy", "copy_rows", "copyv", "fill",
    "Heap", "Hook", "Region", "numpy_allocator",
    "SharedBuffer", "SlotPool", "receive", "send",
    "Kept", "attach", "kept", "publish", "withdraw",
    "library_path", "set_backend", "set_limit", "set_require", "set_threads",
    "Room", "install", "room", "stats", "trim",
]
__version__ = _native.__version__


def stats() -> dict[str, Any]:
    """What the heaps hold and have done, with the keys of pinbuf_stats_json()."""
    return dict(json.loads(_native.stats_json(None)))
