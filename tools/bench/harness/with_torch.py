# SPDX-License-Identifier: MIT
"""Import this first, and the program starts again under tools/dev/torch-python."""
import os
import sys
from pathlib import Path

if "/pinbuf-venv-" not in sys.prefix:
    _python = str(Path(__file__).resolve().parents[3] / "tools/dev/torch-python")
    os.execv(_python, [_python, *sys.orig_argv[1:]])
