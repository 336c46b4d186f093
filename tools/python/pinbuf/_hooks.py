# SPDX-License-Identifier: MIT
"""Hooks that are written in Python."""
import atexit
import errno
import itertools
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _native


class Region(NamedTuple):
    """Whole pages that a heap took from the kernel, or the bytes of one pin()."""
    address: int
    size: int
    guarantee: str
    readonly: bool


# The library calls these until they are removed, whoever else refers to them.
_added: "dict[Hook, object]" = {}
_numbers = itertools.count()


class Hook:
    """From Heap.add_hook(). It stays until remove(), the end of a with block, or the exit."""

    def __init__(self, heap: _native.Heap, attach: Callable[[Region], Any],
                 detach: Callable[[Region, Any], object] | None, pins: bool,
                 in_place: bool) -> None:
        self._heap, self._attach, self._detach = heap, attach, detach
        self._cookies: dict[int, Any] = {}
        _added[self] = _native.add_hook(heap, self, pins, in_place)

    def _on_attach(self, fields: tuple[Any, ...], unused: int) -> int:
        number = next(_numbers)
        try:
            self._cookies[number] = self._attach(Region(*fields))
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                return -abs(error.errno)
            traceback.print_exc()
            return -errno.EIO
        return number

    def _on_detach(self, fields: tuple[Any, ...], number: int) -> int:
        cookie = self._cookies.pop(number)
        if self._detach:
            self._detach(Region(*fields), cookie)
        return 0

    def __enter__(self) -> "Hook":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def cookie(self, where: Any) -> Any:
        """What attach returned for the region around an array or an address."""
        if self not in _added:
            raise ValueError("this hook has been removed")
        return self._cookies[_native.hook_cookie(_added[self], where)]

    def remove(self) -> None:
        """Detach from every region. No callback runs after this."""
        pointer = _added.pop(self, None)
        if pointer:
            try:
                _native.remove_hook(pointer)
            except OSError:
                _added[self] = pointer
                raise


@atexit.register
def _remove_all() -> None:
    for hook in list(_added):
        hook.remove()
