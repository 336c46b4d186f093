# SPDX-License-Identifier: MIT
"""The DataLoader. Sampling, seeds, order and the workers' lives remain torch's own."""
import copy
import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from torch.utils.data import dataloader

from ._collate import collate_here
from ._parcel import Packer, Parcel, Pools, unpack

Batch = TypeVar("Batch", covariant=True)


class _Iterator(dataloader._MultiProcessingDataLoaderIter):  # type: ignore[misc]
    def __init__(self, loader: Any, stocks: dict[int, Pools]) -> None:
        self.stocks = defaultdict(dict, {worker: dict(pools) for worker, pools in stocks.items()
                                         if worker < loader.num_workers})
        super().__init__(loader)

    @property
    def _collate_fn(self) -> Callable[[Any], Any]:
        """torch reads this for each worker that it starts."""
        worker = len(self._workers)
        return Packer(self.collate_fn, worker, self.stocks[worker], self._prefetch_factor + 1)

    @_collate_fn.setter
    def _collate_fn(self, collate_fn: Callable[[Any], Any]) -> None:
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


class DataLoader(dataloader.DataLoader[Batch]):  # type: ignore[misc]
    """torch's DataLoader, whose batches arrive in pinned memory whatever pin_memory says.

    Workers collate into slots that they share with this process. A slot is used again once its
    last tensor has died and the GPU has finished its copies.
    """
    # Each worker's pools, which the next epoch's workers take over.
    _stocks: dict[int, Pools] = {}
    _iterator: Any

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stocks"}

    def __iter__(self) -> Any:
        if self._iterator is not None and not self._iterator.is_whole():
            self._iterator = None
        return super().__iter__()

    def _get_iterator(self) -> Any:
        plain = copy.copy(self)
        plain.pin_memory = False
        if not self.num_workers:
            plain.collate_fn = functools.partial(collate_here, self.collate_fn)
            return dataloader._SingleProcessDataLoaderIter(plain)
        self.check_worker_number_rationality()
        iterator = _Iterator(plain, self._stocks)
        self._stocks = iterator.stocks
        return iterator
