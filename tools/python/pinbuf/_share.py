# SPDX-License-Identifier: MIT
"""Buffers across processes: through multiprocessing, or over a Unix socket."""
import ctypes
import errno
import os
import select
import time
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from multiprocessing import context, reduction
from typing import Any

from . import _c, _native
from ._heap import SHAREABLE, Heap, placement


class _RegionOptions(_c.Sized):
    _fields_ = [("name", c_char_p), ("memory", c_int), ("flags", c_uint), ("node", c_uint64),
                ("alignment", c_size_t), ("heap", c_void_p)]


class _SendOptions(_c.Sized):
    _fields_ = [("flags", c_uint64), ("tag", c_uint64)]


class _ReceiveOptions(_c.Sized):
    _fields_ = [("heap", c_void_p), ("flags", c_uint64), ("max_size", c_uint64)]


_new_region = _c.call("pinbuf_new_region", c_void_p, c_size_t, POINTER(_RegionOptions))
_send = _c.call("pinbuf_send", c_int, c_int, _c.BufferPointer, POINTER(_SendOptions))
_receive = _c.call("pinbuf_receive", c_void_p, c_int, POINTER(c_uint64), POINTER(_ReceiveOptions))
_share_fd = _c.call("pinbuf_share_fd", c_int, _c.BufferPointer, c_uint64, POINTER(c_uint64))
_from_fd = _c.call("pinbuf_from_fd", c_void_p, c_int, c_uint64, c_size_t, POINTER(_ReceiveOptions))


class SharedBuffer(_native.Buffer):
    """A zeroed Buffer whose bytes other processes can have too. So are its slices.

    multiprocessing shares it under every start method, and so does send(). pickle copies it.
    """

    __slots__ = ()

    def __new__(cls, size: int | str, *, name: str = "python", huge: bool = False,
                node: int | None = None, heap: Heap | None = None) -> "SharedBuffer":
        options = _RegionOptions(name=name.encode(), heap=heap and heap._heap,
                                 **placement(True, huge, node))
        options.flags |= SHAREABLE
        size = _native.size(size)
        return cls._adopt(_new_region(size or 1, options))[:size]

    @classmethod
    def copy_of(cls, data: Any, **options: Any) -> "SharedBuffer":
        """Make one with a copy of an array's items, packed."""
        view = _native.view_of(data)
        buffer = cls(view.nbytes, **options)
        _native.copy(buffer, view)
        return buffer


def _call_on(socket: Any, event: int, call: Callable[[int], Any]) -> Any:
    """Wait as the socket's own methods do. One with a timeout does not block by itself."""
    fd = socket if isinstance(socket, int) else socket.fileno()
    timeout = socket.gettimeout() if hasattr(socket, "gettimeout") else None
    deadline = time.monotonic() + (timeout or 0)
    while True:
        try:
            return call(fd)
        except InterruptedError:
            continue
        except BlockingIOError:
            if not timeout:
                raise
        watch = select.poll()
        watch.register(fd, event)
        if not watch.poll(max(deadline - time.monotonic(), 0) * 1000):
            raise TimeoutError(errno.ETIMEDOUT, "the socket's timeout has passed")


def send(socket: Any, buffer: _native.Buffer, *, tag: int = 0, readonly: bool = False) -> None:
    """Send a SharedBuffer over a Unix socket. The receiver can reach all of it, even by a slice."""
    _native.pointer_of(buffer)  # a TypeError, rather than that of ctypes
    options = _SendOptions(flags=bool(readonly), tag=_c.unsigned(tag, "the tag"))
    try:
        _call_on(socket, select.POLLOUT, lambda fd: _send(fd, buffer, options))
    except OSError as error:
        if error.errno != errno.EINVAL or isinstance(buffer, SharedBuffer):
            raise
        raise OSError(errno.EINVAL, "this buffer cannot be sent; make a SharedBuffer") from None


def receive(socket: Any, *, heap: Heap | None = None,
            max_size: int | str = 0) -> tuple[SharedBuffer, int]:
    """Receive a buffer and its tag. BrokenPipeError says that the sender has closed."""
    options = _ReceiveOptions(heap=heap and heap._heap, flags=SHAREABLE,
                              max_size=_native.size(max_size))
    tag = ctypes.c_uint64()
    pointer = _call_on(socket, select.POLLIN, lambda fd: _receive(fd, tag, options))
    return SharedBuffer._adopt(pointer), tag.value


def _reduce(buffer: SharedBuffer) -> tuple[Callable[..., SharedBuffer], tuple[Any, ...]]:
    offset = ctypes.c_uint64()
    fd = _share_fd(buffer, 0, offset)
    # A process that is being started gets this very descriptor, later; a message gets a duplicate.
    starter = context.get_spawning_popen()
    try:
        return _rebuild, (reduction.DupFd(fd), offset.value, len(buffer))
    finally:
        if starter:
            weakref.finalize(starter, os.close, fd)
        else:
            os.close(fd)


def _rebuild(descriptor: Any, offset: int, size: int) -> SharedBuffer:
    fd = descriptor.detach()
    try:
        return SharedBuffer._adopt(_from_fd(fd, offset, size, _ReceiveOptions(flags=SHAREABLE)))
    finally:
        os.close(fd)


reduction.register(SharedBuffer, _reduce)
