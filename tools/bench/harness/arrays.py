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
    """Random bytes on huge pages."""
    array = torch.frombuffer(pinbuf.Buffer(size, alignment="2M"), dtype=torch.uint8)
    array.view(torch.int64).random_()
    return array


def rate(copy: Callable[[], object], dst: torch.Tensor, wanted: torch.Tensor) -> float:
    dst.zero_()
    start = time.perf_counter()
    copy()
    seconds = time.perf_counter() - start
    # As integers, since random bytes make floats that are not numbers.
    if not torch.equal(dst.view(-1).view(torch.int32), wanted.view(-1).view(torch.int32)):
        sys.exit("a copy was wrong")
    return float(dst.nbytes / seconds / 1e9)
