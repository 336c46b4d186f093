# SPDX-License-Identifier: GPL-2.0
"""Import this after with_torch, and torch has two GPUs: those of lib/gpu/standin."""
import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Iterator

import tap

LIBRARY = tap.BUILD.resolve() / "selftests/standin/libcuda.so.1"

if str(LIBRARY) not in os.environ.get("LD_PRELOAD", ""):
    os.environ |= {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {LIBRARY}",
                   "CUDA_VISIBLE_DEVICES": "0,1", "OMP_NUM_THREADS": "1"}
    os.execv(sys.executable, sys.orig_argv)

_HEADER = (tap.TOP / "selftests/lib/gpu/standin/standin.h").read_text()


class _Numbers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long * 2 if array else ctypes.c_long)
                for names in re.findall(r"\tlong ([^;]*);", _HEADER)
                for name, array in re.findall(r"(\w+)(\[\w+\])?", names)]


# struct standin
gpu = _Numbers.in_dll(ctypes.CDLL(str(LIBRARY)), "standin")
sys.path.append(str(tap.TOP / "selftests/gpu"))  # for torch_checks
# Beside the torch that it is built for, so that install() compiles once for all builds.
os.environ["TORCH_EXTENSIONS_DIR"] = f"{sys.prefix}/extensions"


@contextlib.contextmanager
def stalled() -> Iterator[None]:
    gpu.stalled = True
    try:
        yield
    finally:
        gpu.stalled = False
