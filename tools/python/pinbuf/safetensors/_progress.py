# SPDX-License-Identifier: MIT
"""progress=True: a line on standard error."""
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Report = Callable[[int, Any], object] | None
Progress = Report | bool

_WIDTH = 30
_REDRAW_SECONDS = 0.1


@contextmanager
def reporting(progress: Progress, verb: str) -> Iterator[Report]:
    """A terminal gets a bar that grows, and a log gets only its last state."""
    if not isinstance(progress, bool) or not progress:
        yield progress or None
        return
    line, due, redraws = "", 0.0, sys.stderr.isatty()

    def draw(done: int, total: int) -> None:
        nonlocal line, due
        bar = "#" * (_WIDTH * done // total if total else _WIDTH)
        line = f"{verb} [{bar:{_WIDTH}}] {done / 2**20:.1f} of {total / 2**20:.1f} MiB"
        if redraws and time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_SECONDS
            print(line, end="\r", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if line:
            print(line, file=sys.stderr)
