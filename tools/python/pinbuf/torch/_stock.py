# SPDX-License-Identifier: MIT
"""A worker's stock of slots: pools that it makes as it finds out what its batches need."""
import contextlib
import mmap
from collections.abc import Iterable, Iterator

from .._native import Slot as Slot
from .._slots import SlotPool

PAGE = mmap.PAGESIZE
LEAST_POOL_SIZE = 256 << 10
# A pool that this many batches in a row have not needed is given up.
IDLE_BATCHES = 64


@contextlib.contextmanager
def explaining_refusals() -> Iterator[None]:
    try:
        yield
    except OSError as refusal:
        raise OSError(refusal.errno, f"the DataLoader needs more slots, but {refusal.strerror}. "
                      "Each tensor that the program keeps holds a slot: keep its clone() instead, "
                      "or lower num_workers or prefetch_factor") from None


def rounded(size: int) -> int:
    """The next of four sizes in each power of two, so that sizes that vary need few pools."""
    step = max(PAGE, 1 << size.bit_length() >> 3)
    return -(-size // step) * step


class Stock:
    """It grows where it would have to wait, since the program may keep a batch for ever."""

    def __init__(self, pools: Iterable[SlotPool], depth: int) -> None:
        """depth is how many batches of one worker are usually alive at once."""
        self.pools = list(pools)  # the last to serve comes first
        self.depth = depth
        self.batches = 0
        self.needed: set[int] = set()

    def take(self, size: int) -> Slot:
        size = rounded(size)
        fitting = [pool for pool in self.pools if size <= pool.slot_size <= 2 * size]
        for pool in fitting:
            with contextlib.suppress(TimeoutError):
                return self._take_from(pool)
        count = max(sum(map(len, fitting)) // 2 or self.depth, LEAST_POOL_SIZE // size)
        with explaining_refusals():
            # A worker only fills them. The main process locks them, has its GPU pin them, or warns.
            self.pools.append(SlotPool(size, count, name="DataLoader", best_effort=True))
        return self._take_from(self.pools[-1])

    def _take_from(self, pool: SlotPool) -> Slot:
        # Where none is free, this recovers the slots and tickets of workers that have ended.
        slot = Slot(pool, pool.acquire(0))
        self.pools.remove(pool)
        self.pools.insert(0, pool)
        self.needed.add(pool.id)
        return slot

    def end_batch(self) -> None:
        self.batches += 1
        if self.batches % IDLE_BATCHES == 0:
            self.pools = [pool for pool in self.pools if not self._is_idle(pool)]
            self.needed.clear()

    def _is_idle(self, pool: SlotPool) -> bool:
        if pool.id in self.needed:
            return False
        pool.recover()
        return pool.free == len(pool)
