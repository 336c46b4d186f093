# SPDX-License-Identifier: MIT
"""What a GPU asks of our memory: to be registered, and to stay as it is while a copy may use it.

torch reports a non_blocking copy only to its own allocator. So once the GPU is in use, whatever
owns the memory of a dead tensor is kept until a thread has waited for all the GPU's work so far.
"""
import atexit
import contextlib
import functools
import os
import queue
import threading
import warnings
from typing import Any

import torch

from .. import _memory, _native
from .._heap import Heap


@functools.cache
def register(private: bool) -> None:
    """Register a default heap with torch's GPU, if there is one that this process may start."""
    if (torch.utils.data.get_worker_info() or torch.cuda._is_in_bad_fork()
            or not torch.cuda.is_available()):
        return
    torch.cuda.init()  # until then, is_pinned() does not ask the driver
    _quarantine.start()
    try:
        for heap in Heap.default(private=private), _memory.spare_heap(private):
            heap.register_gpu("hip" if torch.version.hip else "cuda")
    except OSError as refusal:
        warnings.warn("pinbuf's memory is not registered with the GPU, so copies will block: "
                      f"{refusal.strerror}", RuntimeWarning)


class _Quarantine:
    """The owners that wait for the GPU, and the thread that lets them go."""

    def __init__(self) -> None:
        # The owners of dead tensors ring the bell themselves, as no Python code may run then.
        self.bell: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.owners: list[object] = []
        self.stopped = False
        self.started = threading.Lock()
        self.thread = threading.Thread(target=self.serve, name="pinbuf-gpu", daemon=True)
        # Held while waiting for the GPU. It guards the graphs that are being captured.
        self.lock = threading.Lock()
        self.captures: set[int] = set()

    def start(self) -> None:
        _native.defer_releases(self.bell.put)
        if self.started.acquire(blocking=False):
            self.thread.start()

    def serve(self) -> None:
        while not self.stopped:
            self.owners.append(self.bell.get())
            # The program meets the GPU's error by itself. The memory stays here meanwhile.
            with contextlib.suppress(RuntimeError):
                self.settle()

    def settle(self) -> None:
        with self.lock:
            with contextlib.suppress(queue.Empty):
                while not self.stopped:
                    self.owners.append(self.bell.get_nowait())
            count = len(self.owners)
            if not count or self.captures:
                return
            for device in range(torch.cuda.device_count()):
                if torch._C._cuda_hasPrimaryContext(device):
                    torch.cuda.synchronize(device)
            del self.owners[:count]

    def stop(self) -> None:
        """A thread that returns from torch while Python ends would abort the process."""
        self.stopped = True
        self.bell.put(None)
        if not self.started.acquire(blocking=False) and self.thread.is_alive():
            self.thread.join()


_quarantine = _Quarantine()


def settle() -> None:
    """Wait for the GPU now, and let go of what was kept for it."""
    _quarantine.settle()


def _watch_captures(graph_type: Any) -> None:
    """Waiting for a GPU ruins any graph being captured on it, and no call tells of those."""
    begin, end = graph_type.capture_begin, graph_type.capture_end

    @functools.wraps(begin)
    def capture_begin(graph: object, *args: Any, **kwargs: Any) -> None:
        with _quarantine.lock:
            begin(graph, *args, **kwargs)
            _quarantine.captures.add(id(graph))

    @functools.wraps(end)
    def capture_end(graph: object, *args: Any, **kwargs: Any) -> None:
        try:
            end(graph, *args, **kwargs)
        finally:
            with _quarantine.lock:
                _quarantine.captures.discard(id(graph))
            _quarantine.bell.put(True)

    graph_type.capture_begin, graph_type.capture_end = capture_begin, capture_end


def _forget_in_child() -> None:
    global _quarantine
    _native.defer_releases(None)
    _quarantine = _Quarantine()
    register.cache_clear()


_watch_captures(torch.cuda.CUDAGraph)
os.register_at_fork(after_in_child=_forget_in_child)
atexit.register(lambda: _quarantine.stop())
