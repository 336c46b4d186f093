# SPDX-License-Identifier: MIT
"""Tensors in our memory."""
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from .. import _memory, _native
from .._heap import Heap
from . import _gpu

Made = TypeVar("Made")


def tensor_of(buffer: _native.Buffer, dtype: torch.dtype, shape: Sequence[int],
              owner: object = None, pinned: bool = True) -> torch.Tensor:
    """A packed tensor over the start of a buffer, with a storage of its own.

    The buffer and the owner are kept until the storage has died and, if they are pinned, no copy
    can be using them. torch has no read-only tensors: a write to a read-only buffer is a crash.
    """
    tensor = _native.tensor_over(buffer, dtype, shape, (buffer, owner), pinned)
    return _gpu.hold_for_graphs(tensor) if _gpu.captures and pinned else tensor


def obtain(make: Callable[[Heap], Made], private: bool = False) -> Made:
    """Call make() with the heap that has the best memory, registered if there is a GPU."""
    _gpu.register(private)
    try:
        made = make(_memory.DEFAULT_HEAPS[private])
    except OSError as refusal:
        if refusal.errno not in _memory.REFUSALS:
            raise
        made = None
    if made is None:
        _gpu.settle()
        made = _memory.best(make, private)
    if error := _native.gpu_refusal():
        _gpu.warn_once(f"the driver has refused it with error {error}")
    return made


def made_by(make: Callable[[Heap], tuple[torch.Tensor, bool]], private: bool) -> torch.Tensor:
    """obtain(), for a call that gives a tensor and whether it is pageable."""
    tensor, is_pageable = obtain(make, private)
    if is_pageable:
        _memory.warn_of_pageable()
    return _gpu.hold_for_graphs(tensor) if _gpu.captures else tensor


def new_tensor(dtype: torch.dtype, shape: Sequence[int], private: bool = False) -> torch.Tensor:
    """A packed tensor in pinned memory."""
    return made_by(lambda heap: _native.new_tensor(dtype, shape, heap), private)


def empty(*size: Any, dtype: torch.dtype | None = None, private: bool = False) -> torch.Tensor:
    """torch.empty(), in pinned memory. A forked child shares its bytes, unless it is private."""
    shape = size[0] if len(size) == 1 and isinstance(size[0], (tuple, list)) else size
    if not size or not (dtype is None or type(dtype) is torch.dtype):
        dtype = torch.empty(*size, dtype=dtype, device="meta").dtype  # as for dtype=float
    return new_tensor(dtype or torch.get_default_dtype(), shape, private)


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether a storage of the CPU's, a shape and strides are all there is to a tensor."""
    try:
        _native.check_tensor(tensor)
    except BufferError:
        return False
    return bool(tensor.is_cpu)
