# SPDX-License-Identifier: MIT
"""Heaps: the two default ones, and the program's own."""
import ctypes
import errno
import json
import weakref
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, Literal

from . import _c, _native
from ._hooks import IN_PLACE, PINS, Hook, Region

SHARED, PRIVATE = 1, 2
NO_INHERIT, SHAREABLE, HUGE, NODE_STRICT = 1 << 0, 1 << 1, 1 << 2, 1 << 6
GPUS = ("auto", "cuda", "hip")


class _Options(_c.Sized):
    _fields_ = [("name", c_char_p), ("memory", c_int), ("flags", c_uint), ("node", c_uint64),
                ("limit", c_uint64), ("max_region", c_uint64), ("idle_limit", c_uint64)]


_create = _c.call("pinbuf_heap_create", c_void_p, ctypes.POINTER(_Options))
_destroy = _c.call("pinbuf_heap_destroy", c_size_t, c_void_p, c_void_p, c_void_p)
_default = _c.call("pinbuf_default_heap", c_void_p, c_int)
_reserve = _c.call("pinbuf_heap_reserve", c_int, c_void_p, c_size_t)
_trim = _c.call("pinbuf_heap_trim", c_size_t, c_void_p)
_add_gpu = _c.call("pinbuf_hook_add_gpu", c_void_p, c_void_p, c_int)


def placement(inherit: bool, huge: bool, node: int | None) -> dict[str, int]:
    """The fields that the options of a heap and of a region have in common."""
    flags = (0 if inherit else NO_INHERIT) | (HUGE if huge else 0)
    return {"flags": flags | (0 if node is None else NODE_STRICT),
            "node": _c.unsigned(node or 0, "the node")}


class Heap:
    """Pinned memory with its own limit, placement, hooks and statistics.

    Pass it as heap= to Buffer() or load(). Its buffers may outlive it.
    """

    def __init__(self, name: str = "python", *, private: bool = False, limit: int | str = 0,
                 max_region: int | str = 0, idle_limit: int | str = 0, inherit: bool = True,
                 huge: bool = False, node: int | None = None) -> None:
        self._heap: int = _create(_Options(
            name=name.encode(), memory=PRIVATE if private else SHARED, limit=_native.size(limit),
            max_region=_native.size(max_region), idle_limit=_native.size(idle_limit),
            **placement(inherit, huge, node)))
        weakref.finalize(self, _destroy, self._heap, None, None).atexit = False

    @staticmethod
    def default(*, private: bool = False) -> "Heap":
        """The shared heap, which buffers come from, or the private one of pinbuf_malloc()."""
        return _defaults[private]

    def __reduce__(self) -> Any:
        raise TypeError("a Heap belongs to one process; make another there")

    def register_gpu(self, gpu: Literal["auto", "cuda", "hip"] = "auto") -> None:
        """Register the heap's memory with a GPU's driver, for good. ENODEV if there is no GPU."""
        if gpu not in GPUS:
            raise ValueError(f"the GPU is {gpu!r}; choose one of {GPUS}")
        try:
            _add_gpu(self._heap, GPUS.index(gpu))
        except OSError as error:
            if error.errno != errno.EEXIST:
                raise

    def add_hook(self, attach: Callable[[Region], Any],
                 detach: Callable[[Region, Any], object] | None = None, *,
                 pins: bool = False, in_place: bool = False) -> Hook:
        """Call attach(region) before each region's first use, and detach(region, cookie) after its
        last. The cookie is what attach returned. With pins, attach itself pins the region. With
        in_place, the private default heap's hook also hears of each later pin().
        """
        if self is _defaults[True] and hasattr(_c.library, "pinbuf_preload_get_enabled"):
            raise ValueError("under \"pinbuf run\" this heap serves Python's own malloc(), in "
                             "which Python cannot run; write the hook in C, or use another heap")
        return Hook(self, attach, detach, (PINS if pins else 0) | (IN_PLACE if in_place else 0))

    def reserve(self, size: int | str) -> None:
        """Add memory ahead of need."""
        _reserve(self._heap, _native.size(size))

    def trim(self) -> int:
        """Give idle and reserved memory back to the kernel, and return how many bytes."""
        return int(_trim(self._heap))

    def stats(self) -> dict[str, Any]:
        """What the heap holds and has done."""
        return dict(json.loads(_native.stats_json(self)))


def _default_heap(memory: int) -> Heap:
    heap = object.__new__(Heap)
    heap._heap = _default(memory)
    return heap


_defaults = _default_heap(SHARED), _default_heap(PRIVATE)
