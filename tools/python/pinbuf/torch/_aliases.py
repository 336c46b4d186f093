# SPDX-License-Identifier: MIT
"""Copying tensors into other memory, so that those which overlap still do."""
from collections.abc import Callable, Iterator, Sequence

import torch

# Makes a packed tensor.
New = Callable[[torch.dtype, Sequence[int]], torch.Tensor]

_LARGEST_ITEM = 16


def bare_of(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, with no subclass and no history."""
    if type(tensor) is torch.Tensor and not tensor.requires_grad:
        return tensor
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.detach()


def copy_of(bare: torch.Tensor, new: New) -> torch.Tensor:
    """With the strides that clone() gives."""
    strides = torch.empty_like(bare).stride()
    return new(bare.dtype, bare.shape).as_strided_(bare.shape, strides).copy_(bare)


def _span(bare: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage from a tensor's first item to the end of its last."""
    last = sum((length - 1) * stride for length, stride in zip(bare.shape, bare.stride()))
    start = bare.storage_offset() * bare.itemsize
    return start, start + (last + 1) * bare.itemsize


def _overlapping(tensors: list[torch.Tensor]) -> list[tuple[int, int, list[torch.Tensor]]]:
    """Groups of one storage's tensors, with their spans. The rest may be the whole data set."""
    groups: list[tuple[int, int, list[torch.Tensor]]] = []
    for tensor in sorted(tensors, key=lambda tensor: _span(bare_of(tensor))):
        start, end = _span(bare_of(tensor))
        if groups and start < groups[-1][1]:
            start, before, members = groups.pop()
            members.append(tensor)
            groups.append((start, max(end, before), members))
        else:
            groups.append((start, end, [tensor]))
    return groups


def _copy_together(start: int, end: int, tensors: list[torch.Tensor],
                   new: New) -> list[torch.Tensor]:
    """Copies that are views of one storage, as the tensors are."""
    start -= start % _LARGEST_ITEM
    source = torch.empty(0, dtype=torch.uint8, device="cpu").set_(
        tensors[0].untyped_storage(), start, (end - start,))
    storage = copy_of(source, new).untyped_storage()
    copies = []
    for bare in map(bare_of, tensors):
        view = bare.new_empty(0).set_(storage, bare.storage_offset() - start // bare.itemsize,
                                      bare.shape, bare.stride())
        view = view.conj() if bare.is_conj() else view
        copies.append(view._neg_view() if bare.is_neg() else view)
    return copies


def copies_of(tensors: list[torch.Tensor], new: New) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Each of one storage's tensors, with a bare copy."""
    for start, end, group in _overlapping(tensors) if tensors[1:] else [(0, 0, tensors)]:
        yield from zip(group, _copy_together(start, end, group, new) if group[1:] else
                       [copy_of(bare_of(group[0]), new)])
