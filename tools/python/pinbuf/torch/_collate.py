# SPDX-License-Identifier: MIT
"""torch's default collation, but into memory of our choice."""
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data._utils import collate

from ._pin import pin_batch
from ._tensors import empty, is_dense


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


def collate_here(collate_fn: Callable[[Any], Any], samples: Any) -> Any:
    """For a loader with no workers, which needs no slots."""
    if collate_fn is collate.default_collate:
        batch = collate.collate(
            samples, collate_fn_map=collate.default_collate_fn_map | stacking_into(empty))
    else:
        batch = collate_fn(samples)
    return pin_batch(batch)
