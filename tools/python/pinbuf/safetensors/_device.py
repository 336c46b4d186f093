# SPDX-License-Identifier: MIT
"""Tensors to and from a device, through a few pinned buffers: the disk and the bus work together.

So the device may have more memory than we can pin.
"""
import collections
import contextlib
import errno
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import torch

from .. import _memory, _native
from .._heap import Heap
from .._native import Buffer
from ..torch._copies import Copies, flat_bytes
from ..torch._tensors import obtain, tensor_of
from ._parts import Part
from ._progress import Report

BUFFERS = 4
# Each 2 MiB of a buffer is read by one thread, and it takes many to keep up with the bus.
LOAD_BUFFER = 32 << 20
SAVE_BUFFER = 8 << 20

# The number of a tensor, a place in it, and the bytes for there.
Chunks = Generator[tuple[int, int, Buffer], None, None]


def _tensor_over(buffer: Buffer, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    """Copies holds it for as long as the GPU needs, so it waits for nothing more."""
    return tensor_of(buffer, dtype, shape, pinned=False)


def _read(parts: list[Part], mode: "_native._Reading", report: Report, copies: Copies) -> Chunks:
    pieces, places = [], []
    for number, part in enumerate(parts):
        own = part.pieces
        pieces += own
        places += [(number, turn * part.size // len(own)) for turn in range(len(own))]
    done, total = 0, sum(part.size for part in parts)

    def open_stream(heap: Heap) -> _native.Stream:
        try:
            if total > BUFFERS * LOAD_BUFFER:
                return _native.stream_pieces(pieces, mode=mode, heap=heap, buffers=BUFFERS,
                                             buffer_size=LOAD_BUFFER)
        except OSError as refusal:
            if refusal.errno != errno.ENOMEM:
                raise
        return _native.stream_pieces(pieces, mode=mode, heap=heap)  # whose buffers fit any limit

    with obtain(open_stream) as stream:
        while True:
            try:
                chunk = next(stream, None)
            except TimeoutError:
                # Every buffer is with the GPU, unless it was the filesystem that timed out.
                oldest = copies.ended + 1
                if copies.start() < oldest:
                    raise
                copies.wait(oldest)
                continue
            if chunk is None:
                return
            number, offset = places[chunk.range]
            _memory.warn_if_pageable(chunk.buffer)
            yield number, offset + chunk.range_offset, chunk.buffer
            done += len(chunk.buffer)
            if report:
                report(done, total)


def load(device: torch.device, parts: list[Part], layouts: list[tuple[Any, tuple[int, ...]]],
         mode: "_native._Reading", report: Report,
         held: Callable[[], list[Buffer]] | None = None) -> list[torch.Tensor]:
    """Finished tensors: from the parts' files, or from the buffers that held() gives for them."""
    # Registering needs a context. Give this GPU one first, or GPU 0 would get one too.
    device = torch.empty(1, device=device).device
    tensors: list[torch.Tensor] = []
    with Copies() as copies:
        chunks = _read(parts, mode, report, copies) if held is None else (
            (number, 0, buffer) for number, buffer in enumerate(held()))
        with contextlib.closing(chunks):
            for number, offset, buffer in chunks:
                dtype, shape = layouts[number]
                # Only now, since the device's allocator may be slow, and the disk can read on.
                if number == len(tensors):
                    tensors.append(torch.empty(shape, dtype=dtype, device=device))
                target, size = tensors[number], len(buffer)
                # Views cost more than a small copy, but torch cannot copy each of the small types.
                if size < parts[number].size or dtype.itemsize == 1:
                    target = flat_bytes(target)[offset:offset + size]
                    dtype, shape = torch.uint8, (size,)
                if size:
                    copies.add(device, target, _tensor_over(buffer, dtype, shape))
        copies.wait(copies.start())
    return tensors


def _fetch(tensors: Sequence[torch.Tensor], copies: Copies) -> Generator[Buffer, None, None]:
    """The tensors' bytes end to end, a buffer at a time, while the GPU fills the next ones."""
    total = sum(tensor.nbytes for tensor in tensors)
    size = min(SAVE_BUFFER, total)
    count = min(BUFFERS, -(-total // size))
    memory = obtain(lambda heap: Buffer(count * size, zeroed=False, heap=heap))
    _memory.warn_if_pageable(memory)
    coming: collections.deque[tuple[int, Buffer]] = collections.deque()

    def oldest() -> Buffer:
        batches, buffer = coming.popleft()
        copies.wait(batches)
        return buffer

    ring, done = _tensor_over(memory, torch.uint8, (len(memory),)), 0
    for tensor in tensors:
        plain = tensor.detach().resolve_conj().resolve_neg()
        # torch cannot copy each of the small types.
        rest = flat_bytes((plain.view(torch.uint8) if plain.itemsize == 1 else plain).contiguous())
        while len(rest):
            if len(coming) == count:
                yield oldest()
            at, used = done % len(ring), done % size
            step = min(len(rest), size - used)
            copies.add(tensor.device, ring[at:at + step], rest[:step])
            rest, done = rest[step:], done + step
            if used + step == size or done == total:
                coming.append((copies.start(), memory[at - used:at + step]))
    while coming:
        yield oldest()


@contextlib.contextmanager
def saving(tensors: Sequence[torch.Tensor]) -> Iterator[Callable[[Buffer], None]]:
    """Gives a function that fills a buffer with the next bytes of the tensors, packed."""
    rest: Any = b""

    def fill(buffer: Buffer) -> None:
        nonlocal rest
        while buffer:
            rest = rest or next(fetched)
            step = min(len(rest), len(buffer))
            buffer[:step] = rest[:step]
            buffer, rest = buffer[step:], rest[step:]

    with Copies() as copies, contextlib.closing(_fetch(tensors, copies)) as fetched:
        yield fill
