# SPDX-License-Identifier: MIT
"""Memory for tensors: the best there is, with one warning if that is pageable."""
import errno
import functools
import os
import warnings
from collections.abc import Callable
from typing import Literal, TypeVar

from . import _native
from ._heap import Heap

Made = TypeVar("Made")

# What the user has asked for. Empty while it is the library's default, which nobody asked for.
_required = os.environ.get("PINBUF_REQUIRE", "").strip().lower()
_may_warn = not _required

REFUSALS = errno.ENOMEM, errno.EPERM
DEFAULT_HEAPS = Heap.default(), Heap.default(private=True)


def set_require(least: Literal["pinned", "locked", "none"], /) -> None:
    """Fail allocations below 'pinned', 'locked' or 'none'."""
    global _required, _may_warn
    _native.set_require(least)
    _required, _may_warn = least, False


def may_relax() -> bool:
    return not _required


def is_required() -> bool:
    """Whether the user has asked for locked or pinned memory."""
    return _required not in ("", "none")


@functools.cache
def spare_heap(private: bool, /) -> Heap:
    """Where tensors go that a default heap refuses. It takes pageable memory if it must."""
    return Heap("tensors", private=private, best_effort=True)


def best(make: Callable[[Heap], Made], private: bool = False) -> Made:
    """Call make() with a default heap, and then with the spare one if nothing is required."""
    try:
        return make(DEFAULT_HEAPS[private])
    except OSError as refusal:
        if _required or refusal.errno not in REFUSALS:
            raise
    made = make(spare_heap(private))
    warn_of_pageable()
    return made


def warn_if_pageable(buffer: _native.Buffer) -> None:
    """For memory that came with no refusal, as it does under "pinbuf run"."""
    if _may_warn and buffer and buffer.guarantee == "pageable":
        warn_of_pageable()


def warn_of_pageable() -> None:
    global _may_warn
    if _may_warn:
        _may_warn = False
        warnings.warn("pinbuf can lock no more memory, so some tensors are in pageable memory. "
                      "\"pinbuf doctor\" shows the remedy. PINBUF_REQUIRE=locked makes this an "
                      "error, and PINBUF_REQUIRE=none accepts it.", RuntimeWarning, 4)
