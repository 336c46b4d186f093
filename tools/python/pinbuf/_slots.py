# SPDX-License-Identifier: MIT
"""Slot pools that pass through multiprocessing."""
import functools
import os
import weakref
from multiprocessing import reduction, util
from typing import Any, Callable, NoReturn

from . import _native

# Below that of multiprocessing's queues, and after it has joined its children.
_CLOSE_PRIORITY = -100

# Slots belong to a handle, so a pool that arrives again must give the handle that is already here.
# The references' callbacks are in C, unlike those of weakref's containers, which can lose Ctrl-C.
_by_id: "dict[int, weakref.ref[SlotPool]]" = {}
_handles: "set[weakref.ref[SlotPool]]" = set()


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
        if _known(self.id) is None:
            _by_id[self.id] = weakref.ref(self, functools.partial(_by_id.pop, self.id))
        _handles.add(weakref.ref(self, _handles.discard))
        _close_at_exit(os.getpid())


def _known(pool_id: int) -> SlotPool | None:
    reference = _by_id.get(pool_id)
    pool = reference() if reference else None
    return None if pool is None or pool.closed else pool


@functools.lru_cache(1)
def _close_at_exit(process: object) -> None:
    """Workers end by os._exit(), and only closing keeps the tickets that they gave out good."""
    util.Finalize(None, _close_all, exitpriority=_CLOSE_PRIORITY)


def _close_all() -> None:
    for reference in list(_handles):
        if (pool := reference()) is not None:
            pool.close()


def _send(pool: SlotPool) -> tuple[Callable[..., SlotPool], tuple[Any, ...]]:
    # Memory that a hook pins here, or that is pageable by consent, may be more than can be locked.
    best_effort = pool.buffer.guarantee != "locked"
    return _receive, (type(pool), pool.id, reduction.DupFd(pool.fileno()), best_effort)


def _receive(kind: type[SlotPool], pool_id: int, descriptor: Any, best_effort: bool) -> SlotPool:
    fd = descriptor.detach()
    try:
        return _known(pool_id) or kind.from_fd(fd, best_effort=best_effort)
    finally:
        os.close(fd)


reduction.register(SlotPool, _send)
util.register_after_fork(SlotPool, _close_at_exit.__wrapped__)
