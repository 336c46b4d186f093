# SPDX-License-Identifier: MIT
"""Queues, which copy in order in the background."""
import contextlib
from collections import deque
from typing import Any

from . import _native
from ._fence import Fence

# The queues that have copies pending, and so hold their arrays.
_busy: "set[Queue]" = _native.busy_queues


def _release_arrays() -> None:
    for queue in list(_busy):
        # No lock, so that threads, finalizers and signal handlers may come here at any moment:
        # a copy leaves only after its end, and whoever adds one marks the queue afterwards.
        with contextlib.suppress(IndexError, ValueError):
            while (oldest := queue._pending[0])[0].done():
                queue._pending.remove(oldest)
        if not queue._pending:
            _busy.discard(queue)
            if queue._pending:
                _busy.add(queue)


def _hold(array: Any) -> Any:
    """A view forbids resizing, and keeps a tensor's memory."""
    return array if isinstance(array, _native.Buffer) else _native.view_of(array)


def _hold_parts(parts: Any) -> list[Any]:
    return [_hold(part) for part in _native.parts_of(parts)]


class _Copy(Fence):
    def done(self) -> bool:
        done = super().done()
        _release_arrays()
        return done

    def wait(self, timeout: float | None = None) -> None:
        try:
            super().wait(timeout)
        finally:
            _release_arrays()


class Queue(_native.Queue):
    """Runs copies one after another, in the background. Each call returns the copy's Fence.

    A copy with after=fence starts when that has ended, and fails if that failed. Leaving a with
    block waits for all.
    """

    def __init__(self) -> None:
        self._pending: deque[tuple[_native.Fence, list[memoryview]]] = deque()

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None:
            self.wait()

    def copy(self, dst: Any, src: Any, *, after: Fence | None = None) -> Fence:
        """Queue a pinbuf.copy()."""
        arrays = [_hold(dst), _hold(src)]
        return self._submit(_native.plan_copy(*arrays), arrays, after)

    def copyv(self, dst: Any, src: Any, size: int | str | None = None, *,
              after: Fence | None = None) -> Fence:
        """Queue a pinbuf.copyv()."""
        dst, src = _hold_parts(dst), _hold_parts(src)
        return self._submit(_native.plan_copyv(dst, src, size), dst + src, after)

    def copy_rows(self, dst: Any, src: Any, *, dst_index: Any = None, src_index: Any = None,
                  after: Fence | None = None) -> Fence:
        """Queue a pinbuf.copy_rows(). The indices may change as soon as this returns."""
        arrays = [_hold(dst), _hold(src)]
        plan = _native.plan_rows(*arrays, dst_index=dst_index, src_index=src_index)
        return self._submit(plan, arrays, after)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for the copies so far, and raise the first failure since the last such call."""
        try:
            super().wait(timeout)
        finally:
            _release_arrays()

    def _submit(self, plan: object, arrays: list[Any], after: Fence | None) -> Fence:
        # The library keeps its own buffers, and lets go of them sooner than we could.
        views = [array for array in arrays if isinstance(array, memoryview)]
        copy = _Copy._of(self._submit_plan(plan, after, views, self._pending))
        _release_arrays()
        return copy
