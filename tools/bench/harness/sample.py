# SPDX-License-Identifier: MIT
"""For benchmarks in Python: what bench.h offers to those in C."""
import json
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path

BUILD = Path(os.environ.get("PINBUF_BUILD", "build"))


def wanted(name: str) -> bool:
    """Tell whether the program's arguments ask for this row."""
    return len(sys.argv) < 2 or name.startswith(tuple(sys.argv[1:]))


def skip(name: str, reason: str) -> None:
    if wanted(name):
        print(json.dumps({"name": name, "skipped": reason}), flush=True)


def run(name: str, title: str, unit: str, entries: dict[str, Callable[[], float]],
        aside: Collection[str] = (), rounds: int = 7, **target: float) -> None:
    """Sample the entries, ours first. The target is speedup, slowdown or at_most."""
    if not wanted(name):
        return
    names = list(entries)
    samples: dict[str, list[float]] = {key: [] for key in names}
    for measure in entries.values():
        measure()
    for first in range(rounds):
        for turn in range(len(names)):
            key = names[(first + turn) % len(names)]
            samples[key].append(entries[key]())
    listed = [{"name": key, "aside": key in aside, "samples": samples[key]} for key in names]
    row = {"name": name, "title": title, "unit": unit, "entries": listed}
    print(json.dumps(row | target), flush=True)
