# SPDX-License-Identifier: MIT
"""Slot pools that pass through multiprocessing."""
import os
import weakref
from multiprocessing import reduction, util
from typing import Any, Callable, NoReturn

from . import _native

# Below that of multiprocessing's queues, and after it has joined its children.
_CLOSE_PRIORITY = -100

# Slots belong to a handle, so a pool that arrives again must give the handle that is already here.
_handles: "weakref.WeakValueDictionary[int, SlotPool]" = weakref.WeakValueDictionary()


class SlotPool(_native.Slots):
    """One pinned region of equal slots, which processes acquire, hand over and release.

    pool[slot] is a slot's Buffer. Give the pool to another process as any argument or message of
    multiprocessing; the bytes are shared, not copied.
    """

    def __init__(self, slot_size: int | str, count: int, *, name: str | None = None,
                 alignment: int | str = 0, best_effort: bool = False) -> None:
        self._enrol()

    @classmethod
    def from_fd(cls, fd: int, /, *, best_effort: bool = False) -> "SlotPool":
        """Open a new handle of the pool behind a descriptor, which stays open.

        With best_effort, take the pool even if this process cannot lock it.
        """
        pool = super().from_fd(fd, best_effort=best_effort)
        pool._enrol()
        return pool

    def __init_subclass__(cls) -> None:
        reduction.register(cls, _send)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a SlotPool is shared memory; pass it through multiprocessing, not pickle")

    def __repr__(self) -> str:
        return f"<pinbuf.SlotPool of {len(self)} slots of {self.slot_size} bytes>"

    def _enrol(self) -> None:
        known = _handles.get(self.id)
        if known is None or known.closed:
            _handles[self.id] = self
        _close_at_exit(self)
        util.register_after_fork(self, _close_at_exit)


def _close_at_exit(pool: SlotPool) -> None:
    """Workers end by os._exit(), and only closing keeps the tickets that they gave out good."""
    util.Finalize(pool, _close, (weakref.ref(pool),), exitpriority=_CLOSE_PRIORITY)


def _close(reference: "weakref.ref[SlotPool]") -> None:
    pool = reference()
    if pool is not None:
        pool.close()


def _send(pool: SlotPool) -> tuple[Callable[..., SlotPool], tuple[Any, ...]]:
    # Memory that a hook pins here, or that is pageable by consent, may be more than can be locked.
    best_effort = pool.buffer.guarantee != "locked"
    return _receive, (type(pool), pool.id, reduction.DupFd(pool.fileno()), best_effort)


def _receive(kind: type[SlotPool], pool_id: int, descriptor: Any, best_effort: bool) -> SlotPool:
    fd = descriptor.detach()
    try:
        known = _handles.get(pool_id)
        if known is None or known.closed:
            return kind.from_fd(fd, best_effort=best_effort)
        return known
    finally:
        os.close(fd)


reduction.register(SlotPool, _send)
