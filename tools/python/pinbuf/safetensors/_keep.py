# SPDX-License-Identifier: MIT
"""load_file(keep=): one read-only copy for all processes, which the keeper holds."""
import hashlib
import itertools
import json

from .. import _keeper, _memory, _native
from ._framework import Framework
from ._parts import ALIGNMENT, Part, check_unchanged, pieces_into
from ._progress import Report


def _tag(parts: list[Part]) -> str:
    """Differs whenever the kept bytes would. It has no path, as those differ between containers."""
    digest = hashlib.sha256()
    for part in parts:
        status = part.entry.file.status
        digest.update(json.dumps([
            ALIGNMENT, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns,
            [(piece.offset, piece.size, piece.rows, piece.pitch) for piece in part.pieces],
        ]).encode())
    return digest.hexdigest()


def attach_parts(framework: Framework, name: str, parts: list[Part], mode: "_native._Reading",
                 report: Report) -> list[_native.Buffer]:
    """Each process works out the same places from the headers; only one reads the tensors."""
    starts = [0, *itertools.accumulate(part.size + -part.size % ALIGNMENT for part in parts)]

    def cut(buffer: _native.Buffer) -> list[_native.Buffer]:
        return [buffer[start:start + part.size] for start, part in zip(starts, parts)]

    def fill(buffer: _native.Buffer) -> None:
        pieces = itertools.chain(*map(pieces_into, parts, cut(buffer)))
        _native.load_pieces(pieces, mode=mode, progress=report)
        check_unchanged(parts)

    buffer = framework.obtain(lambda _: _keeper.attach(
        name, tag=_tag(parts), size=starts[-1], fill=fill, best_effort=_memory.may_relax()), False)
    # The keeper's lock serves us too.
    if buffer.guarantee == "pageable" and not any(
            kept.name == name and kept.guarantee != "pageable" for kept in _keeper.kept()):
        _memory.warn_if_pageable(buffer)
    return cut(buffer)
