# SPDX-License-Identifier: MIT
"""Writing a file, byte for byte as safetensors does."""
import json
import os
from collections.abc import Mapping
from typing import Any

from .. import _memory, _native
from .._fence import Fence
from .._heap import Heap
from .._save import save_async
from ._checkpoint import Path
from ._framework import Framework
from ._header import MAX_DIMENSIONS, MAX_HEADER, METADATA, TYPES, SafetensorError, is_metadata
from ._progress import Progress, reporting

_FORMAT_NAMES = {name: dtype for dtype, (_, name) in TYPES.items()}
_RANKS = {dtype: -number for number, dtype in enumerate(TYPES)}


def _describe(framework: Framework, name: str, tensor: Any) -> tuple[str, tuple[int, ...]]:
    if not isinstance(name, str) or name == METADATA:
        raise ValueError(f"its name must be a text other than {METADATA}")
    theirs, shape = framework.describe(tensor)
    dtype = _FORMAT_NAMES.get(theirs)
    if dtype is None:
        raise ValueError(f"the format has no {theirs}; convert it")
    if len(shape) > MAX_DIMENSIONS:
        raise ValueError(f"it has over {MAX_DIMENSIONS} dimensions")
    if dtype == "F4":
        shape = (*shape[:-1], 2 * shape[-1]) if shape else (2,)
    return dtype, shape


def _contents(framework: Framework, tensors: Mapping[str, Any], path: str,
              metadata: dict[str, str] | None) -> list[Any]:
    if not isinstance(tensors, Mapping) or not is_metadata(metadata):
        raise TypeError("give a dict of tensors, and metadata that maps texts to texts")
    described = {}
    for name, tensor in tensors.items():
        try:
            described[name] = _describe(framework, name, tensor)
        except ValueError as error:
            raise SafetensorError(f"cannot save tensor {name!r} in {path!r}: {error}") from None

    fields: dict[str, Any] = {} if metadata is None else {METADATA: metadata}
    data, end = [], 0
    for name in sorted(described, key=lambda name: (_RANKS[described[name][0]], name)):
        data.append(framework.bytes_of(tensors[name]))
        dtype, shape = described[name]
        fields[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + len(data[-1])]}
        end += len(data[-1])
    header = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    if len(header) > MAX_HEADER:
        raise SafetensorError(f"the header of {path!r} would have {len(header)} bytes, and the "
                              f"limit is {MAX_HEADER}; save several files")
    return [len(header).to_bytes(8, "little"), header, *data]


def save_file(framework: Framework, tensors: Mapping[str, Any], path: Path,
              metadata: dict[str, str] | None, background: bool,
              progress: Progress) -> Fence | None:
    if background and progress:
        raise ValueError("a save in the background shows no progress; ask its fence")
    contents = _contents(framework, tensors, os.fsdecode(path), metadata)
    if background:
        return _memory.best(lambda heap: save_async(
            path, *contents, pageable=heap is not Heap.default()))
    with reporting(progress, "saving") as report:
        _native.save(path, *contents, progress=report)
    return None
