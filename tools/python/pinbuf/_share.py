# SPDX-License-Identifier: MIT
"""Buffers across processes: through multiprocessing, or over a Unix socket."""
import errno
import os
import weakref
from collections.abc import Callable
from multiprocessing import context, reduction
from typing import Any

from . import _native
from ._heap import Heap


class SharedBuffer(_native.Buffer):
    """A zeroed Buffer whose bytes other processes can have too. So are its slices.

    multiprocessing shares it under every start method, and so does send(). pickle copies it.
    """

    __slots__ = ()

    def __new__(cls, size: int | str, *, name: str = "python", huge: bool = False,
                node: int | None = None, heap: Heap | None = None) -> "SharedBuffer":
        size = _native.size(size)
        return _native.new_shared(cls, size or 1, name, huge, node, heap)[:size]

    @classmethod
    def copy_of(cls, data: Any, **options: Any) -> "SharedBuffer":
        """Make one with a copy of an array's items, packed."""
        view = _native.view_of(data)
        buffer = cls(view.nbytes, **options)
        _native.copy(buffer, view)
        return buffer


def _descriptor_and_timeout(socket: Any) -> tuple[int, float | None]:
    return (socket if isinstance(socket, int) else socket.fileno(),
            socket.gettimeout() if hasattr(socket, "gettimeout") else None)


def send(socket: Any, buffer: _native.Buffer, *, tag: int = 0, readonly: bool = False) -> None:
    """Send a SharedBuffer over a Unix socket. The receiver can reach all of it, even by a slice."""
    try:
        _native.send(*_descriptor_and_timeout(socket), buffer, tag, readonly)
    except OSError as error:
        if error.errno != errno.EINVAL or isinstance(buffer, SharedBuffer):
            raise
        raise OSError(errno.EINVAL, "this buffer cannot be sent; make a SharedBuffer") from None


def receive(socket: Any, *, heap: Heap | None = None,
            max_size: int | str = 0) -> tuple[SharedBuffer, int]:
    """Receive a buffer and its tag. BrokenPipeError says that the sender has closed."""
    return _native.receive(SharedBuffer, *_descriptor_and_timeout(socket), heap, max_size)


def _reduce(buffer: SharedBuffer) -> tuple[Callable[..., SharedBuffer], tuple[Any, ...]]:
    fd, offset = _native.share_fd(buffer)
    # A process that is being started gets this very descriptor, later; a message gets a duplicate.
    starter = context.get_spawning_popen()
    try:
        return _rebuild, (reduction.DupFd(fd), offset, len(buffer))
    finally:
        if starter:
            weakref.finalize(starter, os.close, fd)
        else:
            os.close(fd)


def _rebuild(descriptor: Any, offset: int, size: int) -> SharedBuffer:
    fd = descriptor.detach()
    try:
        return _native.from_fd(SharedBuffer, fd, offset, size)
    finally:
        os.close(fd)


reduction.register(SharedBuffer, _reduce)
