# SPDX-License-Identifier: MIT
"""Gathers and scatters of 256 MiB from Python, beside torch's."""
from harness import with_torch  # noqa: F401
from harness import arrays, sample

import torch

import pinbuf


def rows(label: str, size: int) -> None:
    src, dst = (array.view(torch.float32).view(-1, size // 4) for array in (source, target))
    index = torch.randperm(len(src))
    if sample.wanted(f"rows/gather-{label}"):
        wanted = src[index]
        sample.run(f"rows/gather-{label}", f"a gather of shuffled rows of {size} bytes", "GB/s", {
            "pinbuf.copy_rows": lambda: arrays.rate(
                lambda: pinbuf.copy_rows(dst, src, src_index=index), dst, wanted),
            "torch.index_select": lambda: arrays.rate(
                lambda: torch.index_select(src, 0, index, out=dst), dst, wanted),
        }, rounds=21, speedup=1.2)
    if sample.wanted(f"rows/scatter-{label}"):
        wanted = src[index.argsort()]
        sample.run(f"rows/scatter-{label}", f"a scatter of shuffled rows of {size} bytes", "GB/s", {
            "pinbuf.copy_rows": lambda: arrays.rate(
                lambda: pinbuf.copy_rows(dst, src, dst_index=index), dst, wanted),
            "torch's index_copy_": lambda: arrays.rate(
                lambda: dst.index_copy_(0, index, src), dst, wanted),
        }, rounds=21, speedup=1.2)


source, target = arrays.pinned(), arrays.pinned()
rows("512", 512)
rows("2k", 2 << 10)
rows("32k", 32 << 10)
