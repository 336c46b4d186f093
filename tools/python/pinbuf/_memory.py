# SPDX-License-Identifier: MIT
"""Memory for tensors: the best there is, with one warning if that is pageable."""
import errno
import os
import warnings
from collections.abc import Callable
from typing import Literal, TypeVar

from . import _native
from ._heap import Heap

Made = TypeVar("Made")

# Whether the requirement is still the library's default, which nobody asked for.
_may_relax = not os.environ.get("PINBUF_REQUIRE", "").strip()
_may_warn = _may_relax


def set_require(least: Literal["pinned", "locked", "none"], /) -> None:
    """Fail allocations below 'pinned', 'locked' or 'none'."""
    global _may_relax, _may_warn
    _native.set_require(least)
    _may_relax = _may_warn = False


def may_relax() -> bool:
    return _may_relax


def best(make: Callable[[], Made]) -> Made:
    """Call make(). If it finds no locked memory and none is required, try with pageable memory.

    The requirement belongs to the process, so it stays relaxed if that helped.
    """
    global _may_relax
    relaxes = _may_relax
    try:
        return make()
    except OSError as refusal:
        if not relaxes or refusal.errno not in (errno.ENOMEM, errno.EPERM):
            raise
    _native.set_require("none")
    try:
        made = make()
    except OSError:
        if _may_relax:
            _native.set_require("locked")
        raise
    _may_relax = False
    _native.set_require("none")  # another thread may have failed meanwhile
    _warn()
    return made


def warn_if_pageable(buffer: _native.Buffer) -> None:
    """For memory that came with no refusal, as it does under "pinbuf run"."""
    if _may_warn and buffer and buffer.guarantee == "pageable":
        _warn()


def _warn() -> None:
    global _may_warn
    if _may_warn:
        _may_warn = False
        warnings.warn("pinbuf can lock no more memory, so this process goes on with pageable "
                      "memory. \"pinbuf doctor\" shows the remedy. PINBUF_REQUIRE=locked makes "
                      "this an error, and PINBUF_REQUIRE=none accepts it.", RuntimeWarning, 4)


def allocate(size: int, *, private: bool = False, alignment: int = 64) -> _native.Buffer:
    """Bytes that are not cleared, from a default heap. A forked child shares them by default."""
    heap = Heap.default(private=private)
    buffer = best(lambda: _native.Buffer(size, alignment=alignment, zeroed=False, heap=heap))
    warn_if_pageable(buffer)
    return buffer
