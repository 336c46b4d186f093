# SPDX-License-Identifier: MIT
"""Saving in the background."""
import errno
import os
import sys
import threading
from multiprocessing import util
from typing import Any

from . import _native
from ._fence import Fence


class _Save(Fence):
    failure_seen: threading.Event

    def wait(self, timeout: float | None = None) -> None:
        try:
            super().wait(timeout)
        except OSError as error:
            if error.errno != errno.ETIMEDOUT:
                self.failure_seen.set()
            raise


def _complain(failure: str, seen: threading.Event) -> None:
    if not seen.is_set():
        print(f"pinbuf: a save in the background failed: {failure}", file=sys.stderr)


def _watch(save: _Save) -> None:
    try:
        Fence.wait(save)
    except OSError as failure:
        # This kind of finalizer also runs at the end of a worker, and never in a forked child.
        util.Finalize(save, _complain, (str(failure), save.failure_seen), exitpriority=0)


def save_async(path: str | bytes | os.PathLike[str] | os.PathLike[bytes], /, *parts: Any,
               direct: bool = False, overwrite: bool = False, pageable: bool = False) -> Fence:
    """save(), from a snapshot in pinned memory: the parts may change as soon as this returns.

    Python waits for the save before it exits, and prints a failure that nobody has waited for.
    """
    save = _Save._of(_native.start_save(os.fspath(path), *parts, direct=direct,
                                        overwrite=overwrite, pageable=pageable))
    save.failure_seen = threading.Event()
    if threading.main_thread().is_alive():
        threading.Thread(target=_watch, args=(save,), name="pinbuf save", daemon=False).start()
    else:
        save.wait()  # Python is exiting, and waits for no new thread
    return save
