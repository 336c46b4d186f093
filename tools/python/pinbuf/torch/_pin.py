# SPDX-License-Identifier: MIT
"""Moving a tensor, or all those of a batch, into pinned memory, with all else as it was."""
import contextlib
import copy
import functools
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from .. import _native
from ._aliases import bare_of, copies_of, copy_of
from ._tensors import is_dense, made_by, new_tensor

Batch = TypeVar("Batch")


def _pinned(tensor: torch.Tensor, private: bool) -> torch.Tensor:
    """The tensor if it may stay, or else a bare copy with the strides that clone() gives."""
    try:
        return made_by(lambda heap: _native.pin_tensor(tensor, private, heap), private)
    except BufferError:  # it may just have gaps, or a sign that is not in its bytes
        if not is_dense(tensor):
            raise TypeError("only a dense tensor of the CPU's can be pinned; "
                            "make one with cpu(), to_dense() or dequantize()") from None
    return copy_of(bare_of(tensor), functools.partial(new_tensor, private=private))


def _must_move(tensor: torch.Tensor, private: bool) -> bool:
    try:
        return bool((not _native.is_ours(tensor) or private) and tensor.is_cpu and tensor.numel())
    except BufferError:
        return False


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
        latest[:] = [torch.zeros_like(original) if gradient is None else gradient]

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


@functools.lru_cache(256)
def _kind(kind: type) -> type | None:
    """Tensor, Mapping or Sequence; object for a class that pins itself; None for all others."""
    if issubclass(kind, torch.Tensor):
        return torch.Tensor  # type: ignore[no-any-return]
    if callable(getattr(kind, "pin_memory", None)):
        return object
    if issubclass(kind, (str, bytes, bytearray, memoryview, range)):
        return None
    return next((base for base in (Mapping, Sequence) if issubclass(kind, base)), None)


def pins_itself(item: Any) -> bool:
    return _kind(item.__class__) is object


def _changed(item: Any, parts: dict[Any, Any], changes: dict[Any, Any]) -> Any:
    """A container like this one, with some other parts."""
    if type(item) in (dict, list) or isinstance(item, (MutableMapping, MutableSequence)):
        changed = copy.copy(item)
        for key, part in changes.items():
            changed[key] = part
        return changed
    parts |= changes
    if _kind(item.__class__) is Mapping:
        return type(item)(parts)
    changed = getattr(type(item), "_make", type(item))(list(parts.values()))
    getattr(changed, "__dict__", {}).update(getattr(item, "__dict__", {}))
    return changed


class _Move:
    """One batch's move. Its tensors are gathered first, to see which of them share memory."""

    def __init__(self, private: bool) -> None:
        self.private = private
        # By id: each object that has been met, so that no id is reused, and what it became.
        self.met: dict[int, Any] = {}
        self.moved: dict[int, Any] = {}
        self.by_storage: dict[int, list[torch.Tensor]] = {}

    def __call__(self, batch: Any) -> Any:
        self.gather(batch)
        while self.by_storage:
            tensors = self.by_storage.popitem()[1]
            copies = (copies_of(tensors, functools.partial(new_tensor, private=self.private))
                      if len(tensors) > 1 else [(tensors[0], _pinned(tensors[0], self.private))])
            for original, pinned in copies:
                self.moved[id(original)] = _dress(pinned, original)
        return self.rebuilt(batch)

    def gather(self, item: Any) -> None:
        kind = _kind(item.__class__)
        if not kind or id(item) in self.met:
            return
        self.met[id(item)] = item
        if kind is torch.Tensor:
            if _must_move(item, self.private):
                self.by_storage.setdefault(item.untyped_storage().data_ptr(), []).append(item)
        elif kind is not object:
            for part in item.values() if kind is Mapping else item:
                self.gather(part)

    def rebuilt(self, item: Any) -> Any:
        """The item itself if nothing in it has moved."""
        kind = _kind(item.__class__)
        if not kind or kind is torch.Tensor or id(item) in self.moved:
            return self.moved.get(id(item), item)
        self.met[id(item)] = self.moved[id(item)] = item  # it may contain itself
        if kind is object:
            with _Pinning(self):
                self.moved[id(item)] = item.pin_memory()
            return self.moved[id(item)]
        parts = dict(item.items() if kind is Mapping else enumerate(item))
        changes = {key: new for key, old in parts.items() if (new := self.rebuilt(old)) is not old}
        if changes:
            with contextlib.suppress(TypeError):  # it cannot be made anew
                self.moved[id(item)] = _changed(item, parts, changes)
        return self.moved[id(item)]


class _Pinning(TorchFunctionMode):  # type: ignore[misc]
    """Makes Tensor.pin_memory() ours, where a class's own pin_memory() method calls it."""

    def __init__(self, move: _Move) -> None:
        super().__init__()
        self.move = move

    def __torch_function__(self, function: Callable[..., Any], types: Any,
                           args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
        if function is torch.Tensor.pin_memory:
            return self.move(args[0])
        return function(*args, **kwargs or {})


def pin_batch(batch: Any, private: bool = False) -> Any:
    """The same batch, with each tensor that can be moved in pinned memory."""
    if isinstance(batch, torch.Tensor):
        return pin(batch, private=private) if _must_move(batch, private) else batch
    return _Move(private)(batch)


def pin(tensor: Batch, *, private: bool = False) -> Batch:
    """Tensor.pin_memory(), into our memory: a copy, or the tensor itself if it came from here.

    It also takes a batch: dicts, lists and tuples, of which it moves the tensors that it can.
    """
    if isinstance(tensor, torch.Tensor):
        pinned = _pinned(tensor, private)
        return tensor if pinned is tensor else _dress(pinned, tensor)  # type: ignore[no-any-return]
    if not _kind(tensor.__class__):  # type: ignore[arg-type]
        raise TypeError("only a dense tensor, or a batch, can be pinned; see torch.as_tensor()")
    return _Move(private)(tensor)  # type: ignore[no-any-return]
