# SPDX-License-Identifier: MIT
"""Named buffers that outlive their process, by way of "pinbuf keep".

With no keeper running, each call raises ConnectionRefusedError. A timeout is in seconds. A
private name is this user's alone: no other can attach it or supply its bytes.
"""
import os
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from . import _native
from ._heap import Heap


class Kept(NamedTuple):
    """What the keeper holds under a name. The guarantee lasts for as long as it does so."""
    name: str
    tag: str
    size: int
    guarantee: Literal["pinned", "locked", "pageable"]
    owner: int
    age: float
    writable: bool
    filling: bool


def publish(name: str | bytes, data: Any, *, tag: str | None = None, writable: bool = False,
            private: bool = False, timeout: float | None = None) -> None:
    """Give contiguous bytes to the keeper. A whole SharedBuffer is shared; all else is copied."""
    _native.publish(os.fsencode(name), data, tag, writable, private, timeout)


def attach(name: str | bytes, *, tag: str | None = None, size: int | str = 0,
           fill: Callable[[_native.Buffer], object] | None = None, writable: bool = False,
           best_effort: bool = False, private: bool = False, copy_on_write: bool = False,
           heap: Heap | None = None, timeout: float | None = None) -> _native.Buffer:
    """Map one of the keeper's buffers, read-only unless its publisher allowed writing.

    If the name is missing, or has another tag or size, one of the processes that ask calls
    fill(buffer) with size zeroed bytes, and publishes them, writable if it says so. The others
    wait, and log for whom. With best_effort the memory is taken whatever its guarantee. With
    copy_on_write the buffer is writable and pageable, and what is written stays in this process.
    """
    def waiting(process: int, user: int) -> None:
        import logging

        logging.getLogger("pinbuf").warning(
            "pinbuf is waiting for process %d of user %d, which is filling %r", process, user, name)

    return _native.attach(os.fsencode(name), tag, size, fill, writable, best_effort, private,
                          copy_on_write, heap, timeout, waiting)


def withdraw(name: str | bytes, *, timeout: float | None = None) -> None:
    """Have the keeper forget a name. Those who have attached its buffer keep that."""
    _native.withdraw(os.fsencode(name), timeout)


def kept(*, timeout: float | None = None) -> list[Kept]:
    """The keeper's names, in order."""
    return [Kept(*fields) for fields in _native.kept(timeout)]
