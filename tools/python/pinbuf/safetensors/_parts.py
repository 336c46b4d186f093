# SPDX-License-Identifier: MIT
"""From an index into a tensor to the pieces of its file that hold just those items."""
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _native
from .._pieces import Piece
from ._errors import both
from ._file import File
from ._header import TYPES, Entry

ALIGNMENT = 64
MAX_PIECES = 1 << 24

Loops = tuple[tuple[int, int], ...]


class Part(NamedTuple):
    """A tensor, or some of it: a run of bytes in its file, which some loops repeat."""
    entry: Entry
    shape: tuple[int, ...]
    size: int
    offset: int
    run: int
    loops: Loops = ()  # a count and a step each, from the innermost out

    @property
    def piece_count(self) -> int:
        return math.prod(count for count, _ in self.loops[1:])

    @property
    def end(self) -> int:
        return self.offset + self.run + sum((count - 1) * step for count, step in self.loops)

    @property
    def pieces(self) -> list[Piece]:
        """Packed one after another, they are its bytes."""
        if not self.loops:
            return [Piece(self.entry.file.source, self.offset, self.run)]
        moves = (range(0, count * step, step) for count, step in self.loops[:0:-1])
        return [Piece(self.entry.file.source, self.offset + sum(move), self.run, *self.loops[0])
                for move in itertools.product(*moves)]


def whole(entry: Entry) -> Part:
    return Part(entry, entry.shape, entry.size, entry.offset, entry.size)


def pieces_into(part: Part, buffer: _native.Buffer) -> Iterator[Piece]:
    size = part.size // part.piece_count
    for number, piece in enumerate(part.pieces):
        yield piece._replace(dst=buffer[number * size:(number + 1) * size])


def check_unchanged(parts: list[Part]) -> None:
    for file in {part.entry.file for part in parts}:
        file.check_unchanged()


def readable(parts: list[Part]) -> list[Part]:
    """The same parts, with a stand-in for each file that its path alone might not lead to."""
    files = {part.entry.file for part in parts}
    standins: dict[File, File] = {}
    for file in files:
        if file.descriptor:
            continue
        if not (again := file.reopened()):
            standins[file] = file.rescued((part.offset, part.end) for part in parts
                                          if part.entry.file is file)
        elif len(files) == 1:
            standins[file] = again
    return [part._replace(entry=part.entry._replace(file=standins[part.entry.file]))
            if part.entry.file in standins else part for part in parts]


def _is_integer(item: Any) -> bool:
    if type(item) in (int, slice):
        return type(item) is int
    is_boolean = isinstance(item, bool) or "bool" in str(getattr(item, "dtype", ""))
    return hasattr(item, "__index__") and not is_boolean and not getattr(item, "ndim", 0)


def is_basic(index: Any) -> bool:
    """Whether an index has only integers, None, ... and slices that go forwards."""
    return all(item is None or item is ... or _is_integer(item)
               or isinstance(item, slice) and (item.step is None or item.step > 0)
               for item in (index if isinstance(index, tuple) else [index]))


def _bad_index(entry: Entry, cause: str) -> Exception:
    return both(IndexError(f"{cause} tensor {entry.name!r} of shape {list(entry.shape)} in "
                           f"{entry.file.path!r}"))


def _select(entry: Entry, index: Any) -> tuple[list[range], tuple[int, ...]]:
    """The items that an index takes along each dimension, and the shape of the result."""
    items = list(index) if isinstance(index, tuple) else [index]
    if not any(item is ... for item in items):
        items.append(...)
    unnamed = len(entry.shape) - sum(item is not None for item in items) + 1
    if not is_basic(index) or unnamed < 0 or sum(item is ... for item in items) > 1:
        raise _bad_index(entry, f"{index!r} is not at most one integer or forward slice for each "
                         "dimension of")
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
            raise _bad_index(entry, f"{item} is outside dimension {len(ranges)} of")
    return ranges, tuple(shape)


def part_of(entry: Entry, index: Any) -> Part:
    if type(index) is int and entry.shape and 0 <= index < entry.shape[0] \
            and entry.size % entry.shape[0] == 0:
        size = entry.size // entry.shape[0]
        return Part(entry, entry.shape[1:], size, entry.offset + index * size, size)
    if index is ...:
        return whole(entry)
    ranges, shape = _select(entry, index)
    if not all(shape):
        return Part(entry, shape, 0, entry.offset, 0)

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
    return Part(entry, shape, math.prod(shape) * TYPES[entry.dtype][0] // 8,
                entry.offset + start // 8, run // 8,
                tuple((count, step // 8) for count, step in loops))
