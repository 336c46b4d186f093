# SPDX-License-Identifier: MIT
"""Hooks that are written in Python."""
import atexit
import ctypes
import errno
import itertools
import traceback
from collections.abc import Callable
from ctypes import POINTER, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

from . import _c, _native

PINS, IN_PLACE = 1 << 0, 1 << 1
_READ_ONLY = 1 << 7
_GUARANTEES = "pageable", "locked", "pinned"


class Region(NamedTuple):
    """Whole pages that a heap took from the kernel, or the bytes of one pin()."""
    address: int
    size: int
    guarantee: str
    readonly: bool


class _RegionInfo(_c.Sized):
    _fields_ = [("base", c_void_p), ("size", c_size_t), ("guarantee", c_int), ("backend", c_int),
                ("memory", c_int), ("flags", c_uint)]

    def region(self) -> Region:
        return Region(self.base, self.size, _GUARANTEES[self.guarantee],
                      bool(self.flags & _READ_ONLY))


_Attach = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(_RegionInfo), POINTER(c_uint64))
_Detach = ctypes.CFUNCTYPE(None, c_void_p, POINTER(_RegionInfo), c_uint64)


class _Operations(_c.Sized):
    _fields_ = [("attach", _Attach), ("detach", _Detach), ("context", c_void_p),
                ("flags", c_uint64)]


_add = _c.call("pinbuf_hook_add", c_void_p, c_void_p, POINTER(_Operations))
_remove = _c.call("pinbuf_hook_remove", c_int, c_void_p)
_cookie = _c.call("pinbuf_hook_cookie", c_int, c_void_p, c_void_p, POINTER(c_uint64), c_void_p)

# The library calls these until they are removed, whoever else refers to them.
_added: "dict[Hook, int]" = {}


class Hook:
    """From Heap.add_hook(). It stays until remove(), the end of a with block, or the exit."""

    def __init__(self, heap: Any, attach: Callable[[Region], Any],
                 detach: Callable[[Region, Any], object] | None, flags: int) -> None:
        cookies: dict[int, Any] = {}
        numbers = itertools.count()

        def on_attach(context: None, info: Any, number: Any) -> int:
            try:
                cookie = attach(info[0].region())
            except BaseException as error:
                if isinstance(error, OSError) and error.errno:
                    return -abs(error.errno)
                traceback.print_exc()
                return -errno.EIO
            number[0] = next(numbers)
            cookies[number[0]] = cookie
            return 0

        def on_detach(context: None, info: Any, number: int) -> None:
            cookie = cookies.pop(number)
            if detach:
                detach(info[0].region(), cookie)

        self._heap, self._cookies = heap, cookies
        self._operations = _Operations(attach=_Attach(on_attach), detach=_Detach(on_detach),
                                       flags=flags)
        _native.expect_hooks()
        _added[self] = _add(heap._heap, self._operations)

    def __enter__(self) -> "Hook":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def cookie(self, where: Any) -> Any:
        """What attach returned for the region around an array or an address."""
        if self not in _added:
            raise ValueError("this hook has been removed")
        number = c_uint64()
        _cookie(_added[self], _native.address_of(where), number, None)
        return self._cookies[number.value]

    def remove(self) -> None:
        """Detach from every region. No callback runs after this."""
        pointer = _added.pop(self, None)
        if pointer:
            try:
                _remove(pointer)
            except OSError:
                _added[self] = pointer
                raise


@atexit.register
def _remove_all() -> None:
    for hook in list(_added):
        hook.remove()
