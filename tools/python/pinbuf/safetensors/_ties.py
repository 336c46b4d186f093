# SPDX-License-Identifier: MIT
"""torch tensors that share memory. The format cannot say so, and they would come back apart."""
from collections import defaultdict
from collections.abc import Collection, Mapping

import torch


def storage_ptr(tensor: torch.Tensor) -> int:
    """The address of a tensor's storage."""
    return int(tensor.untyped_storage().data_ptr())


def storage_size(tensor: torch.Tensor) -> int:
    """The bytes of a tensor's storage."""
    return int(tensor.untyped_storage().nbytes())


def _end_ptr(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return int(tensor.data_ptr() + (last + 1) * tensor.element_size() * bool(tensor.numel()))


def _is_complete(tensor: torch.Tensor) -> bool:
    start, size = storage_ptr(tensor), storage_size(tensor)
    return (tensor.data_ptr(), _end_ptr(tensor), tensor.nbytes) == (start, start + size, size)


def _find_shared_tensors(state_dict: Mapping[str, torch.Tensor]) -> list[set[str]]:
    """The names of the tensors that have bytes, in groups that overlap in one storage."""
    by_storage = defaultdict(list)
    for name, tensor in state_dict.items():
        if tensor.numel() and not tensor.is_meta:
            by_storage[tensor.device, storage_ptr(tensor), storage_size(tensor)].append(
                (tensor.data_ptr(), _end_ptr(tensor), name))
    groups: list[set[str]] = []
    for spans in by_storage.values():
        reach = 0
        for start, end, name in sorted(spans):
            if start >= reach:
                groups.append(set())
            groups[-1].add(name)
            reach = max(reach, end)
    return groups


def refuse_shared(tensors: Mapping[str, torch.Tensor]) -> None:
    if shared := [sorted(group) for group in _find_shared_tensors(tensors) if len(group) > 1]:
        raise RuntimeError(f"Some tensors share memory, and would be loaded as separate ones: "
                           f"{shared}. Use save_model() to keep the tie, or clone() them.")


def _remove_duplicate_names(state_dict: Mapping[str, torch.Tensor], *,
                            preferred_names: Collection[str] = ()) -> dict[str, list[str]]:
    """For each group: the one name that is to stand in a file, and those that it stands for."""
    others = {}
    for group in _find_shared_tensors(state_dict):
        if len(group) == 1:
            continue
        complete = [name for name in group if _is_complete(state_dict[name])]
        if not complete:
            raise RuntimeError(f"{sorted(group)} share memory, and none of them covers it all, so "
                               "none can stand for the others; clone() them")
        kept = min(complete, key=lambda name: (name not in preferred_names, name))
        others[kept] = sorted(group - {kept})
    return others
