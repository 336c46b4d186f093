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
import weakref
from typing import Any

import torch

from .. import _memory, _native
from .._heap import Heap

_warned = False


def warn_once(reason: object) -> None:
    global _warned
    if not _warned:
        _warned = True
        warnings.warn("some of pinbuf's memory is not registered with the GPU, so its copies will "
                      f"block: {reason}. With PINBUF_REGISTER=none it does not try.",
                      RuntimeWarning, 2)


@functools.cache
def register(private: bool) -> None:
    """Register a kind of memory with torch's GPU, if there is one that this process may start."""
    asked = os.environ.get("PINBUF_REGISTER", "").strip().lower()
    if (asked == "none" or torch.utils.data.get_worker_info() or torch.cuda._is_in_bad_fork()
            or not torch.cuda.is_available()):
        return
    torch.cuda.init()  # until then, is_pinned() does not ask the driver
    try:
        for heap in Heap.default(private=private), _memory.spare_heap(private):
            heap.register_gpu("hip" if torch.version.hip else "cuda",
                              optional=asked not in ("cuda", "hip"))
    except OSError as refusal:
        warn_once(refusal.strerror)


class _Graph(weakref.ref[Any]):
    """It keeps the tensors that were made in its capture, since each replay may copy them."""
    storages: list[torch.UntypedStorage]


# By their ids: the graphs that live, and those that are being captured.
_graphs: dict[int, _Graph] = {}
captures: dict[int, _Graph] = {}


def _wait_for_gpus() -> None:
    for device in range(torch.cuda.device_count()):
        if torch._C._cuda_hasPrimaryContext(device) and (
                torch.version.hip or not _native.wait_for_cuda(device)):
            torch.cuda.synchronize(device)


class _Quarantine:
    """The owners that wait for the GPU, and the thread that lets them go."""

    def __init__(self) -> None:
        # Owners, graphs that have died, and Events to set. No Python code runs to put one here.
        self.arrivals: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self.serve, name="pinbuf-gpu", daemon=True)
        self.owners: list[object] = []
        self.stopped = False
        # Waiting for a GPU would ruin a capture, so none begins while the thread holds this.
        self.lock = threading.Lock()

    def start(self) -> None:
        _native.defer_releases(self.arrivals.put)
        with contextlib.suppress(RuntimeError):  # it runs already, or Python is ending
            self.thread.start()

    def serve(self) -> None:
        while not self.stopped:
            requests = self.take_arrivals()
            # The program meets the GPU's error by itself. The memory stays here meanwhile.
            with self.lock, contextlib.suppress(RuntimeError):
                if self.owners and not captures:
                    _wait_for_gpus()
                    self.owners.clear()
            for request in requests:
                request.set()

    def take_arrivals(self) -> list[threading.Event]:
        requests = []
        for arrival in self.arrivals.get(), *(self.arrivals.get()
                                              for _ in range(self.arrivals.qsize())):
            if isinstance(arrival, threading.Event):
                requests.append(arrival)
            elif isinstance(arrival, _Graph):
                captures.pop(id(arrival), None)
                _graphs.pop(id(arrival)).storages.clear()
            else:
                self.owners.append(arrival)
        return requests

    def ask(self) -> threading.Event:
        self.arrivals.put(request := threading.Event())
        return request

    def stop(self) -> None:
        """A thread that returns from torch while Python ends would abort the process."""
        self.stopped = True
        self.ask()
        if self.thread.is_alive():
            self.thread.join()


_quarantine = _Quarantine()


def settle() -> None:
    """Wait for the GPU now, and let go of what was kept for it."""
    if _quarantine.thread.is_alive() and _quarantine.thread is not threading.current_thread():
        _quarantine.ask().wait()


def hold_for_graphs(tensor: torch.Tensor) -> torch.Tensor:
    """For each pinned tensor that is made while there are captures."""
    for graph in list(captures.values()):
        graph.storages.append(tensor.untyped_storage())
    return tensor


def _watch_captures(graph_type: Any) -> None:
    """No call tells whether any thread is capturing a graph."""
    begin, end = graph_type.capture_begin, graph_type.capture_end

    @functools.wraps(begin)
    def capture_begin(graph: object, *args: Any, **kwargs: Any) -> None:
        ours = _Graph(graph, _quarantine.arrivals.put)
        ours.storages = []
        with _quarantine.lock:
            _graphs[id(ours)] = captures[id(ours)] = ours
        try:
            begin(graph, *args, **kwargs)
        except BaseException:
            del captures[id(ours)]
            raise

    @functools.wraps(end)
    def capture_end(graph: object, *args: Any, **kwargs: Any) -> None:
        try:
            end(graph, *args, **kwargs)
        finally:
            for key, ours in list(captures.items()):
                if ours() is graph:
                    del captures[key]
            _quarantine.ask()

    graph_type.capture_begin, graph_type.capture_end = capture_begin, capture_end


def _forget_in_child() -> None:
    global _quarantine
    _native.defer_releases(None)
    _quarantine = _Quarantine()
    captures.clear()
    register.cache_clear()


_watch_captures(torch.cuda.CUDAGraph)
# When CUDA starts, or now if it has: the program may register memory by itself.
torch.cuda._lazy_call(lambda: _quarantine.start())
os.register_at_fork(after_in_child=_forget_in_child)
atexit.register(lambda: _quarantine.stop())
