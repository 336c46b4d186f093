# SPDX-License-Identifier: MIT
"""The DataLoader. Sampling, seeds, order and the workers' lives remain torch's own."""
from typing import Any, TypeVar

from torch.autograd import profiler
from torch.utils.data import dataloader

from ._collate import Collate, collating_here
from ._parcel import Packer, Parcel, Pools, unpack

Batch = TypeVar("Batch", covariant=True)

_PIN_MEMORY_POSITION = 7  # among the arguments of torch's DataLoader


class _Stocks(dict[int, Pools]):
    """Each worker's pools, which the next epoch's workers take over."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the loader starts with none."""
        return dict, ()


class _Unpinned:
    """A loader as torch's iterators are to see it, so that they start no pinning of their own."""
    pin_memory = False

    def __init__(self, loader: Any, collate_fn: Collate) -> None:
        self.loader, self.collate_fn = loader, collate_fn

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)


class _Alone(dataloader._SingleProcessDataLoaderIter):  # type: ignore[misc]
    def __next__(self) -> Any:
        """torch marks each batch for its profiler, which costs more than pinning a small one."""
        if profiler._is_profiler_enabled or self._IterableDataset_len_called is not None:
            return super().__next__()
        batch = self._next_data()
        self._num_yielded += 1
        return batch


class _WithWorkers(dataloader._MultiProcessingDataLoaderIter):  # type: ignore[misc]
    def __init__(self, loader: Any) -> None:
        earlier = vars(loader).get("_stocks", {})
        self.stocks = loader._stocks = _Stocks(
            (worker, dict(earlier.get(worker, {}))) for worker in range(loader.num_workers))
        super().__init__(_Unpinned(loader, loader.collate_fn))

    @property
    def _collate_fn(self) -> Collate:
        """torch reads this for each worker that it starts."""
        worker = len(self._workers)
        return Packer(self.collate_fn, worker, self.stocks[worker], self._prefetch_factor + 1)

    @_collate_fn.setter
    def _collate_fn(self, collate_fn: Collate) -> None:
        self.collate_fn = collate_fn

    def _get_data(self) -> tuple[Any, Any]:
        """Slots are claimed on arrival, so those of a batch that torch discards return with it."""
        index, data = super()._get_data()
        try:
            return index, unpack(data, self.stocks[data.worker]) if type(data) is Parcel else data
        except BaseException:
            self._shutdown_workers()  # which is how their unclaimed slots come back
            raise

    def is_whole(self) -> bool:
        """Whether persistent workers can serve another epoch."""
        return not self._shutdown and all(worker.is_alive() for worker in self._workers)


def iterator_for(loader: Any) -> Any:
    """An epoch of any of torch's loaders, into pinned memory."""
    if not loader.num_workers:
        return _Alone(_Unpinned(loader, collating_here(loader.collate_fn)))
    loader.check_worker_number_rationality()
    return _WithWorkers(loader)


class DataLoader(dataloader.DataLoader[Batch]):  # type: ignore[misc]
    """torch's DataLoader, whose batches arrive in pinned memory whatever pin_memory says.

    Workers collate into slots that they share with this process. A slot is used again once its
    last tensor has died and the GPU has finished its copies.
    """
    _iterator: Any
    _get_iterator = iterator_for

    def __init__(self, *args: Any, **options: Any) -> None:
        # A framework that rebuilds the loader as one of torch's goes by this.
        if len(args) <= _PIN_MEMORY_POSITION:
            options.setdefault("pin_memory", True)
        super().__init__(*args, **options)

    def __iter__(self) -> Any:
        if self._iterator is not None and not self._iterator.is_whole():
            self._iterator = None
        return super().__iter__()
