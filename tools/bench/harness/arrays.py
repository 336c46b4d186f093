# SPDX-License-Identifier: MIT
"""For benchmarks that copy between tensors: pinned arrays, and one timed and checked copy."""
import os
import sys
import time
from collections.abc import Callable

# A peer's threads that went on spinning would take the cores from the entry after it.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["KMP_BLOCKTIME"] = "0"

import torch  # noqa: E402

import pinbuf  # noqa: E402

BYTES = 256 << 20
THREADS = len(os.sched_getaffinity(0))
torch.set_num_threads(THREADS)


def pinned(size: int = BYTES) -> torch.Tensor:
    """Random bytes on huge pages. As floats they are normal numbers, which no peer may alter."""
    array = torch.frombuffer(pinbuf.Buffer(size, alignment="2M"), dtype=torch.uint8)
    array.view(torch.int64).random_()
    return array.bitwise_and_(0x3f).bitwise_or_(0x20)


def rate(copy: Callable[[], object], dst: torch.Tensor, wanted: torch.Tensor) -> float:
    dst.zero_()
    start = time.perf_counter()
    copy()
    seconds = time.perf_counter() - start
    if not torch.equal(dst.view(-1).view(torch.int32), wanted.view(-1).view(torch.int32)):
        sys.exit("a copy was wrong")
    return float(dst.nbytes / seconds / 1e9)
