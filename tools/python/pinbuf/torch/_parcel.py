# SPDX-License-Identifier: MIT
"""How a batch travels from a worker: each storage in a slot, and the rest as a pickle.

A slot for each storage, and not for each batch, lets a program keep the labels without holding
the images.
"""
import io
import math
import os
import pickle
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.data._utils.collate import default_collate_fn_map

from .. import _memory, _native
from .._heap import Heap
from .._slots import SlotPool
from ._collate import stacking_into
from ._stock import Slot, Stock, explaining_refusals
from ._tensors import is_dense, obtain, tensor_of

Pools = dict[int, SlotPool]  # by their ids


@dataclass
class Parcel:
    worker: int
    pools: dict[int, Any]  # the worker's whole stock by id, with a DupFd for each pool that is new
    storages: list[tuple[int, int, int]]  # the pool's id, a ticket and the size
    pickled: bytes


def _open_pool(descriptor: Any) -> SlotPool:
    try:
        fd = descriptor.detach()
    except (OSError, EOFError, RuntimeError) as error:
        raise RuntimeError("a DataLoader worker's new slots did not arrive: either the worker has "
                           'died, or this process needs a higher "ulimit -n"') from error
    try:
        with explaining_refusals():
            return obtain(lambda heap: SlotPool.from_fd(fd, best_effort=heap is not Heap.default()))
    finally:
        os.close(fd)


def unpack(parcel: Parcel, pools: Pools) -> Any:
    """The batch. pools is this process's copy of the worker's stock, and is brought up to date."""
    for key in pools.keys() - parcel.pools.keys():
        del pools[key]
    for key, descriptor in parcel.pools.items():
        if descriptor:
            pools[key] = _open_pool(descriptor)
            _memory.warn_if_pageable(pools[key].buffer)
    storages = []
    for key, ticket, size in parcel.storages:
        slot = Slot(pools[key], pools[key].claim(ticket))
        storages.append(tensor_of(slot.buffer, torch.uint8, (size,), slot).untyped_storage())
    return _Unpickler(parcel.pickled, storages).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, storages: list[torch.UntypedStorage]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.storages = storages

    def persistent_load(self, index: int) -> torch.UntypedStorage:
        return self.storages[index]


class _Load:
    """The slots of the batch that a worker is making."""

    def __init__(self, stock: Stock) -> None:
        self.stock = stock
        # Those of new_tensor(), by the storage that holds each, and its address.
        self.lent: weakref.WeakValueDictionary[tuple[StorageWeakRef, int], Slot]
        self.lent = weakref.WeakValueDictionary()
        # Those that travel: the index in the parcel, the size, the slot, and whether it was lent.
        self.cargo: dict[StorageWeakRef, tuple[int, int, Slot, bool]] = {}

    def new_tensor(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if not size:
            return torch.empty(shape, dtype=dtype, device="cpu")
        slot = self.stock.take(size)
        tensor = tensor_of(slot.buffer, dtype, shape, slot)
        self.lent[StorageWeakRef(tensor.untyped_storage()), slot.buffer.address] = slot
        return tensor

    def slot_under(self, storage: torch.UntypedStorage) -> Slot | None:
        return self.lent.get((StorageWeakRef(storage), storage.data_ptr()))

    def copy(self, source: Any, size: int) -> Slot:
        slot = self.stock.take(size)
        _native.copy(slot.buffer[:size], source)
        return slot

    def add(self, storage: torch.UntypedStorage) -> int:
        key, size, lent = StorageWeakRef(storage), storage.nbytes(), self.slot_under(storage)
        if key not in self.cargo:
            slot = lent or self.copy(
                torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage), size)
            self.cargo[key] = len(self.cargo), size, slot, bool(lent)
        return self.cargo[key][0]

    def close(self) -> list[tuple[Slot, int]]:
        """The slots that travel, with sizes. Of a tensor that collate_fn has kept, a copy does."""
        ready = []
        for storage, (_, size, slot, lent) in self.cargo.items():
            kept = lent and not storage.expired()
            ready.append((self.copy(slot.buffer[:size], size) if kept else slot, size))
        return ready


class _Pickler(ForkingPickler):
    def __init__(self, file: io.BytesIO, load: _Load) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.load = load

    def persistent_id(self, item: Any) -> int | None:
        if type(item) is torch.UntypedStorage and item.device.type == "cpu" and item.nbytes():
            return self.load.add(item)
        return None

    def reducer_override(self, item: Any) -> Any:
        """A view travels without the rest of its storage, which may be the whole data set."""
        if not (isinstance(item, torch.Tensor) and is_dense(item) and item.is_leaf
                and item.nbytes < item.untyped_storage().nbytes()
                and not self.load.slot_under(item.untyped_storage())):
            return NotImplemented
        alone = self.load.new_tensor(item.shape, item.dtype)
        alone.copy_(item.detach())
        alone = alone.as_subclass(type(item)).requires_grad_(item.requires_grad)
        vars(alone).update(vars(item))
        return alone.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


class Packer:
    """The collate_fn of one worker. It calls the program's, and gives a parcel."""

    def __init__(self, collate_fn: Callable[[Any], Any], worker: int, pools: Pools,
                 depth: int) -> None:
        self.collate_fn, self.worker = collate_fn, worker
        self.stock = Stock(pools.values(), depth)
        self.announced = set(pools)

    def __call__(self, samples: Any) -> Parcel:
        load, file = _Load(self.stock), io.BytesIO()
        _Pickler(file, load).dump(self._collate(samples, load))
        slots = load.close()
        self.stock.end_batch()
        pools = {pool.id: None if pool.id in self.announced else DupFd(pool.fileno())
                 for pool in self.stock.pools}
        # Nothing can fail from here on, so no ticket goes astray.
        self.announced = set(pools)
        storages = [(slot.pool.id, slot.offer(), size) for slot, size in slots]
        return Parcel(self.worker, pools, storages, file.getvalue())

    def _collate(self, samples: Any, load: _Load) -> Any:
        """Through torch's own table, so a collate_fn that calls default_collate() gains too."""
        usual = default_collate_fn_map[torch.Tensor]
        default_collate_fn_map.update(stacking_into(load.new_tensor))
        try:
            return self.collate_fn(samples)
        finally:
            default_collate_fn_map[torch.Tensor] = usual
