# SPDX-License-Identifier: MIT
"""Writing a file, byte for byte as safetensors does."""
import json
import math
import os
from collections.abc import Mapping
from typing import Any

from .. import _memory, _native, _save
from .._fence import Fence
from ._checkpoint import Path
from ._errors import SafetensorError, both
from ._framework import Saved
from ._header import MAX_DIMENSIONS, MAX_HEADER, METADATA, TYPES, is_metadata
from ._progress import Progress, reporting
from ._read import unpinned_heap

FORMAT_NAMES = {name: dtype for dtype, (_, name) in TYPES.items()}
_RANKS = {dtype: -number for number, dtype in enumerate(TYPES)}


def in_format(theirs: str, shape: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    """A framework's type and shape, as a header has them."""
    dtype = FORMAT_NAMES.get(theirs)
    if dtype is None:
        raise SafetensorError(f"the format has no {theirs}; convert it")
    if len(shape) > MAX_DIMENSIONS:
        raise SafetensorError(f"it has over {MAX_DIMENSIONS} dimensions")
    if dtype == "F4":
        shape = (*shape[:-1], 2 * shape[-1]) if shape else (2,)
    return dtype, shape


def _arrange(framework: Saved, tensors: Mapping[str, Any], path: str,
             metadata: dict[str, str] | None) -> tuple[bytes, dict[str, Any]]:
    """What comes before the tensors, and those in their order."""
    if not isinstance(tensors, Mapping):
        raise both(TypeError(f"give a dict of tensors, not a {type(tensors).__name__}"))
    if not is_metadata(metadata):
        raise TypeError("give metadata that maps texts to texts")
    described = {}
    for name, tensor in tensors.items():
        try:
            if not isinstance(name, str) or name == METADATA:
                raise ValueError(f"its name must be a text other than {METADATA}")
            described[name] = in_format(*framework.describe(tensor))
        except (ValueError, BufferError, RuntimeError) as error:
            refusal = f"cannot save tensor {name!r} in {path!r}: {error}"
            raise (SafetensorError(refusal) if isinstance(error, ValueError)
                   else both(RuntimeError(refusal))) from None

    fields: dict[str, Any] = {} if metadata is None else {METADATA: metadata}
    names, end = sorted(described, key=lambda name: (_RANKS[described[name][0]], name)), 0
    for name in names:
        dtype, shape = described[name]
        start, end = end, end + math.prod(shape) * TYPES[dtype][0] // 8
        fields[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > MAX_HEADER:
        raise SafetensorError(f"the header of {path!r} would have {len(header)} bytes, and the "
                              f"limit is {MAX_HEADER}; save several files")
    return len(header).to_bytes(8, "little") + header, {name: tensors[name] for name in names}


def save_bytes(framework: Saved, tensors: Mapping[str, Any],
               metadata: dict[str, str] | None) -> bytes:
    header, ordered = _arrange(framework, tensors, "<bytes>", metadata)
    packed: list[Any] = [header]
    with framework.contents(ordered) as parts:
        for part in parts:
            if isinstance(part, tuple):
                size, fill = part
                fill(part := _native.Buffer(size, zeroed=False, pageable=True))
            packed.append(_native.view_of(part))
    return b"".join(packed)


def save_file(framework: Saved, tensors: Mapping[str, Any], path: Path,
              metadata: dict[str, str] | None, background: bool = False,
              progress: Progress = None) -> Fence | None:
    if background and progress:
        raise ValueError("a save in the background shows no progress; ask its fence")
    header, ordered = _arrange(framework, tensors, os.fsdecode(path), metadata)
    try:
        with framework.contents(ordered) as parts, reporting(progress, "saving") as report:
            if background:
                return _save.save_async(path, header, *parts, follow_symlinks=False,
                                        heap=None if _memory.is_required() else unpinned_heap)
            _save.save(path, header, *parts, follow_symlinks=False, progress=report)
    except OSError as error:
        raise both(error) from None
    return None
