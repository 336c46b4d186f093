# SPDX-License-Identifier: MIT
"""Building allocator.cpp, and handing it the library."""
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import torch

from .. import _memory, _native
from . import _gpu

# The first torch whose allocator interface is the one that allocator.cpp implements.
OLDEST = 2, 11
SOURCE = Path(__file__).with_name("allocator.cpp")


def _compile(target: Path) -> None:
    """Not by torch's own builder, which needs ninja, and hangs after a build that was killed."""
    home = Path(torch.__file__).parent
    pools = ["-DHAS_HOST_MEM_POOLS"] if hasattr(torch.cuda, "HostMemPool") else []
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        built = Path(folder, target.name)
        subprocess.run([*shlex.split(os.environ.get("CXX") or "c++"), "-std=c++20", "-O2", *pools,
                        f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}", "-fPIC",
                        "-isystem", home / "include", SOURCE, "-shared", "-o", built,
                        "-L", home / "lib", "-lc10", "-ltorch_cpu"],
                       capture_output=True, text=True, errors="replace", check=True)
        built.replace(target)


def _allocator() -> Path:
    """Built once for each torch and each version of the source."""
    digest = hashlib.sha256(f"{torch.__version__} {torch.version.git_version}".encode())
    digest.update(os.uname().machine.encode())
    digest.update(SOURCE.read_bytes() + SOURCE.with_suffix(".h").read_bytes())
    cache = os.environ.get("TORCH_EXTENSIONS_DIR") or Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torch_extensions")
    path = Path(cache, f"pinbuf_allocator_{digest.hexdigest()[:16]}.so").absolute()
    try:
        if not path.exists():
            _compile(path)
    except (OSError, subprocess.CalledProcessError) as error:
        raise RuntimeError(
            f"pinbuf.torch.install() cannot build its allocator for torch {torch.__version__}. It "
            f"needs a C++ compiler, and to write in {cache}; given those, this torch has changed "
            "its allocators, so upgrade pinbuf. The rest of pinbuf.torch needs no build.\n"
            f"{getattr(error, 'stderr', error)}"[:4000]) from error
    return path


def install(cpu: bool = False) -> None:
    """Serve pin_memory=True from our heap from now on, and with cpu all other CPU tensors too."""
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST:
        raise RuntimeError(
            f"pinbuf.torch.install() needs torch {OLDEST[0]}.{OLDEST[1]} or later, and this is "
            f"{torch.__version__}; upgrade it, or use empty(), pin() and DataLoader")
    path = _allocator()
    for private in {False, bool(cpu)}:
        _gpu.register(private)
    _native.install_allocator(os.fsencode(path), cpu, not _memory.may_relax())
