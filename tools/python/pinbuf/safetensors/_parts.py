# SPDX-License-Identifier: MIT
"""From an index into a tensor to the pieces of its file that hold just those items."""
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _native
from .._pieces import Piece
from ._header import TYPES, Entry

ALIGNMENT = 64
MAX_PIECES = 1 << 24


class Part(NamedTuple):
    """A tensor, or some of it. Its pieces, packed one after another, are its bytes."""
    entry: Entry
    shape: tuple[int, ...]
    size: int
    pieces: list[Piece]


def whole(entry: Entry) -> Part:
    return Part(entry, entry.shape, entry.size, [Piece(entry.file.path, entry.offset, entry.size)])


def pieces_into(part: Part, buffer: _native.Buffer) -> Iterator[Piece]:
    size = part.size // len(part.pieces)
    for number, piece in enumerate(part.pieces):
        yield piece._replace(dst=buffer[number * size:(number + 1) * size])


def check_unchanged(parts: list[Part]) -> None:
    for file in {part.entry.file.path: part.entry.file for part in parts}.values():
        file.check_unchanged()


def _is_integer(item: Any) -> bool:
    is_boolean = isinstance(item, bool) or "bool" in str(getattr(item, "dtype", ""))
    return hasattr(item, "__index__") and not is_boolean and not getattr(item, "ndim", 0)


def is_basic(index: Any) -> bool:
    """Whether an index has only integers, None, ... and slices that go forwards."""
    return all(item is None or item is ... or _is_integer(item)
               or isinstance(item, slice) and (item.step is None or item.step > 0)
               for item in (index if isinstance(index, tuple) else [index]))


def _select(entry: Entry, index: Any) -> tuple[list[range], tuple[int, ...]]:
    """The items that an index takes along each dimension, and the shape of the result."""
    items = list(index) if isinstance(index, tuple) else [index]
    if not any(item is ... for item in items):
        items.append(...)
    where = f"tensor {entry.name!r} of shape {list(entry.shape)} in {entry.file.path!r}"
    unnamed = len(entry.shape) - sum(item is not None for item in items) + 1
    if not is_basic(index) or unnamed < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"{index!r} is no index for {where}; give at most one integer or forward "
                         "slice for each dimension")
    ranges: list[range] = []
    shape = []
    for item in itertools.chain(*([slice(None)] * unnamed if i is ... else [i] for i in items)):
        if item is None:
            shape.append(1)
            continue
        every = range(entry.shape[len(ranges)])
        if isinstance(item, slice):
            ranges.append(every[item])
            shape.append(len(ranges[-1]))
        elif -len(every) <= operator.index(item) < len(every):
            ranges.append(every[item:][:1])
        else:
            raise IndexError(f"{item} is outside dimension {len(ranges)} of {where}")
    return ranges, tuple(shape)


def _pieces(entry: Entry, ranges: list[range]) -> Iterator[Piece]:
    # In bits, from the innermost dimension out: a run of adjacent items, repeated by some loops.
    loops: list[tuple[int, int]] = []
    start = 0
    run = stride = TYPES[entry.dtype][0]
    for taken, length in zip(reversed(ranges), reversed(entry.shape)):
        count, step = len(taken), taken.step * stride
        start += taken.start * stride
        stride *= length
        if not loops and (count == 1 or step == run):
            run *= count
        elif loops and step == math.prod(loops[-1]):
            loops[-1] = (loops[-1][0] * count, loops[-1][1])
        elif count > 1:
            loops.append((count, step))
    if any(bits % 8 for bits in (start, run, *(step for _, step in loops))):
        raise entry.error(f"is of {entry.dtype}, and the slice splits a byte")

    (rows, pitch), *outer = loops or [(1, 0)]
    if math.prod(count for count, _ in outer) > MAX_PIECES:
        raise entry.error(f"would be read in over {MAX_PIECES} pieces; load it whole")
    for moves in itertools.product(*(range(0, count * step, step) for count, step in outer[::-1])):
        yield Piece(entry.file.path, entry.offset + (start + sum(moves)) // 8, run // 8, rows,
                    pitch // 8)


def part_of(entry: Entry, index: Any) -> Part:
    ranges, shape = _select(entry, index)
    size = math.prod(shape) * TYPES[entry.dtype][0] // 8
    pieces = list(_pieces(entry, ranges)) if all(shape) else [Piece(entry.file.path, 0, 0)]
    return Part(entry, shape, size, pieces)
