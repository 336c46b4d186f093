# SPDX-License-Identifier: MIT
"""Fences: the end of some work, to poll, wait for or await."""
import os
from collections.abc import Generator
from typing import Any

from . import _native


class Fence(_native.Fence):
    """The end of some work, and how it went. Fence() stands for work that you end by signal()."""

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        if not self.done():
            loop, ended = asyncio.get_running_loop(), asyncio.Event()
            # A loop has one reader for each descriptor, and several tasks may wait.
            fd = os.dup(self.fileno())
            try:
                loop.add_reader(fd, ended.set)
                yield from ended.wait().__await__()
            finally:
                loop.remove_reader(fd)
                os.close(fd)
        self.wait()
