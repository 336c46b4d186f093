# SPDX-License-Identifier: GPL-2.0
"""Import this first, and the program starts again under tools/dev/torch-python."""
import os
import sys
from pathlib import Path

if "/pinbuf-venv-" not in sys.prefix:
    _python = str(Path(__file__).resolve().parents[2] / "tools/dev/torch-python")
    # On a busy machine, torch's threads spend their time spinning for each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.execv(_python, [_python, *sys.orig_argv[1:]])
