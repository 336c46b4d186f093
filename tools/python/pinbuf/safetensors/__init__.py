# SPDX-License-Identifier: MIT
"""Stands in for the safetensors package.

load_file() and save_file() are in the modules torch and numpy, as they are there.
"""
from ._errors import SafetensorError, Unsupported
from ._open import _safe_open_handle, safe_open  # noqa: F401
from ._raw import TensorSpec, deserialize, serialize, serialize_file

__all__ = ["SafetensorError", "TensorSpec", "Unsupported", "deserialize", "safe_open", "serialize",
           "serialize_file"]

# Callers choose their arguments by it, so it is that of the safetensors whose interface this is.
__version__ = "0.8.0"
