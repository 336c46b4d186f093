# SPDX-License-Identifier: MIT
"""A file that stays the one that was opened, whatever becomes of its name."""
import contextlib
import errno
import os
import resource
import stat
from collections.abc import Iterable

from .. import _native
from .._pieces import Piece
from .._save import wait_for_saves
from ._errors import both

# Files are held by descriptors only in this part of the table, so thousands of them leave room.
_SHARE_OF_DESCRIPTORS = 4


def _open(path: str) -> _native.Descriptor:
    # Without blocking, or a named pipe would hang us before we can refuse it.
    return _native.Descriptor(os.open(path, os.O_RDONLY | os.O_NONBLOCK))


class File:
    """Held by a descriptor, or else by a mapping. Pieces name it by its source."""

    def __init__(self, path: str, descriptor: _native.Descriptor | None = None) -> None:
        if not descriptor:
            wait_for_saves(path)
            descriptor = _open(path)
        self.path, self.identity = path, descriptor.identify()
        self.descriptor: _native.Descriptor | None = descriptor
        self.source: int | str = descriptor.fileno()
        status = os.fstat(self.source)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.ESPIPE, "a checkpoint must be a regular file", path)
        self.size = status.st_size

    def read(self, offset: int, size: int) -> bytes:
        """With no read-ahead, which would go on in small pages through all of a later load."""
        fd = int(self.source)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
        data = os.pread(fd, size, offset)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_NORMAL)
        return data

    def spare_descriptor(self) -> None:
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if int(self.source) >= limit // _SHARE_OF_DESCRIPTORS:
            with contextlib.suppress(OSError):  # not every file can be mapped
                self._mapping, = _native.load_pieces([Piece(self.source)], mode="map")
                self.descriptor, self.source = None, self.path

    def reopened(self) -> "File | None":
        """With a descriptor again, unless the path now leads elsewhere."""
        try:
            again = File(self.path, _open(self.path))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise
            return None
        if again.identity[0] != self.identity[0]:
            return None
        if again.identity[1] != self.identity[1]:
            raise self.changed()
        return again

    def rescued(self, spans: Iterable[tuple[int, int]]) -> "File":
        """A file in memory with the mapping's bytes from each start to each end, in their places.

        The kernel copies them, so that a truncation is an error and no SIGBUS.
        """
        copy = _native.Descriptor(os.memfd_create("pinbuf:rescued"))
        os.ftruncate(copy.fileno(), self.size)
        mapped = _native.view_of(self._mapping)
        for start, end in spans:
            while start < end:
                try:
                    start += os.pwrite(copy.fileno(), mapped[start:end], start)
                except OSError as error:
                    raise self.changed() if error.errno == errno.EFAULT else error from None
        return File(self.path, copy)

    def changed(self) -> Exception:
        return both(OSError(errno.EIO, "the file has changed since it was opened; open it again, "
                            "when nothing is writing it", self.path))

    def check_unchanged(self) -> None:
        """What has been read from the source so far is of the version that was opened."""
        if not (self.descriptor.identify()[:2] == self.identity[:2] if self.descriptor
                else self.reopened()):
            raise self.changed()


class Bytes:
    """A file that is given as its contents."""
    path = "<bytes>"

    def __init__(self, data: bytes) -> None:
        self.view = _native.view_of(data).cast("B")
        self.size = len(self.view)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.view[offset:offset + size])
