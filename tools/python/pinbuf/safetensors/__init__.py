# SPDX-License-Identifier: MIT
"""Stands in for the safetensors package, and loads into pinned memory.

load_file() and save_file() are in the modules torch and numpy, as they are there.
"""
from ._header import SafetensorError
from ._open import safe_open

__all__ = ["SafetensorError", "safe_open"]
