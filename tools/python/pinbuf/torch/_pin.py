# SPDX-License-Identifier: MIT
"""Moving a tensor, or all those of a batch, into pinned memory, with all else as it was."""
import contextlib
import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from ._aliases import New, bare_of, copies_of, copy_of
from ._tensors import is_dense, is_ours, new_tensor

Batch = TypeVar("Batch")

_NEW: tuple[New, New] = new_tensor, functools.partial(new_tensor, private=True)
_ATOMS = (str, int, float, bytes, bytearray, memoryview, range, type(None))


def _must_move(tensor: torch.Tensor, private: bool) -> bool:
    return is_dense(tensor) and (private or not is_ours(tensor))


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


def pins_itself(item: Any) -> bool:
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
            for tensor, pinned in copies_of(self.by_storage.popitem()[1], _NEW[self.private]):
                self.moved[id(tensor)] = _dress(pinned, tensor)
        return self.rebuilt(batch)

    def gather(self, item: Any) -> None:
        if isinstance(item, _ATOMS) or id(item) in self.met:
            return
        self.met[id(item)] = item
        if isinstance(item, torch.Tensor):
            if _must_move(item, self.private):
                key = item.untyped_storage().data_ptr() if item.numel() else id(item)
                self.by_storage[key].append(item)
        elif isinstance(item, (Mapping, Sequence)) and not pins_itself(item):
            for part in item.values() if isinstance(item, Mapping) else item:
                self.gather(part)

    def rebuilt(self, item: Any) -> Any:
        """The item itself if nothing in it has moved."""
        if id(item) in self.moved or isinstance(item, (*_ATOMS, torch.Tensor)):
            return self.moved.get(id(item), item)
        self.met[id(item)] = self.moved[id(item)] = item  # it may contain itself
        if pins_itself(item):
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
        if not _must_move(batch, private):
            return batch  # type: ignore[no-any-return]
        return _dress(copy_of(bare_of(batch), _NEW[private]), batch)  # type: ignore[no-any-return]
    return _Pinning(private).move(batch)  # type: ignore[no-any-return]


def pin(tensor: Batch, *, private: bool = False) -> Batch:
    """Tensor.pin_memory(), into our memory: a copy, or the tensor itself if it came from here.

    It also takes a batch: dicts, lists and tuples, of which it moves the tensors that it can.
    """
    pinned = pin_batch(tensor, private)
    if pinned is tensor and not (is_dense(tensor) if isinstance(tensor, torch.Tensor) else
                                 pins_itself(tensor) or isinstance(tensor, (Mapping, Sequence))):
        raise TypeError("only a dense tensor of the CPU's, or a batch, can be pinned; "
                        "make one with torch.as_tensor(), cpu(), to_dense() or dequantize()")
    return pinned
