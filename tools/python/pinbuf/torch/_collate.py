# SPDX-License-Identifier: MIT
"""torch's collation, but into memory of our choice."""
import array
import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from operator import attrgetter, countOf
from typing import Any

import torch
from torch._C import _len_torch_function_stack
from torch.utils.data._utils import collate

from ._aliases import New
from ._pin import pin, pin_batch
from ._tensors import is_dense, new_tensor

Collate = Callable[[Any], Any]

_new: ContextVar[New | None] = ContextVar("new", default=None)
_dtype = attrgetter("dtype")


def _stack(new: New | None, otherwise: Callable[..., Any], samples: Sequence[Any],
           **options: Any) -> Any:
    first, count = samples[0], len(samples)
    if (new and countOf(map(type, samples), torch.Tensor) == count
            and countOf(map(_dtype, samples), first.dtype) == count and is_dense(first)):
        try:
            return torch.stack(samples, out=new(first.dtype, (count, *first.shape)))
        except RuntimeError:  # they need gradients, or torch has its own words for what is wrong
            pass
    return otherwise(samples, **options)


def _stack_as_asked(samples: Sequence[Any], **options: Any) -> Any:
    """Outside collate_into(), this is torch's own function."""
    return _stack(_new.get(), collate.collate_tensor_fn, samples, **options)


def _table() -> dict[Any, Any]:
    table: dict[Any, Any] = collate.default_collate_fn_map
    if table[torch.Tensor] is collate.collate_tensor_fn:  # or else the program has its own way
        table[torch.Tensor] = _stack_as_asked
    return table


def collate_into(new: New, collate_fn: Collate, samples: Any) -> Any:
    """Through torch's own table, so a collate_fn that calls default_collate() gains too."""
    _table()
    token = _new.set(new)
    try:
        return collate_fn(samples)
    finally:
        _new.reset(token)


def _pinning(leaf_fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda samples, **options: pin_batch(leaf_fn(samples, **options))


def _integers(otherwise: Callable[..., Any], samples: Sequence[Any], **options: Any) -> Any:
    """Labels, on which torch.tensor() is slow. A mode, such as a default device, may change it."""
    if countOf(map(type, samples), int) == len(samples) and not _len_torch_function_stack():
        try:
            return pin(torch.frombuffer(array.array("q", samples), dtype=torch.int64))
        except OverflowError:
            pass
    return otherwise(samples, **options)


def collating_here(collate_fn: Collate) -> Collate:
    """For a loader with no workers, which needs no slots."""
    if collate_fn is not collate.default_collate or _table()[torch.Tensor] is not _stack_as_asked:
        return lambda samples: pin_batch(collate_into(new_tensor, collate_fn, samples))
    # Pinning each leaf as it is made spares a second walk through the batch.
    table = {kind: leaf_fn if leaf_fn is collate.collate_str_fn else _pinning(leaf_fn)
             for kind, leaf_fn in _table().items()}
    table[torch.Tensor] = functools.partial(_stack, new_tensor, table[torch.Tensor])
    if _table().get(int) is collate.collate_int_fn:
        table[int] = functools.partial(_integers, table[int])
    return functools.partial(collate.collate, collate_fn_map=table)
