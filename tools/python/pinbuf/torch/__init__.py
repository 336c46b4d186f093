# SPDX-License-Identifier: MIT
"""PyTorch's tensors in pinned memory, which is registered with the GPU if there is one."""
from ._install import install
from ._loader import DataLoader
from ._pin import pin
from ._tensors import empty

__all__ = ["DataLoader", "empty", "install", "pin"]
