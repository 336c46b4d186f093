# SPDX-License-Identifier: MIT
"""Copies between our memory and a device, which run while the caller reads or writes a file."""
import collections
from typing import Any

import torch

# A batch goes to torch in one call, and has one event. It starts once it has this much.
BATCH_BYTES, BATCH_COPIES = 4 << 20, 256
# In flight, so that Ctrl-C has little to wait for.
MOST_BATCHES = 32

Batch = list[tuple[torch.Tensor, torch.Tensor]]


def flat_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Of a contiguous tensor, whose only item may have any stride."""
    return tensor.detach().as_strided([tensor.numel()], [1]).view(torch.uint8)


class Copies:
    """A queue of copies, on a stream of its own for each GPU. Other devices copy at once.

    Both ends of a copy are held until it has ended, and none is in flight after the with block.
    """

    def __init__(self) -> None:
        self.ended = 0  # batches
        self._streams: dict[torch.device, Any] = {}
        self._in_flight: collections.deque[tuple[Any, Batch]] = collections.deque()
        self._batch: Batch = []
        self._bytes = 0
        self._device = torch.device("cpu")

    def __enter__(self) -> "Copies":
        return self

    def __exit__(self, *exception: object) -> None:
        for stream in self._streams.values():
            stream.synchronize()
        # A traceback keeps this object, and should not keep the memory.
        self._batch = []
        self._in_flight.clear()

    def add(self, device: torch.device, target: torch.Tensor, source: torch.Tensor) -> None:
        """One of the two is on the device, and the other in our memory."""
        if device != self._device:
            self.start()
            self._device = device
        self._batch.append((target, source))
        self._bytes += source.nbytes
        if self._bytes >= BATCH_BYTES or len(self._batch) >= BATCH_COPIES:
            self.start()

    def start(self) -> int:
        """Start what was added, and return the number of batches to wait() for."""
        if self._batch and self._device.type == "cuda":
            self._in_flight.append((self._start_on_gpu(), self._batch))
        elif self._batch:
            torch._foreach_copy_(*zip(*self._batch))
            self._in_flight.append((None, self._batch))
        self._batch, self._bytes = [], 0
        started = self.ended + len(self._in_flight)
        self.wait(started - MOST_BATCHES)
        return started

    def _start_on_gpu(self) -> Any:
        # Without this, leaving the stream would give the program's current GPU a context.
        with torch.cuda.device(self._device):
            if self._device not in self._streams:
                self._streams[self._device] = torch.cuda.Stream()
            stream, event = self._streams[self._device], torch.cuda.Event(blocking=True)
            # The caller's work may make the sources, or still use what the targets were given.
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                torch._foreach_copy_(*zip(*self._batch), non_blocking=True)
            event.record(stream)
        return event

    def wait(self, batches: int) -> None:
        """Sleep until so many have ended, and let go of all that have."""
        while self._in_flight:
            event = self._in_flight[0][0]
            if event and not event.query():
                if self.ended >= batches:
                    return
                event.synchronize()
            self._in_flight.popleft()
            self.ended += 1
