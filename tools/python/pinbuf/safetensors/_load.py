# SPDX-License-Identifier: MIT
"""From a load's options to its tensors: which parts, and which memory."""
import contextlib
import errno
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from .. import _memory, _native
from .._heap import Heap
from .._native import Buffer
from .._pieces import Piece
from ._checkpoint import Path, open_checkpoint
from ._errors import Unsupported
from ._file import Bytes, File
from ._framework import Framework, Made
from ._header import TYPES, read_header
from ._keep import attach_parts
from ._parts import ALIGNMENT, MAX_PIECES, Part, check_unchanged, part_of, readable, whole
from ._progress import Progress, Report, reporting
from ._read import can_map, check_room, map_parts, may_lock, read_parts, unpinned_heap

Mode = Literal["auto", "read", "direct", "map"]
Names = Callable[[str], object] | Iterable[str] | None
Slices = Callable[[str, tuple[int, ...]], Any] | Mapping[str, Any] | None
Layout = tuple[Any, tuple[int, ...]]

# Less is read by one thread anyway, and a mapping for each such slice would be too many.
_SMALL = 256 << 10


def choose_parts(path: Path, variant: str | None, names: Names, slices: Slices) -> list[Part]:
    asked: set[str] = set()
    if names is None or callable(names):
        checkpoint = open_checkpoint(path, variant, names or (lambda name: True))
    else:
        asked = {names} if isinstance(names, str) else set(names)
        checkpoint = open_checkpoint(path, variant, asked.__contains__)
    for name in itertools.chain(asked, slices if isinstance(slices, Mapping) else ()):
        if name not in checkpoint.names:
            raise checkpoint.lacks(name)
    if slices is None:
        return list(map(whole, checkpoint.entries.values()))

    parts = []
    for name, entry in checkpoint.entries.items():
        index = slices(name, entry.shape) if callable(slices) else slices.get(name)
        parts.append(whole(entry) if index is None else part_of(entry, index))
    return parts


def layout_of(framework: Framework, part: Part) -> Layout:
    """The framework's type and shape for a part."""
    bits, name = TYPES[part.entry.dtype]
    dtype = framework.dtype(name) if name else None
    if dtype is None:
        remedy = f"{framework.more_types}, or " if name else ""
        raise part.entry.error(f"is of {part.entry.dtype}, which {framework.name} lacks; "
                               f"{remedy}leave the tensor out with names=", Unsupported)
    if len(part.shape) > framework.max_dimensions:
        raise part.entry.error(f"has {len(part.shape)} dimensions, and {framework.name} allows "
                               f"{framework.max_dimensions}")
    if bits >= 8:
        return dtype, part.shape
    if not part.shape or part.shape[-1] % 2:
        raise part.entry.error(f"is of F4, which {framework.name} packs in pairs, and its last "
                               "dimension is odd")
    return dtype, (*part.shape[:-1], part.shape[-1] // 2)


def _check_piece_count(parts: list[Part]) -> None:
    if sum(part.piece_count if part.loops else 1 for part in parts) > MAX_PIECES:
        worst = max(parts, key=lambda part: part.piece_count)
        raise worst.entry.error(f"and any others would be read in over {MAX_PIECES} pieces, "
                                "which is the limit; load it whole")


class Loader:
    """The options of load_file() or safe_open(), checked."""

    def __init__(self, framework: Framework, device: Any, backend: str, mode: Mode,
                 pin_memory: bool, private: bool | None, writable: bool | None,
                 keep: str | None = None, timeout: float | None = None) -> None:
        if backend not in ("mmap", "pread"):
            raise Unsupported(f"the backend is {backend!r}; choose 'mmap' or 'pread'")
        if mode not in ("auto", "read", "direct", "map"):
            raise ValueError(f"the mode is {mode!r}; choose 'auto', 'read', 'direct' or 'map'")
        self.framework, self.device = framework, framework.device(device)
        self.keep, self.timeout = keep, timeout
        self.maps = mode == "map"
        self.reading: _native._Reading = "auto" if mode == "map" else mode

        if keep is None and not self.maps:
            if writable is False:
                raise ValueError("a copy is always writable; add mode='map' or keep=")
            self.writable, self.private = True, bool(private)
            self.pins_copies = pin_memory or private is not None or _memory.is_required()
            return
        if private or keep is not None and self.maps:
            raise ValueError("private=, keep= and mode='map' each name other memory; give one")
        if writable is None:
            writable = self.maps or not (framework.has_read_only or _memory.is_required())
        elif writable and keep is not None and _memory.is_required():
            raise ValueError("a kept view that can be written is pageable; leave out writable=, "
                             "or unset PINBUF_REQUIRE")
        if writable and pin_memory and self.device is None:
            raise ValueError("a view that can be written cannot be pinned; add writable=False")
        # What cannot be a view is copied to the memory that is most like one.
        self.writable = self.private = writable and self.device is None
        self.pins_copies = not self.writable or _memory.is_required()

    def _obtain(self, make: Callable[[Heap], Made]) -> Made:
        return self.framework.obtain(make, self.private)

    def _copy(self, parts: list[Part], report: Report) -> list[Buffer]:
        check_room(parts)
        if not self.pins_copies:
            return read_parts(parts, self.reading, report, unpinned_heap)
        buffers = self._obtain(lambda heap: read_parts(parts, self.reading, report, heap))
        for buffer in buffers:
            _memory.warn_if_pageable(buffer)
        return buffers

    def _map(self, parts: list[Part], report: Report) -> list[Buffer]:
        in_place = list(map(can_map, parts))
        mapped = list(itertools.compress(parts, in_place))
        copied = [part for part, fits in zip(parts, in_place) if not fits]
        if self.writable:
            hold = may_lock(sum(part.size for part in mapped))
            maps = map_parts(mapped, report, map="private", pin=hold,
                             pageable=hold and not _memory.is_required())
        else:
            maps = self._obtain(lambda heap: map_parts(mapped, report, pin=True, heap=heap))
        if not copied:
            return maps
        kinds = iter(self._copy(copied, None if mapped else report)), iter(maps)
        return [next(kinds[kind]) for kind in in_place]

    def _attach(self, name: str, parts: list[Part], report: Report) -> list[Buffer]:
        def attach(**options: Any) -> list[Buffer]:
            return attach_parts(name, parts, self.reading, report, timeout=self.timeout, **options)

        try:
            return attach(copy_on_write=True) if self.writable else self._obtain(
                lambda heap: attach(heap=heap))
        except OSError as refusal:
            if refusal.errno != errno.EPROTONOSUPPORT:
                raise
            warnings.warn(f"{name!r} is loaded, but not kept: {refusal}", RuntimeWarning, 2)
        return self._copy(parts, report)

    def _buffers(self, parts: list[Part], report: Report) -> list[Buffer]:
        if self.keep is not None:
            return self._attach(self.keep, parts, report)
        return self._map(parts, report) if self.maps else self._copy(parts, report)

    def _tensor(self, buffer: Buffer, layout: Layout) -> Any:
        pinned = not self.writable or self.pins_copies and buffer.kind == "heap"
        tensor = self.framework.tensor(buffer, *layout, pinned)
        if not self.writable and self.framework.has_read_only:
            tensor.flags.writeable = False
        return tensor

    def load(self, parts: list[Part], progress: Progress = None) -> list[Any]:
        layouts = [layout_of(self.framework, part) for part in parts]
        _check_piece_count(parts)
        parts = readable(parts)
        try:
            with reporting(progress, "loading") as report:
                if self.device is None:
                    return list(map(self._tensor, self._buffers(parts, report), layouts))
                from . import _device
                in_place = self.keep is not None or self.maps and may_lock(
                    sum(part.size for part in parts))
                return _device.load(self.device, parts, layouts, self.reading, report,
                                    (lambda: self._buffers(parts, report)) if in_place else None)
        except OSError as error:
            # The library knows a file only by its descriptor.
            for file in {part.entry.file for part in parts}:
                if file.descriptor and re.search(rf"descriptor {file.source}\b", str(error)):
                    error.filename = file.path
            raise
        finally:
            check_unchanged(parts)

    def load_named(self, parts: list[Part], progress: Progress = None) -> dict[str, Any]:
        return dict(zip((part.entry.name for part in parts), self.load(parts, progress)))


class SingleLoader(Loader):
    """For safe_open(), which is asked for one part at a time, and maybe for very many."""

    def __init__(self, *options: Any) -> None:
        super().__init__(*options)
        self._views: dict[File, tuple[Buffer, bool]] = {}
        self._viewed: dict[str, Part] = {}

    def _view(self, part: Part) -> Buffer | None:
        """From one mapping of its file, if that is still to be had."""
        file = part.entry.file
        if not (opened := file if file.descriptor else file.reopened()):
            return None
        opened.check_unchanged()
        if file not in self._views:
            view, = _native.load_pieces([Piece(opened.source)], mode="map", map="private")
            self._views.setdefault(file, (view, may_lock(file.size)))
        view, locks = self._views[file]
        buffer = view[part.offset:part.end]
        if locks:
            with contextlib.suppress(OSError):
                buffer.lock()
        return buffer

    def _read_small(self, part: Part) -> Buffer | None:
        """With none of the set-up of a load, to which any trouble is left."""
        file = part.entry.file
        if not file.descriptor or part.loops or self.reading == "direct":
            return None
        try:
            buffer = Buffer(part.size, alignment=ALIGNMENT, zeroed=False, heap=unpinned_heap)
            size = os.preadv(file.source, [buffer], part.offset)  # type: ignore
        except OSError:
            return None
        file.check_unchanged()
        return buffer if size == part.size else None

    def load_one(self, part: Part) -> Any:
        if self.device is not None or self.pins_copies:
            return self.load([part])[0]
        buffer = None
        # Only once from that mapping, or a write to one tensor would show in another.
        if self.maps and part.size == part.entry.size and can_map(part) \
                and self._viewed.setdefault(part.entry.name, part) is part:
            buffer = self._view(part)
        elif part.size < _SMALL:
            buffer = self._read_small(part)
        if buffer is None:
            return self.load([part])[0]
        return self.framework.tensor(buffer, *layout_of(self.framework, part), False)


def load_bytes(framework: Framework, data: bytes) -> dict[str, Any]:
    file = Bytes(data)
    return {entry.name: framework.tensor(
        Buffer.copy_of(file.view[entry.offset:entry.offset + entry.size], alignment=ALIGNMENT,
                       heap=unpinned_heap), *layout_of(framework, whole(entry)), False)
            for entry in read_header(file)[0]}
