# SPDX-License-Identifier: MIT
"""Parts of tensors into memory, in one load over all their files."""
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from .. import _memory, _native
from .._heap import Heap
from ._checkpoint import Path, open_checkpoint
from ._framework import Framework
from ._header import TYPES
from ._keep import attach_parts
from ._parts import ALIGNMENT, Part, check_unchanged, part_of, pieces_into, whole
from ._progress import Progress, Report, reporting

Mode = Literal["auto", "read", "direct"]
Names = Callable[[str], object] | Iterable[str] | None
Slices = Callable[[str, tuple[int, ...]], Any] | Mapping[str, Any] | None
Layout = tuple[Any, tuple[int, ...]]


def check_backend(backend: str) -> None:
    """safetensors' own choice, which makes no difference here."""
    if backend not in ("mmap", "pread"):
        raise ValueError(f"the backend is {backend!r}; choose 'mmap' or 'pread'")


def choose_parts(path: Path, names: Names, slices: Slices) -> list[Part]:
    asked: set[str] = set()
    if names is None or callable(names):
        checkpoint = open_checkpoint(path, names or (lambda name: True))
    else:
        asked = {names} if isinstance(names, str) else set(names)
        checkpoint = open_checkpoint(path, asked.__contains__)
    for name in itertools.chain(asked, slices if isinstance(slices, Mapping) else ()):
        if name not in checkpoint.names:
            raise checkpoint.lacks(name)

    parts = []
    for name, entry in checkpoint.entries.items():
        index = slices(name, entry.shape) if callable(slices) else (slices or {}).get(name)
        parts.append(whole(entry) if index is None else part_of(entry, index))
    return parts


def _layout(framework: Framework, part: Part) -> Layout:
    """The framework's type and shape for a part."""
    bits, name = TYPES[part.entry.dtype]
    dtype = framework.dtype(name) if name else None
    if dtype is None:
        remedy = f"{framework.more_types}, or " if name else ""
        raise part.entry.error(f"is of {part.entry.dtype}, which {framework.name} lacks; "
                               f"{remedy}leave the tensor out with names=")
    if len(part.shape) > framework.max_dimensions:
        raise part.entry.error(f"has {len(part.shape)} dimensions, and {framework.name} allows "
                               f"{framework.max_dimensions}")
    if bits >= 8:
        return dtype, part.shape
    if not part.shape or part.shape[-1] % 2:
        raise part.entry.error(f"is of F4, which {framework.name} packs in pairs, and its last "
                               "dimension is odd")
    return dtype, (*part.shape[:-1], part.shape[-1] // 2)


def _read(parts: list[Part], heap: Heap, mode: Mode, report: Report) -> list[_native.Buffer]:
    """A block for each part. The library makes them while it reads, but for one of many pieces."""
    made, pieces = {}, []
    for number, part in enumerate(parts):
        if len(part.pieces) == 1:
            pieces += part.pieces
        else:
            made[number] = _native.Buffer(part.size, alignment=ALIGNMENT, zeroed=False, heap=heap)
            pieces += pieces_into(part, made[number])
    loaded = _native.load_pieces(pieces, mode=mode, alignment=ALIGNMENT, heap=heap, progress=report)
    fresh = (buffer for buffer in loaded if buffer is not None)
    return [made[number] if number in made else next(fresh) for number in range(len(parts))]


def _stream(framework: Any, device: Any, parts: list[Part], layouts: list[Layout], mode: Mode,
            report: Report) -> list[Any]:
    """Through a few buffers, so that the device may have more memory than we can pin."""
    pieces = [piece for part in parts for piece in part.pieces]
    places = [(number, turn * part.size // len(part.pieces))
              for number, part in enumerate(parts) for turn in range(len(part.pieces))]
    done, total = 0, sum(part.size for part in parts)
    with framework.obtain(lambda heap: _native.stream_pieces(pieces, mode=mode, heap=heap),
                          False) as chunks:
        tensors = [framework.empty(device, *layout) for layout in layouts]
        for chunk in chunks:
            number, offset = places[chunk.range]
            _memory.warn_if_pageable(chunk.buffer)
            framework.upload(tensors[number], offset + chunk.range_offset, chunk.buffer)
            done += len(chunk.buffer)
            del chunk  # which frees its buffer for the next
            if report:
                report(done, total)
    return tensors


def load_parts(framework: Framework, parts: list[Part], device: Any = None, *,
               private: bool = False, keep: str | None = None, mode: Mode = "auto",
               progress: Progress = None) -> list[Any]:
    if mode not in ("auto", "read", "direct"):
        raise ValueError(f"the mode is {mode!r}; choose 'auto', 'read' or 'direct'")
    if private and keep is not None:
        raise ValueError("kept tensors are shared; leave out private or keep")
    layouts = [_layout(framework, part) for part in parts]
    try:
        with reporting(progress, "loading") as report:
            if keep is not None:
                buffers = attach_parts(framework, keep, parts, mode, report)
            elif device is not None:
                return _stream(framework, device, parts, layouts, mode, report)
            else:
                buffers = framework.obtain(lambda heap: _read(parts, heap, mode, report), private)
                for buffer in buffers:
                    _memory.warn_if_pageable(buffer)
    finally:
        check_unchanged(parts)
    tensors = [framework.tensor(buffer, *layout) for buffer, layout in zip(buffers, layouts)]
    return tensors if device is None else [tensor.to(device) for tensor in tensors]


def load_file(framework: Framework, path: Path, device: Any, names: Names, slices: Slices,
              backend: str, **options: Any) -> dict[str, Any]:
    check_backend(backend)
    parts = choose_parts(path, names, slices)
    tensors = load_parts(framework, parts, framework.device(device), **options)
    return {part.entry.name: tensor for part, tensor in zip(parts, tensors)}
