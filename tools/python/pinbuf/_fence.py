# SPDX-License-Identifier: MIT
"""Fences: the end of some work, to poll, wait for or await."""
import ctypes
import errno
import math
import os
import threading
import time
from collections.abc import Callable, Generator
from ctypes import c_int, c_int64, c_void_p
from typing import Any

from . import _c, _native

# How long a wait goes without looking for signals, such as Ctrl-C. Only the main thread gets them.
_MAIN_TURN, _OTHER_TURN = 0.05, 1e9

_new = _c.call("pinbuf_fence_new", c_void_p)
_signal = _c.call("pinbuf_fence_signal", c_int, c_void_p, c_int)
_wait = _c.call("pinbuf_fence_wait", c_int, c_void_p, c_int64)
_descriptor = _c.call("pinbuf_fence_fd", c_int, c_void_p)
_keep = _c.call("pinbuf_fence_keep", c_int, c_void_p, _c.BufferPointer)
_poll = ctypes.PYFUNCTYPE(c_int, c_void_p)(("pinbuf_fence_poll", _c.library))


def wait_in_turns(wait: Callable[[int], object], timeout: float | None) -> None:
    """Call wait(nanoseconds) until it raises no TimeoutError, or the time is up."""
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"the timeout is {timeout}; give 0 or more seconds, or None")
    turn = _MAIN_TURN if threading.current_thread() is threading.main_thread() else _OTHER_TURN
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        left = max(deadline - time.monotonic(), 0)
        try:
            wait(int(min(left, turn) * 1e9))
            return
        except TimeoutError as error:
            # One without an errno comes from a signal handler.
            if left <= turn or error.errno != errno.ETIMEDOUT:
                raise


class Fence:
    """The end of some work, and how it went. Fence() stands for work that you end by signal()."""

    _fence = 0
    _unref = staticmethod(_c.call("pinbuf_fence_unref", None, c_void_p))

    def __init__(self) -> None:
        self._fence = _new()

    def __del__(self, may_release: Callable[[], bool] = _native.may_release) -> None:
        if may_release():
            self._unref(self._fence)

    def __reduce__(self) -> Any:
        raise TypeError("a Fence belongs to one process")

    def done(self) -> bool:
        """Tell whether the work has ended, well or badly."""
        return bool(_poll(self._fence) != -errno.EINPROGRESS)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the end, and raise the work's OSError if it failed."""
        wait_in_turns(lambda turn: _wait(self._fence, turn), timeout)

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        if not self.done():
            loop, ended = asyncio.get_running_loop(), asyncio.Event()
            # A loop has one reader for each descriptor, and several tasks may wait.
            fd = os.dup(self.fileno())
            try:
                loop.add_reader(fd, ended.set)
                yield from ended.wait().__await__()
            finally:
                loop.remove_reader(fd)
                os.close(fd)
        self.wait()

    def fileno(self) -> int:
        """A descriptor that is readable from the end on. The fence owns it."""
        return int(_descriptor(self._fence))

    def signal(self, error: int = 0) -> None:
        """End the work: well, or with an errno."""
        if not 0 <= error < 4096:
            raise ValueError(f"the error is {error}; give 0 or an errno")
        _signal(self._fence, -error)

    def keep(self, buffer: _native.Buffer) -> None:
        """Keep a buffer's bytes from being reused until the end."""
        _keep(self._fence, buffer)
