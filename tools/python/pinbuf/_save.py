# SPDX-License-Identifier: MIT
"""Saving, and seeing to it that a failure in the background is heard of."""
import errno
import multiprocessing
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import util
from typing import Any

from . import _native
from ._fence import Fence
from ._heap import Heap

_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
# After multiprocessing's own finalizers, since ours may end the process.
_LAST = -1000

# Each save whose outcome nobody knows yet, oldest first, with the fence that its caller got.
_unheard: "dict[_native.Fence, weakref.ref[_Save]]" = {}
_finalizer: Any = None


class _Save(Fence):
    key: _native.Fence

    def wait(self, timeout: float | None = None) -> None:
        try:
            super().wait(timeout)
        except OSError as error:
            if error.errno != errno.ETIMEDOUT and self.done():
                _unheard.pop(self.key, None)
            raise


def _forget_in_child() -> None:
    global _finalizer
    _unheard.clear()
    _finalizer = None


os.register_at_fork(after_in_child=_forget_in_child)


def _failure_of(fence: _native.Fence) -> OSError | None:
    try:
        fence.wait()
    except OSError as failure:
        if not fence.done():
            raise  # a signal handler did
        return failure
    return None


def _take_failures(at_exit: bool) -> Iterator[OSError]:
    """Until the exit, whoever still has a save's fence may yet wait for it."""
    for fence, callers in _unheard.copy().items():
        if not (at_exit or fence.done()):
            continue
        failure = _failure_of(fence)
        if failure and not at_exit and callers():
            continue
        is_first = _unheard.pop(fence, None) is not None  # other threads may be here too
        if failure and is_first:
            yield failure


def _raise_unheard() -> None:
    if failures := list(_take_failures(at_exit=False)):
        # Not their own errno, which would be taken for this call's.
        raise OSError(errno.EIO, "this save is sound, but an earlier one in the background failed: "
                      + "; ".join(map(str, failures))) from failures[0]


def _finish_at_exit() -> None:
    failures = list(_take_failures(at_exit=True))
    for failure in failures:
        print(f"pinbuf: a save in the background failed: {failure}", file=sys.stderr, flush=True)
    if not failures:
        return
    if not multiprocessing.parent_process():
        _native.fail_at_exit()
    elif not threading.main_thread().is_alive():
        with suppress(Exception):
            sys.stdout.flush()
        os._exit(1)  # as this worker was about to, with 0
    elif isinstance(sys.exc_info()[1], SystemExit | None):
        raise SystemExit(1)  # in a worker of an older Python, whose threads are yet to be joined


def wait_for_saves(path: _Path) -> None:
    """Wait for the pending saves of a file, or of the files in a folder."""
    _native.wait_for_saves(os.fsencode(path))


def save(file: "_native._File", /, *parts: Any, direct: bool = False,
         progress: Callable[[int, int | None], object] | None = None, overwrite: bool = False,
         follow_symlinks: bool = True) -> None:
    """Replace a path atomically with some bytes, or write them to an open file.

    A part may be a tuple (size, fill), whose fill(buffer) writes the bytes when their turn comes.
    """
    _native.save(file, parts, False, direct, overwrite, follow_symlinks, False, None, progress)
    _raise_unheard()


def save_async(path: _Path, /, *parts: Any, direct: bool = False, overwrite: bool = False,
               follow_symlinks: bool = True, pageable: bool = False,
               heap: Heap | None = None) -> Fence:
    """save(), from a snapshot in pinned memory: the parts may change as soon as this returns.

    It waits while two saves are pending, and Python waits for all before it exits. A failure that
    nobody waits for is raised by a later save, or else makes the exit status 1.
    """
    global _finalizer
    # The library would wait too, but not for Ctrl-C.
    for earlier in list(_unheard)[:-1]:
        _failure_of(earlier)
    if not (_finalizer and _finalizer.still_active()):
        # Unlike atexit, this also runs at the end of a worker.
        _finalizer = util.Finalize(None, _finish_at_exit, exitpriority=_LAST)
    key = _native.save(os.fspath(path), parts, True, direct, overwrite, follow_symlinks, pageable,
                       heap, None)
    fence = _Save._of(key)
    fence.key = key
    _unheard[key] = weakref.ref(fence)
    if util.is_exiting():
        fence.wait()
    _raise_unheard()
    return fence
