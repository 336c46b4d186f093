# SPDX-License-Identifier: MIT
"""Stands in for safetensors.torch."""
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._fence import Fence
from .._native import Buffer
from ..torch import _tensors
from . import _load, _save
from ._checkpoint import Path
from ._framework import Made
from ._load import Mode, Names, Slices
from ._open import safe_open
from ._progress import Progress

__all__ = ["load_file", "safe_open", "save_file"]


def _flat_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Of a contiguous tensor, whose only item may have any stride."""
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


class _Torch:
    name = "torch"
    max_dimensions = sys.maxsize
    more_types = "upgrade torch"

    def dtype(self, name: str) -> Any:
        return getattr(torch, name, None)

    def device(self, device: Any) -> Any:
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(
            "cpu" if device is None else device)
        return None if device.type == "cpu" else device

    def obtain(self, make: Callable[[Any], Made], private: bool) -> Made:
        return _tensors.obtain(make, private)

    def tensor(self, buffer: Buffer, dtype: Any, shape: Sequence[int]) -> Any:
        return _tensors.tensor_of(buffer, dtype, shape)

    def empty(self, device: Any, dtype: Any, shape: Sequence[int]) -> Any:
        return torch.empty(shape, dtype=dtype, device=device)

    def upload(self, tensor: torch.Tensor, offset: int, buffer: Buffer) -> None:
        """It blocks, so the buffer may be filled again at once. The stream reads on meanwhile."""
        if buffer:
            place = _flat_bytes(tensor)[offset:offset + len(buffer)]
            place.copy_(torch.frombuffer(buffer, dtype=torch.uint8))

    def describe(self, tensor: Any) -> tuple[str, tuple[int, ...]]:
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"it is a {type(tensor).__name__}, not a torch.Tensor")
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
            raise ValueError("it is sparse, nested or without data; make it a dense tensor")
        return str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)

    def bytes_of(self, tensor: Any) -> Any:
        return _flat_bytes(tensor.detach().cpu().resolve_conj().resolve_neg().contiguous())


_OURS = _Torch()


def load_file(filename: Path, device: Any = "cpu", *, backend: str = "mmap",
              names: Names = None, slices: Slices = None, private: bool = False,
              keep: str | None = None, mode: Mode = "auto",
              progress: Progress = None) -> dict[str, torch.Tensor]:
    """Load a file, an index or a model's folder into pinned memory.

    names: a list of the tensors to load, or a function that says so of a name.
    slices: an index for each name, or a function of name and shape that gives one or None.
    private: a forked child gets a copy of the tensors, rather than the same bytes.
    keep: a name under which "pinbuf keep" holds one read-only copy for all. A write is a crash.
    progress: True for a bar, or a function of the bytes done and the bytes in all.
    """
    return _load.load_file(_OURS, filename, device, names, slices, backend, private=private,
                           keep=keep, mode=mode, progress=progress)


def save_file(tensors: Mapping[str, torch.Tensor], filename: Path,
              metadata: dict[str, str] | None = None, *, background: bool = False,
              progress: Progress = None) -> Fence | None:
    """Replace a file atomically. In the background: take a snapshot, and return the Fence."""
    return _save.save_file(_OURS, tensors, filename, metadata, background, progress)
