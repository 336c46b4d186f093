# SPDX-License-Identifier: MIT
"""Building allocator.cpp, and handing it the library."""
import ctypes
import functools
import re
import subprocess
from pathlib import Path

import torch

from .. import _memory, _native
from . import _gpu

# The first torch whose allocator interface is the one that allocator.cpp implements.
OLDEST = 2, 11
CALLS = "heap_alloc", "free", "heap_trim", "last_error"


class _Library(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_void_p) for name in (*CALLS, "pinned_heap", "cpu_heap")),
                ("strict", ctypes.c_bool)]


@functools.cache
def _extension() -> ctypes.CDLL:
    from torch.utils import cpp_extension  # which is slow to import

    name = "pinbuf_allocator_" + re.sub(r"\W", "_", torch.__version__)
    source = str(Path(__file__).with_name("allocator.cpp"))
    try:
        return ctypes.CDLL(cpp_extension.load(name, [source], ["-O2"], is_python_module=False))
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(
            f"pinbuf.torch.install() cannot build its allocator for torch {torch.__version__}. It "
            "needs ninja and a C++ compiler; if both are there, this torch has changed its "
            "allocators, so upgrade pinbuf. The rest of pinbuf.torch needs no build.") from error


def install(cpu: bool = False) -> None:
    """Serve pin_memory=True from our heap from now on, and with cpu all other CPU tensors too."""
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST:
        raise RuntimeError(
            f"pinbuf.torch.install() needs torch {OLDEST[0]}.{OLDEST[1]} or later, and this is "
            f"{torch.__version__}; upgrade it, or use empty(), pin() and DataLoader")
    extension = _extension()
    calls = ctypes.CDLL(_native.library_path())
    calls.pinbuf_default_heap.restype = ctypes.c_void_p
    library = _Library(*(ctypes.cast(calls["pinbuf_" + name], ctypes.c_void_p)
                         for name in CALLS), strict=not _memory.may_relax())
    _gpu.register(False)
    library.pinned_heap = calls.pinbuf_default_heap(1)
    if cpu:
        _gpu.register(True)
        library.cpu_heap = calls.pinbuf_default_heap(2)
    extension.pinbuf_torch_install(ctypes.byref(library))
