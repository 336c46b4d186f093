# SPDX-License-Identifier: MIT
"""Heaps: the two default ones, and the program's own."""
import json
from collections.abc import Callable
from typing import Any

from . import _native
from ._hooks import Hook, Region


class Heap(_native.Heap):
    """Pinned memory with its own limit, placement, hooks and statistics.

    Pass it as heap= to Buffer() or load(). Its buffers may outlive it.
    """

    @staticmethod
    def default(*, private: bool = False) -> "Heap":
        """The shared heap, which buffers come from, or the private one of pinbuf_malloc()."""
        return _defaults[private]

    def add_hook(self, attach: Callable[[Region], Any],
                 detach: Callable[[Region, Any], object] | None = None, *,
                 pins: bool = False, in_place: bool = False) -> Hook:
        """Call attach(region) before each region's first use, and detach(region, cookie) after its
        last. The cookie is what attach returned. With pins, attach itself pins the region. With
        in_place, the private default heap's hook also hears of each later pin().
        """
        return Hook(self, attach, detach, pins, in_place)

    def stats(self) -> dict[str, Any]:
        """What the heap holds and has done."""
        return dict(json.loads(_native.stats_json(self)))


_defaults = Heap._default(False), Heap._default(True)
