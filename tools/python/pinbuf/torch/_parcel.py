# SPDX-License-Identifier: MIT
"""How a batch travels from a worker: each storage in a slot, and the rest as a pickle.

A slot for each storage, and not for each batch, lets a program keep the labels without holding
the images.
"""
import functools
import io
import math
import os
import pickle
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from .. import _memory, _native
from .._heap import Heap
from .._slots import SlotPool
from ._aliases import bare_of, copies_of
from ._collate import Collate, collate_into
from ._pin import pin_batch, pins_itself
from ._stock import Slot, Stock, explaining_refusals
from ._tensors import is_dense, obtain, tensor_of

Pools = dict[int, SlotPool]  # by their ids
# A tensor's storage in the parcel (None if it is empty), and its type, offset, shape and strides
Layout = tuple[int | None, torch.dtype, int, tuple[int, ...], tuple[int, ...]]


@dataclass
class Parcel:
    worker: int
    pools: dict[int, Any]  # the worker's whole stock by id, with a DupFd for each pool that is new
    storages: list[tuple[int, int, int]]  # the pool's id, a ticket and the size
    tensors: list[Layout]
    pickled: bytes
    pins_itself: bool  # whether an object in it has a pin_memory() method, which torch would call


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
    tensors = [torch.empty(0, dtype=dtype, device="cpu").set_(
        torch.UntypedStorage() if index is None else storages[index], *view)
        for index, dtype, *view in parcel.tensors]
    batch = _Unpickler(parcel.pickled, tensors).load()
    return pin_batch(batch) if parcel.pins_itself else batch


def _arrive(tensors: list[torch.Tensor], index: int, kind: type, requires_grad: bool) -> Any:
    """What stands in the pickle for a tensor or a storage. _Unpickler supplies the list."""
    tensor = tensors[index]
    if kind is torch.UntypedStorage:
        return tensor.untyped_storage()
    if kind is not torch.Tensor:
        tensor = tensor.as_subclass(kind)
    return tensor.requires_grad_() if requires_grad else tensor


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, tensors: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.tensors = tensors

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, self.tensors) if found is _arrive else found


class _Pickler(ForkingPickler):
    """Leaves out the bytes of dense tensors and of storages, and lists them instead."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.tensors: list[torch.Tensor] = []
        self.pins_itself = False

    def is_plain(self, tensor: torch.Tensor) -> bool:
        """Whether its type, its state and its values are all that torch would send."""
        kind = type(tensor)
        return bool((kind in (torch.Tensor, torch.nn.Parameter) or kind not in self.dispatch_table
                     and kind.__reduce_ex__ is torch.Tensor.__reduce_ex__)
                    and is_dense(tensor) and tensor.is_leaf)

    def reducer_override(self, item: Any) -> Any:
        place = len(self.tensors), type(item)
        if type(item) is torch.UntypedStorage and item.device.type == "cpu" and item.nbytes():
            self.tensors.append(torch.empty(0, dtype=torch.uint8, device="cpu").set_(item))
            return _arrive, (*place, False)
        if not isinstance(item, torch.Tensor):
            self.pins_itself |= pins_itself(item) and not torch.is_storage(item)
        elif self.is_plain(item):
            self.tensors.append(bare_of(item).resolve_conj().resolve_neg())
            state = torch._utils._get_obj_state(item) or None
            return (_arrive, (*place, item.requires_grad), state, None, None,
                    torch._utils._set_obj_state)
        return NotImplemented


class _Load:
    """The slots of the batch that a worker is making."""

    def __init__(self, stock: Stock) -> None:
        self.stock = stock
        # Those of new_tensor(), by the storage that holds each, and its address.
        self.lent: weakref.WeakValueDictionary[tuple[StorageWeakRef, int], Slot]
        self.lent = weakref.WeakValueDictionary()
        # Those that travel, each with its index in the parcel and its size.
        self.cargo: dict[StorageWeakRef, tuple[int, int, Slot]] = {}

    def new_tensor(self, dtype: torch.dtype, shape: Sequence[int]) -> torch.Tensor:
        slot = self.stock.take(math.prod(shape) * dtype.itemsize or 1)
        tensor = tensor_of(slot.buffer, dtype, shape, slot, pinned=False)
        self.lent[_key(tensor)] = slot
        return tensor

    def add(self, tensors: list[torch.Tensor]) -> list[Layout]:
        """Views travel without the rest of their storage, which may be the whole data set."""
        outside, moved = defaultdict(list), {}
        for tensor in tensors:
            if tensor.numel() and _key(tensor) not in self.lent:
                outside[_key(tensor)].append(tensor)
        for group in outside.values():
            moved.update({id(one): copy for one, copy in copies_of(group, self.new_tensor)})
        return [self._layout(moved.get(id(tensor), tensor)) for tensor in tensors]

    def _layout(self, tensor: torch.Tensor) -> Layout:
        if not tensor.numel():
            return None, tensor.dtype, 0, tuple(tensor.shape), tensor.stride()
        key = _key(tensor)
        index, _, _ = self.cargo.setdefault(
            key[0], (len(self.cargo), tensor.untyped_storage().nbytes(), self.lent[key]))
        return index, tensor.dtype, tensor.storage_offset(), tuple(tensor.shape), tensor.stride()

    def close(self) -> list[tuple[Slot, int]]:
        """The slots that travel, with sizes. Of a tensor that collate_fn has kept, a copy does."""
        ready = []
        for storage, (_, size, slot) in self.cargo.items():
            if not storage.expired():
                kept, slot = slot, self.stock.take(size)
                _native.copy(slot.buffer[:size], kept.buffer[:size])
            ready.append((slot, size))
        return ready


def _key(tensor: torch.Tensor) -> tuple[StorageWeakRef, int]:
    """share_memory_() moves a storage to another address."""
    storage = tensor.untyped_storage()
    return StorageWeakRef(storage), storage.data_ptr()


class Packer:
    """The collate_fn of one worker. It calls the program's, and gives a parcel."""

    def __init__(self, collate_fn: Collate, worker: int, pools: Pools, depth: int) -> None:
        self.collate_fn, self.worker = collate_fn, worker
        self.stock = Stock(pools.values(), depth)
        self.announced = set(pools)

    def __call__(self, samples: Any) -> Parcel:
        load, file = _Load(self.stock), io.BytesIO()
        pickler = _Pickler(file)
        pickler.dump(collate_into(load.new_tensor, self.collate_fn, samples))
        tensors, has_methods = load.add(pickler.tensors), pickler.pins_itself
        del pickler  # and with it the batch, unless collate_fn has kept some of that
        slots = load.close()
        self.stock.end_batch()
        pools = {pool.id: None if pool.id in self.announced else DupFd(pool.fileno())
                 for pool in self.stock.pools}
        # Nothing can fail from here on, so no ticket goes astray.
        self.announced = set(pools)
        storages = [(slot.pool.id, slot.offer(), size) for slot, size in slots]
        return Parcel(self.worker, pools, storages, tensors, file.getvalue(), has_methods)
