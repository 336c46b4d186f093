# SPDX-License-Identifier: MIT
"""Tensors in our memory."""
import ctypes
import errno
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .. import _memory
from .._heap import Heap
from .._native import Buffer
from . import _gpu

Made = TypeVar("Made")

# Where the storages start that tensor_of() made.
_leased: set[int] = set()


class _Lease(ctypes.c_char * (sys.maxsize // 2)):  # type: ignore[misc]
    """What a storage holds on to, and so what dies with its last tensor.

    As an array with no end, one type serves every size. torch takes no length from it.
    """
    __slots__ = ("address", "owner")

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            _leased.discard(self.address)
            _gpu.keep_while_in_use(self.owner)


def tensor_of(buffer: Buffer, dtype: torch.dtype, shape: Sequence[int],
              owner: object = None) -> torch.Tensor:
    """A tensor over the start of a buffer, with a storage of its own.

    The buffer and the owner are kept until the storage has died and no copy can be using it.
    torch has no read-only tensors: a write to one over a read-only buffer is a crash.
    """
    count = math.prod(shape)
    if not count:
        return torch.empty(shape, dtype=dtype, device="cpu")
    if count * dtype.itemsize > len(buffer):
        raise ValueError(f"{tuple(shape)} items of {dtype} do not fit in {len(buffer)} bytes")
    address = buffer.address
    lease = _Lease.from_address(address)
    lease.address, lease.owner = address, buffer if owner is None else (buffer, owner)
    _leased.add(address)
    return torch.frombuffer(lease, dtype=dtype, count=count).resize_(shape)


def obtain(make: Callable[[], Made], private: bool = False) -> Made:
    """Call make() for the best memory of a default heap, registered if there is a GPU."""
    def make_patiently() -> Made:
        try:
            return make()
        except OSError as refusal:
            if refusal.errno != errno.ENOMEM:
                raise
        _gpu.settle()
        return make()

    _gpu.register(private)
    return _memory.best(make_patiently)


def empty(*size: Any, dtype: torch.dtype | None = None, private: bool = False) -> torch.Tensor:
    """torch.empty(), in pinned memory. A forked child shares its bytes, unless it is private."""
    model = torch.empty(*size, dtype=dtype, device="meta")
    heap = Heap.default(private=private)
    buffer = obtain(lambda: Buffer(model.nbytes, alignment=64, zeroed=False, heap=heap), private)
    _memory.warn_if_pageable(buffer)
    return tensor_of(buffer, model.dtype, model.shape)


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether a storage of the CPU's, a shape and strides are all there is to a tensor."""
    return bool(tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
                and not tensor.is_quantized)


def pin(tensor: torch.Tensor, *, private: bool = False) -> torch.Tensor:
    """Tensor.pin_memory(), into our memory: a copy, or the tensor itself if it came from here."""
    if not isinstance(tensor, torch.Tensor) or not is_dense(tensor):
        raise TypeError("only a dense tensor of the CPU's can be pinned; "
                        "make one with torch.as_tensor(), cpu(), to_dense() or dequantize()")
    if not private and tensor.untyped_storage().data_ptr() in _leased:
        return tensor
    strides = torch.empty_like(tensor, device="meta").stride()
    pinned = empty(tensor.shape, dtype=tensor.dtype, private=private)
    pinned.as_strided_(tensor.shape, strides).copy_(tensor)
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return pinned if is_plain else pinned.as_subclass(type(tensor))
