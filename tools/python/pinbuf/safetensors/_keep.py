# SPDX-License-Identifier: MIT
"""load_file(keep=): one read-only copy for all of a user's processes, which the keeper holds."""
import hashlib
import itertools
from typing import Any

from .. import _keeper, _memory, _native
from ._parts import ALIGNMENT, Part, check_unchanged
from ._progress import Report
from ._read import read_parts


def _tag(parts: list[Part]) -> str:
    """Differs whenever the kept bytes would. It has no path, as those differ between containers."""
    places = [(part.entry.file.identity[2], part.offset, part.run, part.loops) for part in parts]
    return hashlib.sha256(repr((ALIGNMENT, places)).encode()).hexdigest()


def attach_parts(name: str, parts: list[Part], mode: "_native._Reading", report: Report,
                 **options: Any) -> list[_native.Buffer]:
    """Each process works out the same places from the headers; only one reads the tensors."""
    starts = [0, *itertools.accumulate(part.size + -part.size % ALIGNMENT for part in parts)]

    def cut(buffer: _native.Buffer) -> list[_native.Buffer]:
        return [buffer[start:start + part.size] for start, part in zip(starts, parts)]

    def fill(buffer: _native.Buffer) -> None:
        read_parts(parts, mode, report, places=cut(buffer))
        check_unchanged(parts)

    buffer = _keeper.attach(name, tag=_tag(parts), size=starts[-1], fill=fill, private=True,
                            best_effort=_memory.may_relax(), **options)
    # The keeper's lock serves us too.
    if buffer.readonly and buffer.guarantee == "pageable" and not any(
            kept.name == name and kept.guarantee != "pageable" for kept in _keeper.kept()):
        _memory.warn_if_pageable(buffer)
    return cut(buffer)
