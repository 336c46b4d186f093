# SPDX-License-Identifier: MIT
"""Parts into buffers: copies, in one load over all their files, or maps."""
import errno
import json
import math
from typing import Any

from .. import _memory, _native
from .._heap import Heap
from .._native import Buffer
from ._errors import Unsupported, both
from ._header import TYPES
from ._parts import ALIGNMENT, Part, pieces_into
from ._progress import Report

# Private, and locked at most, so that a forked child has its own copy for nothing.
unpinned_heap = Heap("weights", private=True, pin=False)

# For less, asking for the room costs more than the library's own refusal.
_WORTH_ASKING = 64 << 20
# Locked pages cannot make way, as those of safetensors' mapping do, for a copy in a wider type.
_LOCKED_SHARE = 3
# Reading this much for nothing costs less than another piece does in Python.
_SMALL_PIECE = 4096
_STAGE = 4 << 20
_MOST_PACKED_LOOPS = 7


def check_room(parts: list[Part]) -> None:
    """Before any of them is read."""
    size = sum(part.size for part in parts)
    if size < _WORTH_ASKING or size <= (room := _native.room().memory_bytes):
        return
    stats = json.loads(_native.stats_json(None))
    if size > (room := room + stats["held_bytes"] - stats["live_bytes"]):
        raise both(OSError(errno.ENOMEM, f"the tensors take {size} bytes, and there is memory for "
                           f"{room}; use mode='map', or load fewer"), Unsupported)


def may_lock(size: int) -> bool:
    return _memory.is_required() or size * _LOCKED_SHARE <= _native.room().memory_bytes


def _dense_loops(part: Part) -> int:
    """How many inner loops to read with their gaps, in place of a great many small pieces."""
    if len(part.loops) < 2 or part.run * part.loops[0][0] >= _SMALL_PIECE:
        return 0
    span = part.run
    for number, (count, step) in enumerate(part.loops):
        if step - span > _SMALL_PIECE or (span := span + (count - 1) * step) > _STAGE \
                or number == _MOST_PACKED_LOOPS:
            return number
    return len(part.loops)


def _read_by_stage(part: Part, dense: int, buffer: Buffer, mode: "_native._Reading") -> None:
    inner = part._replace(loops=part.loops[:dense])
    span, size = inner.end - inner.offset, part.run * math.prod(count for count, _ in inner.loops)
    pieces = part._replace(run=span, loops=part.loops[dense:]).pieces
    most, done = min(_STAGE // span, pieces[0].rows), 0
    stage = Buffer(most * span, zeroed=False, heap=unpinned_heap)
    for piece in pieces:
        for row in range(0, piece.rows, most):
            rows = min(most, piece.rows - row)
            _native.load_pieces([piece._replace(offset=piece.offset + row * piece.pitch, rows=rows,
                                                dst=stage[:rows * span])], mode=mode)
            _native.pack(buffer[done:], stage, part.run, (*inner.loops, (rows, span)))
            done += rows * size


def read_parts(parts: list[Part], mode: "_native._Reading", report: Report,
               heap: Heap | None = None, places: list[Buffer] | None = None) -> list[Buffer]:
    """Into their places, or else a block for each. The library makes most of those as it reads."""
    placed, pieces, staged = dict(enumerate(places or ())), [], 0
    for number, part in enumerate(parts):
        if not places and len(part.loops) < 2:
            pieces += part.pieces
            continue
        if not places:
            placed[number] = Buffer(part.size, alignment=ALIGNMENT, zeroed=False, heap=heap)
        if dense := _dense_loops(part):
            _read_by_stage(part, dense, placed[number], "read" if mode == "auto" else mode)
            staged += part.size
        else:
            pieces += pieces_into(part, placed[number])

    def after_staged(done: int, total: Any) -> object:
        return report and report(staged + done, staged + total)

    loaded = _native.load_pieces(pieces, mode=mode, alignment=ALIGNMENT, heap=heap,
                                 progress=after_staged if report else None)
    fresh = (buffer for buffer in loaded if buffer is not None)
    return [placed[number] if number in placed else next(fresh) for number in range(len(parts))]


def can_map(part: Part) -> bool:
    item_size = max(TYPES[part.entry.dtype][0] // 8, 1)
    return bool(part.size) and not part.loops and part.offset % item_size == 0


def map_parts(parts: list[Part], report: Report, **options: Any) -> list[Buffer]:
    return _native.load_pieces([part.pieces[0] for part in parts], mode="map", progress=report,
                               **options)
