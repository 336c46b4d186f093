# SPDX-License-Identifier: MIT
"""Small calls from Python, beside what they replace."""
from harness import with_torch  # noqa: F401
from harness import sample

import functools
import sys
import timeit
from collections.abc import Callable

import torch

import pinbuf.torch

CALLS = 5000


def race(name: str, title: str, entries: dict[str, Callable[[], object]], speedup: float) -> None:
    """Each call's result is dropped inside the time."""
    def microseconds(call: Callable[[], object]) -> float:
        return timeit.timeit(call, number=CALLS) / CALLS * 1e6

    sample.run(f"calls/{name}", title, "us", {
        key: functools.partial(microseconds, call) for key, call in entries.items()
    }, rounds=21, speedup=speedup)


tensor = torch.rand(64, 64)
cache, index, rows = torch.rand(1024, 128), torch.randperm(1024)[:16], torch.empty(16, 128)
pinbuf.copy_rows(rows, cache, src_index=index)
if not (rows.equal(cache[index]) and pinbuf.torch.pin(tensor).equal(tensor)):
    sys.exit("a copy was wrong")

race("empty", "a new tensor of 16 KiB", {
    "pinbuf.torch.empty": lambda: pinbuf.torch.empty(64, 64),
    "torch.empty, which does not pin": lambda: torch.empty(64, 64),
}, speedup=0.35)
race("pin", "a copy of a tensor of 16 KiB", {
    "pinbuf.torch.pin": lambda: pinbuf.torch.pin(tensor),
    "Tensor.clone, which does not pin": lambda: tensor.clone(),
}, speedup=0.35)
race("copy_rows", "a gather of 16 rows of 512 bytes", {
    "pinbuf.copy_rows": lambda: pinbuf.copy_rows(rows, cache, src_index=index),
    "torch.index_select": lambda: torch.index_select(cache, 0, index),
    "torch.index_select with out": lambda: torch.index_select(cache, 0, index, out=rows),
}, speedup=0.5)
