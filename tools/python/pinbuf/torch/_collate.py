# SPDX-License-Identifier: MIT
"""torch's default collation, but into memory of our choice."""
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.data._utils import collate, pin_memory

from ._tensors import empty, is_dense, pin


def stacking_into(new: Callable[..., torch.Tensor]) -> dict[Any, Any]:
    """What to change in default_collate_fn_map, so that results come from new(shape, dtype=)."""
    if collate.default_collate_fn_map[torch.Tensor] is not collate.collate_tensor_fn:
        return {}  # the program has its own way
    return {torch.Tensor: functools.partial(_stack, new)}


def _stack(new: Callable[..., torch.Tensor], samples: Sequence[Any], **options: Any) -> Any:
    first = samples[0]
    if is_dense(first) and all(isinstance(sample, torch.Tensor) and sample.dtype == first.dtype
                               and not sample.requires_grad for sample in samples):
        return torch.stack(samples, out=new((len(samples), *first.shape), dtype=first.dtype))
    return collate.collate_tensor_fn(samples, **options)


class _Pinning(TorchFunctionMode):  # type: ignore[misc]
    """Makes Tensor.pin_memory() ours, also where a batch's own pin_memory() method calls it."""

    def __torch_function__(self, function: Callable[..., Any], types: Any,
                           args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
        if function is not torch.Tensor.pin_memory:
            return function(*args, **kwargs or {})
        return pin(args[0]) if is_dense(args[0]) else args[0]


def collate_here(collate_fn: Callable[[Any], Any], samples: Any) -> Any:
    """For a loader with no workers, which needs no slots."""
    if collate_fn is collate.default_collate:
        batch = collate.collate(
            samples, collate_fn_map=collate.default_collate_fn_map | stacking_into(empty))
    else:
        batch = collate_fn(samples)
    with _Pinning():
        return pin_memory.pin_memory(batch)
