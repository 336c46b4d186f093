# SPDX-License-Identifier: MIT
"""Moving a tensor, or all those of a batch, into pinned memory, with all else as it was."""
import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from ._tensors import is_dense, is_ours, new_tensor

Batch = TypeVar("Batch")

_LARGEST_ITEM = 16
_ATOMS = (str, int, float, bytes, bytearray, memoryview, range, type(None))


def _must_move(tensor: torch.Tensor, private: bool) -> bool:
    return is_dense(tensor) and (private or not is_ours(tensor))


def _bare(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, with no subclass and no history."""
    if type(tensor) is torch.Tensor and not tensor.requires_grad:
        return tensor
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.detach()


def _copy(bare: torch.Tensor, private: bool) -> torch.Tensor:
    """With the strides that clone() gives."""
    with contextlib.suppress(BufferError):  # it is not packed, or not resolved
        return new_tensor(bare.dtype, bare.shape, bare, private)
    strides = torch.empty_like(bare, device="meta").stride()
    return new_tensor(bare.dtype, bare.shape, None, private).as_strided_(
        bare.shape, strides).copy_(bare)


class _Moved(torch.autograd.Function):  # type: ignore[misc]
    """The step from a tensor to its copy, which is made already."""

    @staticmethod
    def forward(context: Any, original: torch.Tensor, copies: list[torch.Tensor]) -> torch.Tensor:
        return copies[0].data

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None


def _pass_gradients(leaf: torch.Tensor, original: torch.Tensor) -> None:
    """What backward() adds to a leaf reaches the original too, as after pin_memory()."""
    latest: list[torch.Tensor] = []

    def note(gradient: torch.Tensor) -> None:
        latest[:] = [gradient]

    leaf.register_hook(torch.utils.hooks.unserializable_hook(note))
    leaf.register_post_accumulate_grad_hook(lambda _: original.backward(latest.pop()))


def _dress(pinned: torch.Tensor, original: torch.Tensor) -> torch.Tensor:
    """Give a bare copy the type, the attributes and the autograd state of the original."""
    if type(original) is torch.Tensor and not original.requires_grad and not original.__dict__:
        return pinned
    with torch._C.DisableTorchFunctionSubclass(), torch.enable_grad():
        if not original.is_leaf:
            pinned = _Moved.apply(original, [pinned])
        if type(original) is not torch.Tensor:
            pinned = torch.Tensor.as_subclass(pinned, type(original))
        if original.is_leaf and original.requires_grad:
            pinned.requires_grad_().grad = None if original.grad is None else original.grad.clone()
            _pass_gradients(pinned, original)
    pinned.__dict__.update(original.__dict__)
    return pinned


def _span(bare: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage from a tensor's first item to the end of its last."""
    last = sum((length - 1) * stride for length, stride in zip(bare.shape, bare.stride()))
    start = bare.storage_offset() * bare.itemsize
    return start, start + (last + 1) * bare.itemsize


def _overlapping(tensors: list[torch.Tensor]) -> list[tuple[int, int, list[torch.Tensor]]]:
    """Groups of one storage's tensors, with their spans. The rest may be the whole data set."""
    groups: list[tuple[int, int, list[torch.Tensor]]] = []
    for tensor in sorted(tensors, key=lambda tensor: _span(_bare(tensor))):
        start, end = _span(_bare(tensor))
        if groups and start < groups[-1][1]:
            start, before, members = groups.pop()
            members.append(tensor)
            groups.append((start, max(end, before), members))
        else:
            groups.append((start, end, [tensor]))
    return groups


def _copy_together(start: int, end: int, tensors: list[torch.Tensor],
                   private: bool) -> list[torch.Tensor]:
    """Copies that are views of one storage, as the tensors are."""
    start -= start % _LARGEST_ITEM
    source = torch.empty(0, dtype=torch.uint8, device="cpu").set_(
        tensors[0].untyped_storage(), start, (end - start,))
    storage = _copy(source, private).untyped_storage()
    copies = []
    for bare in map(_bare, tensors):
        view = bare.new_empty(0).set_(storage, bare.storage_offset() - start // bare.itemsize,
                                      bare.shape, bare.stride())
        view = view.conj() if bare.is_conj() else view
        copies.append(view._neg_view() if bare.is_neg() else view)
    return copies


def _has_method(item: Any) -> bool:
    return callable(getattr(type(item), "pin_memory", None))


class _Pinning(TorchFunctionMode):  # type: ignore[misc]
    """One batch's move. As a mode, it stands in for Tensor.pin_memory() in a class's own method."""

    def __init__(self, private: bool) -> None:
        super().__init__()
        self.private = private
        # By id: each object that has been met, so that no id is reused, and what it became.
        self.met: dict[int, Any] = {}
        self.moved: dict[int, Any] = {}
        self.by_storage: dict[int, list[torch.Tensor]] = defaultdict(list)

    def __torch_function__(self, function: Callable[..., Any], types: Any,
                           args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
        if function is not torch.Tensor.pin_memory:
            return function(*args, **kwargs or {})
        return self.move(args[0])

    def move(self, batch: Any) -> Any:
        self.gather(batch)
        while self.by_storage:
            tensors = self.by_storage.popitem()[1]
            for start, end, group in _overlapping(tensors) if tensors[1:] else [(0, 0, tensors)]:
                copies = (_copy_together(start, end, group, self.private) if group[1:] else
                          [_copy(_bare(group[0]), self.private)])
                self.moved.update(zip(map(id, group), map(_dress, copies, group)))
        return self.rebuilt(batch)

    def gather(self, item: Any) -> None:
        if isinstance(item, _ATOMS) or id(item) in self.met:
            return
        self.met[id(item)] = item
        if isinstance(item, torch.Tensor):
            if _must_move(item, self.private):
                key = item.untyped_storage().data_ptr() if item.numel() else id(item)
                self.by_storage[key].append(item)
        elif isinstance(item, (Mapping, Sequence)) and not _has_method(item):
            for part in item.values() if isinstance(item, Mapping) else item:
                self.gather(part)

    def rebuilt(self, item: Any) -> Any:
        """The item itself if nothing in it has moved."""
        if id(item) in self.moved or isinstance(item, (*_ATOMS, torch.Tensor)):
            return self.moved.get(id(item), item)
        self.met[id(item)] = self.moved[id(item)] = item  # it may contain itself
        if _has_method(item):
            with self:
                self.moved[id(item)] = item.pin_memory()
        elif isinstance(item, (Mapping, Sequence)):
            parts = dict(item.items() if isinstance(item, Mapping) else enumerate(item))
            changes = {key: new for key, old in parts.items()
                       if (new := self.rebuilt(old)) is not old}
            if changes:
                with contextlib.suppress(TypeError):  # it cannot be made anew
                    self.moved[id(item)] = _changed(item, parts, changes)
        return self.moved[id(item)]


def _changed(item: Any, parts: dict[Any, Any], changes: dict[Any, Any]) -> Any:
    if isinstance(item, (MutableMapping, MutableSequence)):
        changed = copy.copy(item)
        for key, part in changes.items():
            changed[key] = part
        return changed
    parts |= changes
    if isinstance(item, Mapping):
        return type(item)(parts)  # type: ignore[call-arg]
    changed = getattr(type(item), "_make", type(item))(list(parts.values()))
    getattr(changed, "__dict__", {}).update(getattr(item, "__dict__", {}))
    return changed


def pin_batch(batch: Batch, private: bool = False) -> Batch:
    """The same batch, with each tensor that can be moved in pinned memory."""
    if isinstance(batch, torch.Tensor):
        must_move = _must_move(batch, private)
        return _dress(_copy(_bare(batch), private), batch) if must_move else batch  # type: ignore
    return _Pinning(private).move(batch)  # type: ignore[no-any-return]


def pin(tensor: Batch, *, private: bool = False) -> Batch:
    """Tensor.pin_memory(), into our memory: a copy, or the tensor itself if it came from here.

    It also takes a batch: dicts, lists and tuples, of which it moves the tensors that it can.
    """
    pinned = pin_batch(tensor, private)
    if pinned is tensor and not (is_dense(tensor) if isinstance(tensor, torch.Tensor) else
                                 _has_method(tensor) or isinstance(tensor, (Mapping, Sequence))):
        raise TypeError("only a dense tensor of the CPU's, or a batch, can be pinned; "
                        "make one with torch.as_tensor(), cpu(), to_dense() or dequantize()")
    return pinned
