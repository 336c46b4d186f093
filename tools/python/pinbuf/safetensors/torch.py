# SPDX-License-Identifier: MIT
"""Stands in for safetensors.torch."""
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _native
from .._fence import Fence
from .._heap import Heap
from .._native import Buffer
from ..torch import _tensors
from ..torch._copies import flat_bytes
from . import _device, _load, _save
from ._checkpoint import Path
from ._errors import Unsupported
from ._framework import Contents, Made
from ._header import TYPES
from ._load import Mode, Names, Slices
from ._open import safe_open
from ._progress import Progress
from ._ties import (_end_ptr, _find_shared_tensors, _is_complete,  # noqa: F401
                    _remove_duplicate_names, refuse_shared, storage_ptr, storage_size)

__all__ = ["load", "load_file", "load_model", "safe_open", "save", "save_file", "save_model",
           "storage_ptr", "storage_size"]

_MOST_COPIED_DIMENSIONS = 8


def _pack(tensor: torch.Tensor, buffer: Buffer) -> None:
    if tensor.element_size() == 1 and not tensor.is_neg():
        tensor = tensor.view(torch.uint8)  # torch cannot copy each of the small types
    # Our copy where it can, since torch's threads hang in a forked child.
    if tensor.is_conj() or tensor.is_neg() or tensor.dim() > _MOST_COPIED_DIMENSIONS:
        _tensors.tensor_of(buffer, tensor.dtype, tensor.shape, pinned=False).copy_(tensor)
    else:
        _native.copy(buffer, tensor)


def _contents(tensor: torch.Tensor, from_device: Callable[[Buffer], object]) -> Contents:
    if not tensor.numel():
        return b""
    if not tensor.is_cpu:
        return tensor.nbytes, from_device
    if tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg():
        return flat_bytes(tensor)
    return tensor.nbytes, functools.partial(_pack, tensor.detach())


class _Torch:
    name = "torch"
    max_dimensions = sys.maxsize
    more_types = "upgrade torch"
    has_read_only = False

    def dtype(self, name: str) -> Any:
        return getattr(torch, name, None)

    def device(self, device: Any) -> Any:
        try:
            chosen = torch.device("cpu" if device is None else device)
        except (RuntimeError, TypeError) as error:
            raise Unsupported(f"torch has no device {device!r}: {error}") from None
        return None if chosen.type == "cpu" else chosen

    def obtain(self, make: Callable[[Heap], Made], private: bool) -> Made:
        return _tensors.obtain(make, private)

    def tensor(self, buffer: Buffer, dtype: Any, shape: Sequence[int], pinned: bool) -> Any:
        return _tensors.tensor_of(buffer, dtype, shape, None, pinned)

    def describe(self, tensor: Any) -> tuple[str, tuple[int, ...]]:
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"it is a {type(tensor).__name__}, not a torch.Tensor")
        if tensor.layout != torch.strided:
            raise ValueError("it is sparse or nested; make it a dense tensor")
        _native.check_tensor(tensor)
        return str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)

    @contextlib.contextmanager
    def contents(self, tensors: Mapping[str, Any]) -> Iterator[list[Contents]]:
        refuse_shared(tensors)
        with _device.saving([one for one in tensors.values() if not one.is_cpu]) as from_device:
            yield [_contents(tensor, from_device) for tensor in tensors.values()]


_OURS = _Torch()


def load_file(filename: Path, device: Any = "cpu", *, backend: str = "mmap",
              variant: str | None = None, names: Names = None, slices: Slices = None,
              mode: Mode = "auto", pin_memory: bool = False, private: bool | None = None,
              writable: bool | None = None, keep: str | None = None, timeout: float | None = None,
              progress: Progress = None) -> dict[str, torch.Tensor]:
    """Load a file, an index or a model's folder.

    variant: which of a folder's models, such as "fp16".
    names: a list of the tensors to load, or a function that says so of a name.
    slices: an index for each name, or a function of name and shape that gives one or None.
    mode: "map" for views of the file, in place of copies.
    pin_memory: pinned memory, which a forked child shares unless it is private.
    keep: a name under which "pinbuf keep" holds one copy for all; timeout is the longest wait.
    writable: False pins mapped or kept tensors. A write to one is then a crash.
    progress: True for a bar, or a function of the bytes done and the bytes in all.
    """
    loader = _load.Loader(_OURS, device, backend, mode, pin_memory, private, writable, keep,
                          timeout)
    return loader.load_named(_load.choose_parts(filename, variant, names, slices), progress)


def save_file(tensors: Mapping[str, torch.Tensor], filename: Path,
              metadata: dict[str, str] | None = None, *, background: bool = False,
              progress: Progress = None) -> Fence | None:
    """Replace a file atomically. In the background: take a snapshot, and return the Fence."""
    return _save.save_file(_OURS, tensors, filename, metadata, background, progress)


def load(data: bytes) -> dict[str, torch.Tensor]:
    """The tensors in the contents of a file."""
    return _load.load_bytes(_OURS, data)


def save(tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The contents of a file."""
    return _save.save_bytes(_OURS, tensors, metadata)


def save_model(model: torch.nn.Module, filename: Path, metadata: dict[str, str] | None = None,
               force_contiguous: bool = True, **options: Any) -> Fence | None:
    """save_file() of a model's state, with each group of tied tensors under one of its names."""
    tensors = model.state_dict()
    left_out = {name: kept for kept, names in _remove_duplicate_names(tensors).items()
                for name in names}
    return save_file({name: tensor for name, tensor in tensors.items() if name not in left_out},
                     filename, left_out | (metadata or {}) if left_out else metadata, **options)


def load_model(model: torch.nn.Module, filename: Path, strict: bool = True, device: Any = "cpu",
               **options: Any) -> tuple[set[str], list[str]]:
    """Copy what load_file() gives into a model. Returns the missing names, and the unexpected."""
    tensors = load_file(filename, device, **options)
    ties = _remove_duplicate_names(model.state_dict(), preferred_names=tensors)
    tied = [name for names in ties.values() for name in names]
    absent, unexpected = model.load_state_dict(tensors, strict=False)
    missing = set(absent).difference(tied)
    unexpected += [name for name in tied if name in tensors]
    if strict and (missing or unexpected):
        # In the words of torch's own error, which programs look for.
        raise RuntimeError(f"Error(s) in loading state_dict for {type(model).__name__}:" + "".join(
            f"\n    {kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in sorted(keys))
            for kind, keys in (("Missing", missing), ("Unexpected", unexpected)) if keys))
    return missing, unexpected


def _getdtype(name: str) -> torch.dtype:
    """torch.distributed.checkpoint imports this."""
    dtype: torch.dtype = getattr(torch, str(TYPES[name][1]))
    return dtype


def _to_ndarray(tensor: torch.Tensor) -> tuple[Any, torch.Tensor]:
    """diffusers calls this, for a tensor's bytes and their owner."""
    _OURS.describe(tensor)
    packed = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    return flat_bytes(packed).numpy(), packed
